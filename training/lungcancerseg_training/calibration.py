"""Choosing a model's thresholds so that its contours cover the tumour, and fitting their grades, on unseen scans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.optimize import least_squares
from scipy.special import expit

from lungcancerseg_training.budget import Limits, results_in_time
from lungcancerseg_training.data.prepared import TUMOUR, PreparedScan
from lungcancerseg_training.scoring import CachingBackend, deepest_point_lps_mm
from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.tidying import crumbs_and_pinholes
from LungCancerSegLib.cohort.scoring import score_candidates
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.networks.backend import Backend
from LungCancerSegLib.networks.manifest import FindAndRefine, Grading, Manifest
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.pipeline.grading import GOOD_DICE, expected_dice, sureness
from LungCancerSegLib.pipeline.segmenter import Segmenter

THRESHOLDS = tuple(percent / 100 for percent in range(24, 61, 3))
LARGE_CM3 = 15.0
POOR_DICE = 0.7
FEWEST_SCANS = 20

_MARGIN_MM, _LEAST_SIDE_MM = 24, 96
_DICE_TO_SPARE = 0.003
_MOST_VOLUME_RATIO = 1.1
_FEWEST_OF_A_KIND = 3
_SHARE_OF_POOR_CAUGHT, _SHARE_OF_OTHERS_CAUGHT = 2 / 3, 1 / 5


@dataclass(frozen=True)
class Outcome:
    """How one scan was outlined at one threshold.

    `dice` and `volume_ratio` are of all candidates together, and 0 for a miss. The last three are of the candidate that
    fits the tumour best, and 0 if none touches it.
    """

    reference_cm3: float
    dice: float
    volume_ratio: float
    own_dice: float
    sureness: float
    crumbs: int

    @property
    def coverage(self) -> float:
        """The share of the reference that the candidates hold."""
        return self.dice * (1 + self.volume_ratio) / 2


Trial = dict[float, Outcome]
"""One scan's outcomes, by threshold."""


@dataclass(frozen=True)
class _ScanTrials:
    search: Trial
    click: Trial


@dataclass(frozen=True)
class Calibration:
    threshold: float
    grading: Grading | None


def without_grades(manifest: Manifest) -> Manifest:
    """The manifest for networks that have changed since their grades were fitted."""
    click = manifest.click and replace(manifest.click, grading=None)
    return replace(manifest, recipe=replace(manifest.recipe, grading=None), click=click)


def with_calibrations(manifest: Manifest, search: Calibration, click: Calibration) -> Manifest:
    """The manifest with these settings. What is found, and how likely it is, still follows its earlier threshold."""
    recipe = manifest.recipe
    assert isinstance(recipe, FindAndRefine)
    assert manifest.click
    return replace(
        manifest,
        threshold=search.threshold,
        recipe=replace(recipe, core_threshold=recipe.core_threshold or manifest.threshold, grading=search.grading),
        click=replace(manifest.click, threshold=click.threshold, grading=click.grading),
    )


def trials(
    model: Model, backend: Backend, scans: Sequence[PreparedScan], folder: Path, limits: Limits
) -> tuple[list[Trial], list[Trial]]:
    """The trials of a search and of a click, for as many scans as time allows. Each must have a tumour.

    They are kept in `folder`, so that a run resumes.
    """
    files = {folder / model.sha256[:16] / f"{scan.folder.name}.json": scan for scan in scans}
    tried = results_in_time(partial(_tried, model, CachingBackend(backend)), files, _ScanTrials, limits, "Calibrating")
    return [each.search for each in tried], [each.click for each in tried]


