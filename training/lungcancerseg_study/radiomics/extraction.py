"""Extracting a cohort's features, and keeping account of every case.

Each case is measured on its manual contour, and on the candidate that the simulated radiologist picks.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from lungcancerseg_study.execution import cached
from lungcancerseg_study.output import AUTOMATIC_FILE, CASES_FILE, MANUAL_FILE, Row
from lungcancerseg_study.radiologist import MIN_DICE, chosen_rank
from lungcancerseg_study.radiomics.agreement import Agreement, agreements, band_rows, icc_rows
from lungcancerseg_study.radiomics.deep import DeepSettings, deep_features
from lungcancerseg_study.radiomics.families import DROPPED, feature_families, feature_sets
from lungcancerseg_study.radiomics.handcrafted import HandcraftedSettings, handcrafted_features
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cohort.cases import Case, Prediction
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.cohort.scoring import CaseScore, score_candidates
from LungCancerSegLib.cohort.splits import UNKNOWN
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.volume import Volume

Features = dict[str, float]

_MIN_SHARE_INSIDE_CT = 0.99


OK, MANUAL_ONLY, SKIPPED, FAILED = "ok", "manual only", "skipped", "failed"


@dataclass(frozen=True)
class Extraction:
    handcrafted: HandcraftedSettings
    deep: DeepSettings | None
    device: str
    cache: Path


@dataclass(frozen=True)
class CaseFeatures:
    """A case's features: no `manual` if the reference is empty, and no `automatic` if no candidate is kept."""

    manual: Features | None = None
    automatic: Features | None = None
    score: CaseScore | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Reading:
    """What reading a file of contours showed, so that a resumed run need not read it."""

    score: CaseScore
    warnings: list[str]


def extract_case(extraction: Extraction, case: Case) -> CaseFeatures:
    """One case's features. Contours are cached apart, so that a new model leaves the manual ones as they are."""
    manual_source, predicted = case.reference, case.prediction.contours if case.prediction else None
    assert manual_source
    manual_warnings, automatic_warnings = list[Caution](), list[Caution]()
    scan = cache(case.read)
    reference = cache(lambda: manual_source.reference(scan(), manual_warnings.append))

    def features(key: str, mask: Callable[[], Volume]) -> Features:
        return _features(extraction, key, lambda: scan().ct, lambda: _inside(mask(), scan()))

    def read_manual() -> _Reading:
        score = score_candidates([], reference())
        return _Reading(score, list(map(str, (*scan().warnings, *manual_warnings))))

    choices = (case.selector, manual_source.segments, manual_source.ignored)
    manual_key = fingerprint([*case.files, manual_source.file], choices)
    first = cached(extraction.cache, manual_key, _Reading, read_manual)
    manual = features(manual_key, lambda: reference().tumour) if first.score.reference_cm3 else None
    if manual is None or predicted is None:
        return CaseFeatures(manual, None, first.score, first.warnings)

    candidates = cache(lambda: predicted.candidates(scan(), automatic_warnings.append))

    def read_automatic() -> _Reading:
        score = score_candidates(candidates(), reference())
        return _Reading(score, [f"Prediction: {warning}" for warning in automatic_warnings])

    automatic_key = fingerprint([predicted.file], (manual_key, predicted.segments, predicted.ranked))
    second = cached(extraction.cache, automatic_key, _Reading, read_automatic)
    rank = chosen_rank(second.score)
    automatic = features(automatic_key, lambda: candidates()[rank - 1]) if rank else None
    return CaseFeatures(manual, automatic, second.score, first.warnings + second.warnings)


def _features(extraction: Extraction, key: str, ct: Callable[[], Volume], mask: Callable[[], Volume]) -> Features:
    handcrafted, deep = extraction.handcrafted, extraction.deep
    features = cached(
        extraction.cache,
        fingerprint([], (key, handcrafted, version("z-rad"))),
        Features,
        lambda: handcrafted_features(ct(), mask(), handcrafted),
    )
    if deep:
        features |= cached(
            extraction.cache,
            fingerprint([], (key, deep.weights_sha256, deep.shape)),
            Features,
            lambda: deep_features(ct(), mask(), deep, extraction.device),
        )
    return features


def _inside(mask: Volume, scan: Scan) -> Volume:
    """The mask, unless it reaches so far beyond the CT that it must belong to another."""
    grid, lattice_mask = scan.ct.grid, mask_on(mask, scan.ct.grid)
    within = lattice_mask.crop(lattice_mask.grid.clip(lattice_mask.grid.box_around(grid)))
    if volume_cm3(within) < _MIN_SHARE_INSIDE_CT * volume_cm3(lattice_mask):
        raise InputError("The contour reaches outside the CT. Check that both belong to the same scan.")
    return mask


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
