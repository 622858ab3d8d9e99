"""From a recipe's outlines to ranked candidates, each with its confidence and its warnings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from LungCancerSegLib.analysis.candidates import Candidate, mean_probability, ranked
from LungCancerSegLib.analysis.contours import components, kept_percent
from LungCancerSegLib.analysis.measurements import measure, volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import FindAndRefine, Manifest, Verifier
from LungCancerSegLib.pipeline.close_up import CloseUp
from LungCancerSegLib.pipeline.contour_warnings import candidate_warnings
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.verifier import chance, evidence

_KEPT_PROBABILITY_MARGIN_MM = 20

_FAINT = Caution(
    "faint_finding", "{subject} is only a faint finding, listed because there is no clear one. It may be false."
)


@dataclass(frozen=True)
class RankedCandidates:
    """The candidates, and the unlikely findings, whose ranks follow theirs."""

    candidates: tuple[Candidate, ...]
    unlikely: tuple[Candidate, ...]
    hidden_specks: int


def verifier_of(manifest: Manifest) -> Verifier | None:
    return manifest.recipe.verifier if isinstance(manifest.recipe, FindAndRefine) else None


def rank_candidates(
    inference: Inference, outlines: Sequence[Outline], chest: Chest | None, lattice: Grid, clicked: bool
) -> RankedCandidates:
    """Makes candidates of the outlines, in the axis order of `lattice`. A clicked one is always listed."""
    parts = [(part, outline.probability) for outline in outlines for part in components(outline.mask)]
    floor_cm3 = 0.0 if clicked else inference.manifest.min_volume_cm3
    found = [
        _candidate(inference, mask, probability, chest, lattice)
        for mask, probability in parts
        if volume_cm3(mask) >= floor_cm3
    ]
    listed, unlikely = (found, []) if clicked else _listed_and_unlikely(found, verifier_of(inference.manifest))
    return RankedCandidates(ranked(listed), ranked(unlikely, first_rank=len(listed) + 1), len(parts) - len(found))


def _candidate(
    inference: Inference, mask: Volume, probability: Volume, chest: Chest | None, lattice: Grid
) -> Candidate:
    close_up, recipe = CloseUp(inference, mask), inference.manifest.recipe
    if isinstance(recipe, FindAndRefine) and recipe.verifier:
        confidence = chance(recipe.verifier, evidence(close_up, recipe))
    else:
        confidence = mean_probability(mask, probability)
    near = Region.of(mask.grid).widened(_KEPT_PROBABILITY_MARGIN_MM).on(probability.grid)
    return Candidate(
        rank=0,
        mask=mask.oriented_like(lattice),
        percent=kept_percent(probability.crop(probability.grid.box_around(near)), mask).oriented_like(lattice),
        confidence=confidence,
        measurements=measure(mask, inference.ct, chest.midline_x_mm if chest else None),
        doubts=candidate_warnings(inference, mask, close_up, chest, confidence),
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
