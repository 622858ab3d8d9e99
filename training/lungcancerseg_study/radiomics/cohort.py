"""Extracting a cohort's features, and keeping account of every case."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from lungcancerseg_study.contours import UNKNOWN, Contours, StudyCase
from lungcancerseg_study.execution import Workers
from lungcancerseg_study.output import Row
from lungcancerseg_study.radiologist import MIN_DICE, best_rank
from lungcancerseg_study.radiomics.agreement import Agreement, agreements, band_rows, icc_rows
from lungcancerseg_study.radiomics.extraction import CaseFeatures, Extraction, extract_case
from lungcancerseg_study.radiomics.families import DROPPED
from lungcancerseg_study.radiomics.tables import AUTOMATIC_FILE, CASES_FILE, MANUAL_FILE
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.errors import InputError

OK, MANUAL_ONLY, SKIPPED, FAILED = "ok", "manual only", "skipped", "failed"


@dataclass(frozen=True)
class Entry:
    """One case. `reason` says why it lacks the features of one contour or of both."""

    name: str
    status: str
    reason: str
    prediction: Contours | None
    features: CaseFeatures

    @property
    def split(self) -> str:
        return self.prediction.split if self.prediction else UNKNOWN

    @property
    def dice(self) -> float:
        """Of the best candidate."""
        return max(self.features.candidate_dice, default=0.0)


@dataclass(frozen=True)
class CohortFeatures:
    entries: list[Entry]
    features: list[str]
    agreements: list[Agreement]

    def tables(self) -> dict[str, list[Row]]:
        entries = self.entries
        return {
            CASES_FILE: [_case_row(entry) for entry in entries],
            MANUAL_FILE: [{"case": e.name, **e.features.manual} for e in entries if e.features.manual],
            AUTOMATIC_FILE: [{"case": e.name, **e.features.automatic} for e in entries if e.features.automatic],
            "icc.csv": icc_rows(self.agreements, self.features),
            "icc_bands.csv": band_rows(self.agreements, self.features),
            "dropped.csv": [{"feature": name, "reason": reason} for name, reason in DROPPED.items()],
        }


def extract_cohort(
    images: Mapping[str, Case],
    references: Mapping[str, Contours],
    predictions: Mapping[str, Contours],
    extraction: Extraction,
    workers: Workers,
) -> CohortFeatures:
    cases = [
        StudyCase(reference.name, reference, predictions.get(key), images[key])
        for key, reference in sorted(references.items())
        if key in images
    ]
    if not cases:
        raise InputError(
            f"No reference is named like a CT: compare '{min(references)}' with '{min(images)}'. Give both one name."
        )
    outcomes = workers.run(partial(extract_case, extraction), cases, "Features")
    entries = [_entry(outcome.case, outcome.value, outcome.failure, bool(predictions)) for outcome in outcomes]
    everything: dict[str, Case | Contours] = {**predictions, **images, **references}
    entries += [
        Entry(item.name, SKIPPED, "No CT." if key in references else "No reference.", None, CaseFeatures())
        for key, item in sorted(everything.items())
        if key not in images or key not in references
    ]
    features = next((list(entry.features.manual) for entry in entries if entry.features.manual), [])
    return CohortFeatures(entries, features, _agreements(entries))


def _entry(case: StudyCase, features: CaseFeatures | None, failure: str, predicted: bool) -> Entry:
    if features is None:
        status, reason = FAILED, case.without_dicom_paths(failure)
    elif features.manual is None:
        status, reason = SKIPPED, "The reference is empty."
    elif features.automatic or not predicted:
        status, reason = OK, ""
    else:
        status, reason = MANUAL_ONLY, f"No candidate reaches Dice {MIN_DICE}." if case.prediction else "No prediction."
    return Entry(case.name, status, reason, case.prediction, features or CaseFeatures())


def _agreements(entries: list[Entry]) -> list[Agreement]:
    paired = [entry for entry in entries if entry.features.automatic]
    if not paired:
        return []
    ratings = [[list((part or {}).values()) for part in (e.features.manual, e.features.automatic)] for e in paired]
    return agreements(np.array(ratings), np.array([e.dice for e in paired]), [e.split for e in paired])


def _case_row(entry: Entry) -> Row:
    prediction = entry.prediction
    return {
        "case": entry.name,
        "status": entry.status,
        "reason": entry.reason,
        "split": entry.split,
        "best_dice": entry.dice if prediction and entry.features.manual else None,
        "best_rank": best_rank(entry.features.candidate_dice),
        "model": prediction and prediction.model,
        "model_sha256": prediction and prediction.model_sha256,
        "warnings": " ".join(entry.features.warnings),
    }
