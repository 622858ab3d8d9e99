"""Every metric of one case."""

from dataclasses import dataclass
from pathlib import Path

from lungcancerseg_study.execution import cached
from lungcancerseg_study.radiologist import chosen_rank
from LungCancerSegLib.analysis.metrics import Metrics, compare
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.contours import ContourSource, Warn
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.cohort.scoring import CaseReference, CaseScore, score_candidates
from LungCancerSegLib.files.contours.belonging import check_same_scan
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.worklist.reviewed_batch import ReviewedContours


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
