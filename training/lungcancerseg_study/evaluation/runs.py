"""Scoring a run, which is one folder of predictions, against the references: every metric of every case."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lungcancerseg_study.evaluation.groups import size_of
from lungcancerseg_study.execution import cached
from lungcancerseg_study.radiologist import chosen_rank
from LungCancerSegLib.analysis.metrics import Metrics, compare
from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.cohort.cases import Case, Prediction
from LungCancerSegLib.cohort.contours import ContourSource
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.cohort.scoring import CaseReference, CaseScore, score_candidates
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import check_same_scan
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.reviewed_batch import ReviewedContours

PLAIN, SIMULATED = "all candidates", "simulated radiologist"


@dataclass(frozen=True)
class CaseMetrics:
    """One case's metrics: `plain` of all candidates, `chosen` of the simulated radiologist's, None if dropped."""

    score: CaseScore
    plain: Metrics
    chosen: Metrics | None
    tumour_names: tuple[str, ...]
    ignored_names: tuple[str, ...]
    warnings: list[str]


def measure_case(cache: Path, case: Case) -> CaseMetrics:
    with_ct = needs_ct(case)
    key = inputs_key(case, with_ct, "metrics")
    return cached(cache, key, CaseMetrics, lambda: _measure(case, case.read() if with_ct else None))


def needs_ct(case: Case) -> bool:
    """Whether scoring reads the CT: for DICOM contours, or to check a batch's result that came from another."""
    return case.has_unproven_prediction or (case.has_ct and any(contours.is_dicom for contours in _contours(case)))


def inputs_key(case: Case, with_ct: bool, settings: object) -> str:
    files = [*(contours.file for contours in _contours(case)), *(case.files if with_ct else ())]
    choices = [(contours.segments, contours.ignored, contours.ranked) for contours in _contours(case)]
    return fingerprint(files, (settings, choices, case.selector if with_ct else None))


def read_masks(case: Case, scan: Scan | None, warn: Warn = lambda _: None) -> tuple[CaseReference, list[Volume]]:
    """The reference, and the candidates in order of rank."""
    reference, *predicted = _contours(case)
    return reference.reference(scan, warn), [mask for contours in predicted for mask in contours.candidates(scan, warn)]


def _contours(case: Case) -> list[ContourSource]:
    """The reference's contours, and the prediction's unless the model failed."""
    assert case.reference
    assert case.prediction
    return [case.reference, *filter(None, [case.prediction.contours])]


def _measure(case: Case, scan: Scan | None) -> CaseMetrics:
    files = [contours.file for contours in _contours(case)]
    # Without the CT, only two files of our own can show that they were drawn on different scans.
    if scan is None and sum(file.name.lower().endswith(".seg.nrrd") for file in files) == 2:
        check_same_scan(dict(zip(("the reference", "the prediction"), map(read_segments, files), strict=True)))
    if scan is None and isinstance(case.reference, ReviewedContours):
        for file in filter(is_volume_file, files):
            case.reference.check_same_scan(file)
    warnings: list[Caution] = []
    reference, candidates = read_masks(case, scan, warnings.append)
    score, plain = score_candidates(candidates, reference), compare(reference.counted(candidates), reference.tumour)
    chosen = None
    if rank := chosen_rank(score):
        chosen = compare(reference.counted([candidates[rank - 1]]), reference.tumour) if candidates[1:] else plain
    return CaseMetrics(score, plain, chosen, reference.tumour_names, reference.ignored_names, list(map(str, warnings)))


@dataclass(frozen=True)
class ScoredCase:
    case: Case
    prediction: Prediction
    metrics: CaseMetrics

    @property
    def score(self) -> CaseScore:
        return self.metrics.score

    @property
    def split(self) -> str:
        return self.prediction.split

    @property
    def warnings(self) -> list[str]:
        return [*self.prediction.warnings, *self.metrics.warnings]

    @property
    def has_lesion(self) -> bool:
        return self.score.reference_cm3 > 0

    @property
    def size(self) -> str:
        return size_of(self.score.reference_cm3) if self.has_lesion else "no lesion"


@dataclass(frozen=True)
class ScoredRun:
    """A run's scored cases. `failed` and `unmatched` hold (case, reason) pairs."""

    name: str
    scored: list[ScoredCase]
    failed: list[tuple[str, str]]
    unmatched: list[tuple[str, str]]


def score_runs(runs: Mapping[str, Sequence[Case]], executor: Executor, cache: Path) -> list[ScoredRun]:
    """Scores each run's cases, given by its name. Runs that share no prediction are on different test sets."""
    matched = {name: _matched(name, cases) for name, cases in runs.items()}
    predicted = {name: {case.key for case in cases if case.prediction} for name, cases in runs.items()}
    results = []
    for name, cases in runs.items():
        other_sets = {key for keys in predicted.values() if keys.isdisjoint(predicted[name]) for key in keys}
        unmatched = list(_unmatched([case for case in cases if case.key not in other_sets]))
        results.append(ScoredRun(name, *_score(matched[name], executor, cache), unmatched))
    return results


def metrics_of(cases: Sequence[ScoredCase], contour: str) -> list[Metrics]:
    """The metrics of the scans with a lesion: all for PLAIN, and those that are kept for SIMULATED."""
    every = [scored.metrics for scored in cases if scored.has_lesion]
    return [one.plain for one in every] if contour == PLAIN else [one.chosen for one in every if one.chosen]


def _matched(name: str, cases: Sequence[Case]) -> list[Case]:
    both = [case for case in cases if case.reference and case.prediction]
    if not both:
        prediction = next((case.name for case in cases if case.prediction), "")
        reference = next(case.name for case in cases if case.reference)
        raise InputError(
            f"No prediction of '{name}' is named like a reference: compare '{prediction}' with '{reference}'. "
            "Give both one name, or give the CTs with --images."
        )
    usable = [case for case in both if case.prediction and not case.prediction.unusable]
    if not usable:
        raise InputError("No case could be scored. {}: {}".format(*next(_unmatched(both))))
    return usable


def _unmatched(cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    for case in cases:
        if case.prediction is None:
            if case.reference:
                yield case.name, "No prediction."
        elif case.prediction.unusable or case.reference is None:
            yield case.name, case.prediction.unusable or "No reference."


def _score(cases: list[Case], executor: Executor, cache: Path) -> tuple[list[ScoredCase], list[tuple[str, str]]]:
    scored, failed = [], []
    for outcome in all_outcomes(partial(measure_case, cache), cases, executor, "Scores"):
        if outcome.value and outcome.case.prediction:
            scored.append(ScoredCase(outcome.case, outcome.case.prediction, outcome.value))
        else:
            failed.append((outcome.case.name, outcome.failure))
    if not scored:
        raise InputError("No case could be scored. {}: {}".format(*failed[0]))
    return scored, failed
