"""Warnings about one contour: from the image around it, and for a candidate from how the model came to it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.analysis.shape import SHAPE_KINDS, shape_warnings
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.conventions import role_of, target_of
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.imaging.anatomy import Chest, depth_outside_cavity_mm
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.close_up import CloseUp, Neighbourhood
from LungCancerSegLib.pipeline.scan_warnings import touches_metal

if TYPE_CHECKING:
    from LungCancerSegLib.pipeline.inference import Inference

_SMALLEST_LEAK_CM3 = 30
_ALIKE_HU = 45
_SOLID_HU = -100
_LEAKY_SHARE_OF_BORDER = 0.3
_LEAST_SHARE_IN_BODY = 0.25
_NEAR_CAVITY_MM = 12
_VERY_UNLIKELY = 0.1
# The faintest of 645 training lesions, a ground-glass nodule, is 82 HU denser than the lung around it.
_LUNG_BELOW_HU, _AIRY_BELOW_HU, _LEAST_CONTRAST_HU, _DENSER_PART = -600, -400, 70, 0.75
_LEAST_SHARE_NEAR_CAVITY = 0.4

_TEXTS = {
    "outside_chest": "{subject} lies mostly outside the thoracic cavity.",
    "at_scan_edge": "{subject} reaches the edge of the scan, so its volume may be too small.",
    "outside_body": "{subject} lies outside the body.",
    "cut_off": "{subject} kept growing and was cut off with a flat edge. Check it for a leak.",
    "possible_leak": "{subject} may leak into collapsed lung or other tissue: much of its border cannot be seen on CT.",
    "metal_nearby": "{subject} lies near metal or dense contrast, whose streaks can distort it.",
    "unlikely": "{subject} is very unlikely to be a tumour, by the model's estimate.",
    "only_lung": "{subject} holds nothing denser than the lung around it. It may lie in the wrong place.",
}


FROM_THE_IMAGE = ("outside_chest", "at_scan_edge", "outside_body", "possible_leak", "metal_nearby", "only_lung")
"""The kinds that `with_contour_warnings` finds anew for any contour."""


def candidate_warnings(
    inference: Inference, mask: Volume, close_up: CloseUp, chest: Chest | None, confidence: float
) -> tuple[Caution, ...]:
    """A candidate's warnings, without a subject, as it has no rank yet. `mask` is a crop of `inference.ct`."""
    kinds = list(_seen_on(inference.ct, mask, close_up, chest, inference.outside_cavity_mm))
    if any(overlaps(edge, mask) for edge in inference.cut_edges):
        kinds = [kind for kind in kinds if kind != "possible_leak"] + ["cut_off"]
    if confidence < _VERY_UNLIKELY:
        kinds.append("unlikely")
    return tuple(Caution(kind, _TEXTS[kind]) for kind in kinds)


def with_contour_warnings(segment: Segment, ct: Volume, chest: Chest | None) -> Segment:
    """The contour with the warnings about its shape, and those that a candidate of that shape would get.

    `ct` is in HU, and `chest` is its own. A margin may reach anywhere, so a CTV, an ITV or a PTV gets none.
    """
    ct = ct.canonical()
    mask = mask_within(segment.mask, ct.grid)
    if not mask.array.any() or target_of(segment) in ("CTV", "ITV", "PTV"):
        return segment
    is_node = role_of(segment) == "node"
    outside_cavity_mm = cavity_of(chest) if chest and not is_node else None  # a node may lie in the neck
    surroundings = Neighbourhood(mask, lambda grid: resample(ct, grid, "linear", outside=None))
    kinds = list(_seen_on(ct, mask, surroundings, chest, outside_cavity_mm))
    if _is_only_lung(surroundings):
        kinds.append("only_lung")
    if segment.confidence is not None and segment.confidence < _VERY_UNLIKELY:
        kinds.append("unlikely")
    # Its shape may have been mended since those warnings were recorded.
    kept = tuple(warning for warning in segment.warnings if warning.kind not in SHAPE_KINDS)
    of_shape = shape_warnings(mask, chest, is_node)
    segment = replace(segment, warnings=kept).warned(each.warning for each in of_shape)
    known = {warning.kind for warning in segment.warnings}
    if "cut_off" in known or segment.provenance in ("edited", "assisted", "drawn", "adopted"):
        known.add("possible_leak")  # it is reported already, or a reviewer has placed the border
    return segment.warned(Caution(kind, _TEXTS[kind]) for kind in kinds if kind not in known)


def cavity_of(chest: Chest) -> Volume:
    """How far each coarse voxel lies outside the thoracic cavity, in mm, as far out as the warnings need it."""
    return depth_outside_cavity_mm(chest, 2 * _NEAR_CAVITY_MM)


def _seen_on(
    ct: Volume, mask: Volume, around: Neighbourhood, chest: Chest | None, outside_cavity_mm: Volume | None
) -> Iterator[str]:
    if outside_cavity_mm:
        depths_mm = resample(outside_cavity_mm, around.grid, "nearest", np.inf).array[around.inside]
        if (depths_mm <= _NEAR_CAVITY_MM).mean() < _LEAST_SHARE_NEAR_CAVITY:
            yield "outside_chest"
    box = ct.grid.box_around(mask.grid)
    if any(part.start == 0 or part.stop == size for part, size in zip(box, ct.grid.shape, strict=True)):
        yield "at_scan_edge"
    if chest and resample(chest.body, around.grid, "nearest", None).array[around.inside].mean() < _LEAST_SHARE_IN_BODY:
        yield "outside_body"
    if around.volume_cm3 >= _SMALLEST_LEAK_CM3 and _unseen_border_share(around) > _LEAKY_SHARE_OF_BORDER:
        yield "possible_leak"
    if touches_metal(ct, mask):
        yield "metal_nearby"


def _unseen_border_share(close_up: Neighbourhood) -> float:
    """The share of the surroundings that is as dense as the candidate itself."""
    own_hu = float(np.median(close_up.hu[close_up.inside]))
    return float((np.abs(close_up.hu[close_up.shell] - own_hu) < _ALIKE_HU).mean()) if own_hu > _SOLID_HU else 0.0


def _is_only_lung(around: Neighbourhood) -> bool:
    """Whether even the contour's denser part is like the lung around it, as in a mask that was mirrored."""
    inside_hu, lung_hu = around.hu[around.inside], around.hu[around.shell & (around.hu < _AIRY_BELOW_HU)]
    if not (inside_hu.size and lung_hu.size):
        return False
    own_hu = np.quantile(inside_hu, _DENSER_PART)
    return bool(own_hu < _LUNG_BELOW_HU and own_hu - np.quantile(lung_hu, _DENSER_PART) < _LEAST_CONTRAST_HU)
