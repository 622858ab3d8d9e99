"""Scoring one case."""

from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
import numpy as np

from lungcancerseg_study.contours import Contours, StudyCase, Warn
from lungcancerseg_study.execution import cached
from lungcancerseg_study.radiologist import best_rank, chosen_rank
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import Metrics, compare, dice
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume


@dataclass(frozen=True)
class Score:
    """`plain` is of all candidates together; `chosen` of the simulated radiologist's, None if dropped."""

    reference_cm3: float
    plain: Metrics
    chosen: Metrics | None
    candidate_dice: list[float]
    warnings: list[str]

    @property
    def true_rank(self) -> int | None:
        return best_rank(self.candidate_dice)

    @property
    def false_candidates(self) -> int:
        return self.candidate_dice.count(0)


def score_case(cache: Path, case: StudyCase) -> Score:
    ct = _needed_ct(case)
    files = [file for part in (*_both(case), ct) if part for file in part.files]
    choices = ("score", [contours.segments for contours in _both(case)], ct and ct.series and ct.series.selector)
    return msgspec.convert(cached(cache, fingerprint(files, choices), lambda: asdict(_score(case, ct))), Score)


def read_masks(case: StudyCase, scan: Scan | None, warn: Warn = lambda _: None) -> tuple[Volume, list[Volume]]:
    """The reference, and the candidates in order of rank."""
    reference, prediction = _both(case)
    return reference.reference(scan, warn), prediction.candidates(scan, warn)


def _both(case: StudyCase) -> tuple[Contours, Contours]:
    assert case.prediction is not None
    return case.reference, case.prediction


def _needed_ct(case: StudyCase) -> Case | None:
    return case.ct if any(contours.needs_ct for contours in _both(case)) else None


def _score(case: StudyCase, ct: Case | None) -> Score:
    warnings: list[Caution] = []
    reference, candidates = read_masks(case, ct.read() if ct else None, warnings.append)
    nothing = reference.with_array(np.zeros_like(reference.array))
    plain = compare(union(candidates, candidates[0].grid) if candidates else nothing, reference)
    candidate_dice = [dice(candidate, reference) for candidate in candidates]
    rank = chosen_rank(candidate_dice)
    chosen = None if rank is None else plain if len(candidates) == 1 else compare(candidates[rank - 1], reference)
    return Score(volume_cm3(reference), plain, chosen, candidate_dice, list(map(str, warnings)))
