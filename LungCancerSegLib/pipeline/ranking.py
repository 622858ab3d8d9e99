"""From a recipe's outlines to ranked candidates, each with its confidence, its grade and its warnings."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from LungCancerSegLib.analysis.candidates import Candidate, mean_probability, ranked
from LungCancerSegLib.analysis.contours import kept_percent
from LungCancerSegLib.analysis.measurements import measure, volume_cm3
from LungCancerSegLib.analysis.tidying import tidied
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import Evidence, FindAndRefine, Verifier
from LungCancerSegLib.pipeline.close_up import CloseUp
from LungCancerSegLib.pipeline.contour_warnings import candidate_warnings
from LungCancerSegLib.pipeline.grading import graded
from LungCancerSegLib.pipeline.inference import Inference, Outline

_KEPT_PROBABILITY_MARGIN_MM = 20

_SUREST_LOGIT = 9.0
_AERATED_HU = -500
_MIDDLING_CM3 = 3.0

_FAINT = Caution(
    "faint_finding", "{subject} is only a faint finding, listed because there is no clear one. It may be false."
)


def rank_candidates(
    inference: Inference, outlines: Sequence[Outline], chest: Chest | None, lattice: Grid, clicked: bool
) -> tuple[tuple[Candidate, ...], tuple[Candidate, ...], int]:
    """The candidates and the unlikely findings, in the axis order of `lattice`, and the number of hidden specks."""
    manifest = inference.manifest
    parts = [
        (part, outline.core(part, manifest.core_threshold), outline.probability)
        for outline in outlines
        for part in outline.parts(manifest.core_threshold)
    ]
    # Whole-scan recipes follow published methods, voxel for voxel.
    recipe = manifest.click if clicked else manifest.recipe if isinstance(manifest.recipe, FindAndRefine) else None
    found = [
        graded(
            _candidate(inference, tidied(mask).trimmed() if recipe else mask, core, probability, chest, lattice),
            recipe.grading if recipe else None,
        )
        for mask, core, probability in parts
        if clicked or volume_cm3(core) >= manifest.min_volume_cm3
    ]
    listed, unlikely = (found, []) if clicked else _listed_and_unlikely(found, manifest.verifier)
    return ranked(listed), ranked(unlikely, first_rank=len(listed) + 1), len(parts) - len(found)


def _candidate(
    inference: Inference, mask: Volume, core: Volume, probability: Volume, chest: Chest | None, lattice: Grid
) -> Candidate:
    recipe = inference.manifest.recipe
    if isinstance(recipe, FindAndRefine) and recipe.verifier:
        confidence = chance(recipe.verifier, evidence(CloseUp(inference, core), recipe))
    else:
        confidence = mean_probability(mask, probability)
    near = Region.of(mask.grid).widened(_KEPT_PROBABILITY_MARGIN_MM).on(probability.grid)
    return Candidate(
        rank=0,
        mask=mask.oriented_like(lattice),
        percent=kept_percent(probability.crop(probability.grid.box_around(near)), mask).oriented_like(lattice),
        confidence=confidence,
        measurements=measure(mask, inference.ct, chest.midline_x_mm if chest else None),
        doubts=candidate_warnings(inference, mask, CloseUp(inference, mask), chest, confidence),
    )


def _listed_and_unlikely(found: list[Candidate], verifier: Verifier | None) -> tuple[list[Candidate], list[Candidate]]:
    """Parts the listed from the unlikely. Most patients have a tumour, so the best needs less to be listed."""
    in_chest = [
        each for each in found if not any(warning.kind in ("outside_chest", "outside_body") for warning in each.doubts)
    ]
    listed = [each for each in in_chest if verifier is None or each.confidence >= verifier.likely_chance]
    best = max(in_chest, key=lambda each: each.confidence, default=None)
    if verifier and best and not listed and best.confidence >= verifier.least_chance_of_the_best:
        others = (warning for warning in best.doubts if warning.kind != "unlikely")
        return [replace(best, doubts=(_FAINT, *others))], [each for each in found if each is not best]
    return listed, [each for each in found if each not in listed]


def evidence(close_up: CloseUp, recipe: FindAndRefine) -> dict[Evidence, float]:
    """What the verifier weighs of a candidate. Stored verifiers depend on these definitions: change none."""
    inside = close_up.inside
    finder = close_up.probability_map(recipe.finder)[inside]
    weights = np.array(list(recipe.outliners.values()))
    outliner_maps = np.array([close_up.probability_map(name)[inside] for name in recipe.outliners])
    size = math.log(close_up.volume_cm3 / _MIDDLING_CM3)
    mean = _logit(float((weights @ outliner_maps).mean() / weights.sum()))
    points = np.argwhere(inside)
    variances = np.linalg.eigvalsh(np.cov(points.T, ddof=0) + np.eye(3) / 12)
    aerated = float((close_up.hu[close_up.shell] < _AERATED_HU).mean())
    return {
        "size": size,
        "size_squared": size**2,
        "finder_mean": _logit(float(finder.mean())),
        "finder_peak": _logit(float(finder.max())),
        "outliners_mean": mean,
        "outliner_peak": _logit(float(outliner_maps[weights.argmax()].max())),
        "agreement": close_up.agreement(list(recipe.outliners)),
        "aerated_border": aerated,
        "density": float(close_up.hu[inside].clip(-1000, 200).mean()) / 1000,
        "elongation": 0.5 * math.log(variances[-1] / variances[0]),
    }


def chance(verifier: Verifier, facts: dict[Evidence, float]) -> float:
    logit = verifier.bias + sum(weight * facts[name] for name, weight in verifier.weights.items())
    return 0.5 + 0.5 * math.tanh(logit / 2)


def _logit(probability: float) -> float:
    odds = max(probability, 1e-9) / max(1 - probability, 1e-9)
    return min(max(math.log(odds), -_SUREST_LOGIT), _SUREST_LOGIT)