def _tried(model: Model, caching: CachingBackend, scan: PreparedScan) -> _ScanTrials:
    ct, point, tried = scan.ct, deepest_point_lps_mm(scan), _ScanTrials({}, {})
    if scan.chest:  # Other candidates say nothing about this one's border, and take most of the time.
        around = Region.of(scan.mask(TUMOUR).grid).widened(_MARGIN_MM).at_least(_LEAST_SIDE_MM)
        ct = ct.crop(ct.grid.box_around(around.within(Region.of(ct.grid)).on(ct.grid)))
    for threshold in THRESHOLDS:
        manifest = with_calibrations(model.manifest, *[Calibration(threshold, None)] * 2)
        segmenter = Segmenter(changed(model, manifest=manifest), caching)
        tried.search[threshold] = _outcome(segmenter.segment(ct).candidates, scan)
        tried.click[threshold] = _outcome(segmenter.segment_at(ct, point).candidates, scan)
    caching.outputs.clear()
    return tried


def fitted(trials: Sequence[Trial]) -> Calibration:
    """The threshold that covers most while it costs next to no Dice and does not swell tumours, with its grades."""

    def over(figure: Callable[[list[Outcome]], float]) -> np.ndarray:
        return np.array([figure([trial[threshold] for trial in trials]) for threshold in THRESHOLDS])

    dice = over(lambda outcomes: float(np.mean([each.dice for each in outcomes])))
    coverage = over(lambda outcomes: float(np.mean([each.coverage for each in outcomes])))
    swelling = over(lambda outcomes: float(np.nanmax(volume_ratios(outcomes))))
    allowed = (dice >= dice.max() - _DICE_TO_SPARE) & (swelling <= _MOST_VOLUME_RATIO)
    threshold = THRESHOLDS[int(np.argmax(coverage * allowed if allowed.any() else dice))]
    return Calibration(threshold, _grading([trial[threshold] for trial in trials if trial[threshold].own_dice]))


def cross_validated(trials: Sequence[Trial]) -> list[tuple[Outcome, Calibration]]:
    """Each scan's outcome under the calibration that all the other scans give."""
    calibrations = [fitted([*trials[:index], *trials[index + 1 :]]) for index in range(len(trials))]
    return [(trial[each.threshold], each) for trial, each in zip(trials, calibrations, strict=True)]


def volume_ratios(outcomes: Sequence[Outcome]) -> list[float]:
    """The median volume ratios of the small and of the large tumours; NaN for a size that none has."""
    by_size = ([each.volume_ratio for each in outcomes if (each.reference_cm3 >= LARGE_CM3) == big] for big in (0, 1))
    return [float(np.median(ratios)) if ratios else np.nan for ratios in by_size]


def _outcome(candidates: Sequence[Candidate], scan: PreparedScan) -> Outcome:
    score = score_candidates([candidate.mask for candidate in candidates], scan.reference)
    own = candidates[score.true_rank - 1] if score.true_rank else None
    of_own = (sureness(own), crumbs_and_pinholes(own.mask)) if own else (0.0, 0)
    return Outcome(score.reference_cm3, score.dice or 0, score.volume_ratio or 0, score.best_dice, *of_own)


def _grading(outcomes: Sequence[Outcome]) -> Grading | None:
    """The grading, or None if there are too few poor contours or others, or surer contours are no better."""
    sure, dice = np.array([each.sureness for each in outcomes]), np.array([each.own_dice for each in outcomes])
    is_poor = dice < POOR_DICE
    if min(is_poor.sum(), (~is_poor).sum()) < _FEWEST_OF_A_KIND:
        return None
    bias, weight = least_squares(lambda line: expit(line[0] + line[1] * sure) - dice, [0, 0]).x.round(3).tolist()
    if weight <= 0:
        return None
    grading = Grading(bias, weight, POOR_DICE)
    expected = np.array([expected_dice(grading, each) for each in sure])
    limits = np.arange(POOR_DICE, GOOD_DICE, 0.01).round(2)
    caught = expected < limits[:, None]
    margins = np.minimum(
        caught[:, is_poor].mean(axis=1) - _SHARE_OF_POOR_CAUGHT,
        _SHARE_OF_OTHERS_CAUGHT - caught[:, ~is_poor].mean(axis=1),
    )
    return replace(grading, poor_below=float(limits[margins.argmax()]))
