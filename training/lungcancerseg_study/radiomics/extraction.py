"""The features of one case, on its manual contour and on the candidate that the simulated radiologist picks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lungcancerseg_study.contours import StudyCase
from lungcancerseg_study.execution import cached
from lungcancerseg_study.radiologist import chosen_rank
from lungcancerseg_study.radiomics.deep import DeepSettings, deep_features
from lungcancerseg_study.radiomics.handcrafted import HandcraftedSettings, handcrafted_features
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cohort.fingerprint import fingerprint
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
    """`manual` is None if the reference is empty; `automatic` also without a candidate that the radiologist keeps."""

    manual: Features | None = None
    automatic: Features | None = None
    candidate_dice: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def extract_case(extraction: Extraction, case: StudyCase) -> CaseFeatures:
    """Contours are cached apart, so that a new model's contours leave the manual features as they are."""
    if case.ct is None:
        raise InputError("The case has no CT.")
    source, warnings = case.ct, list[Caution]()
    scan = cache(source.read)
    reference = cache(lambda: _inside(case.reference.reference(scan(), warnings.append), scan()))

    def features(key: str, mask: Callable[[], Volume]) -> Features:
        return _features(extraction, key, lambda: scan().ct, mask)

    def reading() -> dict[str, Any]:
        return {"empty": not reference().array.any(), "warnings": [str(each) for each in (*scan().warnings, *warnings)]}

    choices = (source.series and source.series.selector, case.reference.segments)
    manual_key = fingerprint([*source.files, *case.reference.files], choices)
    read = cached(extraction.cache, manual_key, reading)
    manual = None if read["empty"] else features(manual_key, reference)
    if manual is None or (prediction := case.prediction) is None:
        return CaseFeatures(manual, warnings=read["warnings"])

    candidates = cache(lambda: prediction.candidates(scan(), warnings.append))
    automatic_key = fingerprint(prediction.files, (manual_key, prediction.segments))
    scores = cached(extraction.cache, automatic_key, lambda: [dice(mask, reference()) for mask in candidates()])
    rank = chosen_rank(scores)
    automatic = features(automatic_key, lambda: _inside(candidates()[rank - 1], scan())) if rank else None
    return CaseFeatures(manual, automatic, scores, read["warnings"])


def _features(extraction: Extraction, key: str, ct: Callable[[], Volume], mask: Callable[[], Volume]) -> Features:
    handcrafted, deep = extraction.handcrafted, extraction.deep
    features: Features = cached(
        extraction.cache,
        fingerprint([], (key, handcrafted, version("z-rad"))),
        lambda: handcrafted_features(ct(), mask(), handcrafted),
    )
    if deep:
        features |= cached(
            extraction.cache,
            fingerprint([], (key, deep.weights_sha256, deep.shape)),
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
