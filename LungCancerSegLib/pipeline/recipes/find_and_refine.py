"""The cascade: a coarse network searches the chest, and finer ones outline each finding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from LungCancerSegLib.analysis.candidates import mean_probability
from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.anatomy import Chest, depth_outside_cavity_mm
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region, merged
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import FindAndRefine
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.outlining import highest, outline_in_box, peak

_LEAST_CONTEXT_MM = 96
"""The finder misses most nodules in a smaller input, whose every voxel is near the zero padding."""
_SECOND_LOOK_MM = 80
"""A faint peak often lies at the edge of its lesion."""
_COVERED_SHARE = 0.5
_CRUMB_CM3 = 1.0


@dataclass(frozen=True)
class _Finding:
    """A mask from the finder, and the part of its box that lies in the scan."""

    mask: Volume
    region: Region


_Box = tuple[Region, list[_Finding]]


def find_and_refine(inference: Inference, recipe: FindAndRefine, chest: Chest | None) -> list[Outline]:
    scan = Region.of(inference.ct.grid)
    with inference.stage("Searching", 0.05, 0.55):
        searched = chest.search_region(recipe.lung_margin_mm).within(scan) if chest else scan
        if chest:
            inference.anchor_lps_mm = chest.centre_lps_mm
            inference.outside_cavity_mm = depth_outside_cavity_mm(chest, 2 * recipe.lung_margin_mm)
        coarse = inference.predict(recipe.finder, searched.at_least(_LEAST_CONTEXT_MM))
        parts_above = partial(_parts_in_cavity, coarse, inference.outside_cavity_mm, recipe.lung_margin_mm)
        parts = parts_above(recipe.finder_threshold)
        findings = _places([part for part in parts if volume_cm3(part) >= recipe.min_finding_cm3], inference.ct.grid)
    outlines = _refined(inference, recipe, findings, 0.55, 0.9)
    look = recipe.second_look
    if look and not _any_reaches(outlines, _CRUMB_CM3, recipe):
        faint = sorted(parts_above(look.threshold), key=partial(peak, coarse), reverse=True)
        untried = [
            place
            for place in _places(faint, inference.ct.grid)
            if not any(place.region.overlaps(other.region) for other in findings)
        ]
        wider = replace(recipe, min_box_mm=max(recipe.min_box_mm, _SECOND_LOOK_MM))
        unconfirmed = _refined(inference, wider, untried[: look.places], 0.9, 0.95)
        confirmed = list(_confirmed(unconfirmed, look.min_confidence, recipe, inference.ct.grid))
        if _any_reaches(confirmed, inference.manifest.min_volume_cm3, recipe) and not recipe.verifier:
            text = "The finder saw no clear tumour, so a faint finding was outlined. It may be false."
            inference.warnings.append(Caution("faint_finding", text))
        outlines += confirmed
    return merged(outlines, _meet, partial(_joined, lattice=inference.ct.grid))


def _any_reaches(outlines: list[Outline], least_cm3: float, recipe: FindAndRefine) -> bool:
    return any(volume_cm3(outline.core(outline.mask, recipe.core_threshold)) >= least_cm3 for outline in outlines)


def _parts_in_cavity(
    probability: Volume, outside_mm: Volume | None, margin_mm: float, threshold: float
) -> list[Volume]:
    """The parts above the threshold that reach to within the margin of the thoracic cavity."""
    parts = list(components(probability.with_array(probability.array > threshold)))
    if outside_mm is None:
        return parts
    return [p for p in parts if resample(outside_mm, p.grid, "linear", np.inf).array[p.array].min() <= margin_mm]


def _places(parts: list[Volume], scan: Grid) -> list[_Finding]:
    """The parts that lie in the scan, as findings. The finder also sees beyond it, where its edge is repeated."""
    findings = (_Finding(part, Region.of(part.grid).within(Region.of(scan))) for part in parts)
    return [each for each in findings if each.region.volume_cm3 and all(each.region.on(scan).shape)]


def _confirmed(outlines: list[Outline], least: float, recipe: FindAndRefine, lattice: Grid) -> Iterator[Outline]:
    """The outlines, with only those parts whose core's mean probability reaches `least`."""
    for outline in outlines:
        cores = ((part, outline.core(part, recipe.core_threshold)) for part in outline.parts(recipe.core_threshold))
        if kept := [part for part, core in cores if mean_probability(core, outline.probability) >= least]:
            yield Outline(union(kept, lattice), outline.probability)


def _refined(
    inference: Inference, recipe: FindAndRefine, findings: list[_Finding], start: float, end: float
) -> list[Outline]:
    """Outlines the findings, skipping those that a larger one took in. `start` and `end` are shares of the run."""
    boxes = [(each.region.widened(recipe.box_margin_mm).at_least(recipe.min_box_mm), [each]) for each in findings]
    shared = merged(boxes, partial(_can_share, inference, recipe), lambda a, b: (a[0].joined(b[0]), a[1] + b[1]))
    shared.sort(key=lambda box: -box[0].volume_cm3)
    outlines: list[Outline] = []
    threshold, least_peak = inference.manifest.threshold, recipe.core_threshold or 0
    for (box, inside), shares in zip(shared, pairwise(np.linspace(start, end, len(shared) + 1).tolist()), strict=True):
        known = [outline.mask for outline in outlines]
        if left := [each for each in inside if not _is_covered(each.mask, known)]:
            with inference.stage("Outlining", *shares):
                choose = partial(_at_findings, findings=left, known=known)
                outlines.append(outline_in_box(inference, box, recipe.outliners, threshold, choose, None, least_peak))
    return [outline for outline in outlines if outline.mask.array.any()]


def _can_share(inference: Inference, recipe: FindAndRefine, one: _Box, other: _Box) -> bool:
    """Whether two boxes can be one: if large findings touch, or if one box is cheaper and as fine."""
    fits = partial(inference.fits_unzoomed, recipe.outliners)
    if not fits(one[0]) and not fits(other[0]):
        return any(a.region.overlaps(b.region) for a in one[1] for b in other[1])
    both = one[0].joined(other[0])
    return both.volume_cm3 <= one[0].volume_cm3 + other[0].volume_cm3 and fits(both)


def _is_covered(mask: Volume, known: list[Volume]) -> bool:
    return any(resample(other, mask.grid, "nearest").array[mask.array].mean() >= _COVERED_SHARE for other in known)


def _at_findings(parts: list[Volume], findings: list[_Finding], known: list[Volume]) -> list[Volume]:
    """The parts that lie at the findings. A crumb beside an outlined lesion does not outline all of it again."""

    def is_asked_for(part: Volume) -> bool:
        sizes_cm3 = [volume_cm3(each.mask) for each in findings if Region.of(part.grid).overlaps(each.region)]
        return bool(sizes_cm3) and (max(sizes_cm3) >= _CRUMB_CM3 or not _is_covered(part, known))

    return list(filter(is_asked_for, parts))


def _meet(one: Outline, other: Outline) -> bool:
    """Whether the masks could touch, and so be one lesion."""
    reach_mm = float(one.mask.grid.spacing_mm.max())
    return Region.of(one.mask.grid).widened(reach_mm).overlaps(Region.of(other.mask.grid))


def _joined(one: Outline, other: Outline, lattice: Grid) -> Outline:
    return Outline(union([one.mask, other.mask], lattice), highest([one.probability, other.probability], lattice))
