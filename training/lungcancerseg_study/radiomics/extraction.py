"""The features of one case, on its manual contour and on the candidate that the simulated radiologist picks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

from lungcancerseg_study.execution import cached
from lungcancerseg_study.radiologist import chosen_rank
from lungcancerseg_study.radiomics.deep import DeepSettings, deep_features
from lungcancerseg_study.radiomics.handcrafted import HandcraftedSettings, handcrafted_features
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.cohort.scoring import CaseScore, score_candidates
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.volume import Volume

Features = dict[str, float]

_MIN_SHARE_INSIDE_CT = 0.99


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
