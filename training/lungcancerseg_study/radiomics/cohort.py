"""Extracting a cohort's features, and keeping account of every case."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from lungcancerseg_study.output import AUTOMATIC_FILE, CASES_FILE, MANUAL_FILE, Row
from lungcancerseg_study.radiologist import MIN_DICE
from lungcancerseg_study.radiomics.agreement import Agreement, agreements, band_rows, icc_rows
from lungcancerseg_study.radiomics.extraction import CaseFeatures, Extraction, extract_case
from lungcancerseg_study.radiomics.families import DROPPED, feature_families, feature_sets
from LungCancerSegLib.cohort.cases import Case, Prediction
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.splits import UNKNOWN
from LungCancerSegLib.errors import InputError

OK, MANUAL_ONLY, SKIPPED, FAILED = "ok", "manual only", "skipped", "failed"


@dataclass(frozen=True)
class FeatureRow:
    """One case. `reason` says why it lacks the features of one contour or of both."""

    name: str
    status: str
    reason: str
    prediction: Prediction | None
    features: CaseFeatures

    @property
    def split(self) -> str:
        return self.prediction.split if self.prediction else UNKNOWN

    @property
    def dice(self) -> float:
        return self.features.score.best_dice if self.features.score else 0.0

    @property
    def warnings(self) -> list[str]:
        return [*(self.prediction.warnings if self.prediction else ()), *self.features.warnings]


@dataclass(frozen=True)
class CohortFeatures:
    entries: list[FeatureRow]
    features: list[str]
    agreements: list[Agreement]

    def tables(self) -> dict[str, list[Row]]:
        entries = self.entries
        return {
            CASES_FILE: [_case_row(entry) for entry in entries],
            MANUAL_FILE: [{"case": e.name, **e.features.manual} for e in entries if e.features.manual],
            AUTOMATIC_FILE: [{"case": e.name, **e.features.automatic} for e in entries if e.features.automatic],
            "icc.csv": icc_rows(self.agreements, self.features),
            "icc_bands.csv": band_rows(self.agreements, "set", feature_sets(self.features)),
            "icc_families.csv": band_rows(self.agreements, "family", feature_families(self.features)),
            "dropped.csv": [{"feature": name, "reason": reason} for name, reason in DROPPED.items()],
        }


def extract_cohort(cases: Sequence[Case], extraction: Extraction, executor: Executor) -> CohortFeatures:
    complete = [case for case in cases if case.has_ct and case.reference]
    if not complete:
        reference = next(case.name for case in cases if case.reference)
        ct = next(case.name for case in cases if case.has_ct)
        raise InputError(f"No reference is named like a CT: compare '{reference}' with '{ct}'. Give both one name.")
    predicted = any(case.prediction for case in cases)
    outcomes = all_outcomes(partial(extract_case, extraction), complete, executor, "Features")
    entries = [_entry(outcome.case, outcome.value, outcome.failure, predicted) for outcome in outcomes]
    entries += [
        FeatureRow(case.name, SKIPPED, "No CT." if case.reference else "No reference.", None, CaseFeatures())
        for case in cases
        if not (case.has_ct and case.reference)
    ]
    features = next((list(entry.features.manual) for entry in entries if entry.features.manual), [])
    return CohortFeatures(entries, features, _agreements(entries))


def _entry(case: Case, features: CaseFeatures | None, failure: str, predicted: bool) -> FeatureRow:
    prediction = case.prediction
    if features is None:
        status, reason = FAILED, failure
    elif features.manual is None:
        status, reason = SKIPPED, "The reference is empty."
    elif features.automatic or not predicted:
        status, reason = OK, ""
    elif prediction is None or prediction.unusable:
        status, reason, prediction = MANUAL_ONLY, prediction.unusable if prediction else "No prediction.", None
    else:
        status, reason = MANUAL_ONLY, f"No candidate reaches Dice {MIN_DICE}."
    return FeatureRow(case.name, status, reason, prediction, features or CaseFeatures())


def _agreements(entries: list[FeatureRow]) -> list[Agreement]:
    paired = [entry for entry in entries if entry.features.automatic]
    if not paired:
        return []
    ratings = [[list((part or {}).values()) for part in (e.features.manual, e.features.automatic)] for e in paired]
    return agreements(np.array(ratings), np.array([e.dice for e in paired]), [e.split for e in paired])


def _case_row(entry: FeatureRow) -> Row:
    prediction = entry.prediction
    return {
        "case": entry.name,
        "status": entry.status,
        "reason": entry.reason,
        "split": entry.split,
        "best_dice": entry.dice if prediction and entry.features.manual else None,
        "best_rank": entry.features.score and entry.features.score.true_rank,
        "model": prediction and prediction.model,
        "model_sha256": prediction and prediction.model_sha256,
        "warnings": " ".join(entry.warnings),
    }
