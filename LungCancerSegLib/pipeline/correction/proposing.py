"""Asking the corrector what a prompt should change, and deciding which part of its answer the prompt lets through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import distance

from LungCancerSegLib.imaging.boxes import box_of_voxels, holds, joined, linear, starts, stops
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.imaging.volume import Volume, nonzero_box
from LungCancerSegLib.networks.guidance import Guidance, Mark, PlaneMark, PointMarks
from LungCancerSegLib.networks.manifest import NetworkSpec
from LungCancerSegLib.pipeline.correction.constraints import DrawnPlane, Points, prism
from LungCancerSegLib.pipeline.correction.placing import interior
from LungCancerSegLib.pipeline.correction.zoom import Zoom

Predictor = Callable[[np.ndarray, Guidance], np.ndarray]
"""From a window's HU and its guidance to its logits."""

_ROOM, _ROOM_MM = 1.25, 10.0
"""A window's side is so many times the lesion's longest, plus so much."""
_NEW_LESION_ROOM = 1.7
_UNKNOWN_SIZE_SIDE_MM, _SMALLEST_NEW_SIDE_MM = 115.0, 45.0
_EDGE_VOXELS = 2
_SAME_LESION_MM = 15.0
_FRAMING_STEP_MM = 2.5
_MOST_PASSES = 3
_GROWTH = 1.3
_WORTH_ZOOMING_IN = 0.7
_MOST_POINTS_A_MARK, _MOST_EARLIER_POINTS = 48, 384
_LEAST_SHARE_IN_EFFECT = 0.8
_CLICKED_LOGIT, _ENFORCED_COLUMNS = 3.0, 1.6
_SUREST_LOGIT = 12.0
_FAR_REMOVAL_LOGIT = 2.0
REACH_MM = 3.0
"""A change counts as connected to a prompt if it comes this near, since no hand is exact."""
TOUCHING = np.ones((3, 3, 3), bool)
_LEAST_REACH_COLUMNS = 1.6


@dataclass(frozen=True, eq=False)
class Proposal:
    """The corrector's `logits` for an image in `hu`, and the `change` that the prompt lets through, in `zoom`."""

    zoom: Zoom
    hu: np.ndarray
    guidance: Guidance
    logits: np.ndarray
    change: np.ndarray

    @cached_property
    def from_prompt_mm(self) -> np.ndarray:
        """Each voxel's distance from the newest prompt."""
        guidance = self.guidance
        return np.asarray(np.sqrt(guidance.squared_distance(guidance.marks[-1])) * guidance.spacing_mm[2])

    @cached_property
    def border_mm(self) -> float | None:
        """How deep a click or a stroke reaches into what is wrong. None if the window shows no contour."""
        mark, contour, spacing_mm = self.guidance.marks[-1], self.guidance.contour, self.guidance.spacing_mm
        assert isinstance(mark, PointMarks)
        if not contour.any() or contour.all():
            return None
        if len(mark.voxels) == 1:
            return float(self.from_prompt_mm[contour == mark.include].min())
        right = (contour == mark.include) & ndimage.binary_dilation(contour != mark.include)
        return float(distance.cdist(mark.voxels * spacing_mm, np.argwhere(right) * spacing_mm).min(axis=1).max())


@dataclass(frozen=True, eq=False)
class CorrectionInput:
    """A CT, a crop of it as `mask`, the `newest` prompt to act on, and the `earlier` ones to show with it."""

    ct: Volume
    mask: Volume
    earlier: Sequence[Points | DrawnPlane]
    newest: Points | DrawnPlane

    @cached_property
    def mask_box(self) -> Box:
        return self.ct.grid.box_around(self.mask.grid)

    @property
    def prompted_voxels(self) -> np.ndarray:
        return self.newest.voxels if isinstance(self.newest, Points) else interior(self.newest, self.ct.grid)

    @property
    def prompted_hu(self) -> np.ndarray:
        return np.asarray(self.ct.array[*self.prompted_voxels.T])

    @cached_property
    def in_effect(self) -> list[Points | DrawnPlane]:
        return [*filter(None, (_still_in_effect(constraint, self) for constraint in self.earlier))]

    def in_mask(self, voxels: np.ndarray) -> np.ndarray:
        box = self.mask_box
        inside = holds(box, voxels)
        inside[inside] = self.mask.array[*(voxels[inside] - starts(box)).T]
        return inside


def propose(given: CorrectionInput, member: NetworkSpec, predict: Predictor) -> Proposal:
    """Runs the corrector, and frames the lesion again if it proves much larger or smaller than its first frame."""
    spacing_mm, known = given.ct.grid.spacing_mm, _lesion_box(given)
    prompted = box_of_voxels(given.prompted_voxels)
    box = joined(prompted, known) if known else prompted
    has_no_size_hint = known is None and isinstance(given.newest, Points)
    room = _ROOM if known else _NEW_LESION_ROOM
    side_mm = _side_mm(box, room, spacing_mm)
    if has_no_size_hint:
        side_mm = max(side_mm, _UNKNOWN_SIZE_SIDE_MM)
    for _ in range(_MOST_PASSES):
        zoom = framing(box, side_mm, spacing_mm, member)
        proposal = proposed_in(zoom, given, predict)
        added = nonzero_box(proposal.change & ~proposal.guidance.contour)
        if added is None:
            break
        box = joined(box, zoom.scan_box(added))
        fitting_mm = _side_mm(box, room, spacing_mm)
        if (starts(added) <= _EDGE_VOXELS).any() or (stops(added) + _EDGE_VOXELS >= zoom.shape).any():
            side_mm = max(fitting_mm, _GROWTH * side_mm)
        elif has_no_size_hint and fitting_mm < _WORTH_ZOOMING_IN * side_mm:
            side_mm = max(fitting_mm, _SMALLEST_NEW_SIDE_MM)
        else:
            break
        has_no_size_hint = False
    return proposal


def _side_mm(box: Box, room: float, spacing_mm: np.ndarray) -> float:
    return float(room * ((stops(box) - starts(box)) * spacing_mm).max() + _ROOM_MM)


def framing(box: Box, side_mm: float, spacing_mm: np.ndarray, member: NetworkSpec) -> Zoom:
    """A cube around the box's centre, unless that would be finer than the network has learnt."""
    shape, finest_mm = member.tiling.max_size, np.array(member.spacing_mm)
    enlarged = max(1, side_mm / (finest_mm * shape).min())
    return Zoom.centred(shape, (starts(box) + stops(box) - 1) / 2, enlarged * finest_mm / spacing_mm)


def proposed_in(zoom: Zoom, given: CorrectionInput, predict: Predictor) -> Proposal:
    ct, whole_scan = given.ct, tuple(slice(0, size) for size in given.ct.grid.shape)
    contour = (zoom.sampled(given.mask.array, given.mask_box) > 0.5) & zoom.within(given.mask_box)
    spacing_mm = zoom.scale * ct.grid.spacing_mm
    marks = _thinned([_mark(constraint, zoom, spacing_mm) for constraint in given.in_effect])
    marks.append(_mark(given.newest, zoom, spacing_mm))
    guidance = Guidance(contour, zoom.within(whole_scan), spacing_mm, marks)
    hu = zoom.sampled(ct.array, whole_scan)
    logits = predict(hu, guidance).clip(-_SUREST_LOGIT, _SUREST_LOGIT)
    logits = _with_click_enforced(_with_far_removal_penalty(logits, guidance), guidance)
    return Proposal(zoom, hu, guidance, logits, accepted_change(guidance, logits > 0))


def _lesion_box(given: CorrectionInput) -> Box | None:
    """The box around the parts of the mask that are near the prompt. A coarse look at a large mask is enough."""
    spacing_mm, mask = given.ct.grid.spacing_mm, given.mask.array
    steps = np.minimum(_FRAMING_STEP_MM // spacing_mm, np.array(mask.shape) // 24).clip(min=1).astype(int)
    coarse = Zoom((), starts(given.mask_box), steps)
    labels, _ = ndimage.label(mask[:: steps[0], :: steps[1], :: steps[2]], np.ones((3, 3, 3)))
    prompted = box_of_voxels(given.prompted_voxels)
    near = [
        part
        for part in map(coarse.scan_box, ndimage.find_objects(labels))
        if (np.maximum(starts(part) - stops(prompted), starts(prompted) - stops(part)) * spacing_mm).max()
        < _SAME_LESION_MM
    ]
    return joined(*near) if near else None


def _still_in_effect(constraint: Points | DrawnPlane, given: CorrectionInput) -> Points | DrawnPlane | None:
    """The part of an earlier prompt that has not been overruled since, which the corrector is shown."""
    if isinstance(constraint, Points):
        voxels = constraint.voxels[given.in_mask(constraint.voxels) == constraint.include]
        return Points(voxels, constraint.include) if len(voxels) else None
    return constraint if given.in_mask(interior(constraint, given.ct.grid)).mean() >= _LEAST_SHARE_IN_EFFECT else None


def _thinned(marks: list[Mark]) -> list[Mark]:
    """The marks with fewer points along each stroke if there are many, since each costs a pass over the window."""
    step = -(-sum(len(mark.voxels) for mark in marks if isinstance(mark, PointMarks)) // _MOST_EARLIER_POINTS)
    return [PointMarks(mark.voxels[::step], mark.include) if isinstance(mark, PointMarks) else mark for mark in marks]


def _mark(constraint: Points | DrawnPlane, zoom: Zoom, spacing_mm: np.ndarray) -> Mark:
    if isinstance(constraint, Points):
        voxels = zoom.from_scan(constraint.voxels)
        voxels = voxels[np.sort(np.unique(np.rint(voxels), axis=0, return_index=True)[1])]
        return PointMarks(voxels[:: -(-len(voxels) // _MOST_POINTS_A_MARK)], constraint.include)
    window, slopes = tuple(slice(0, size) for size in zoom.shape), constraint.slopes * zoom.scale
    aspect = spacing_mm / spacing_mm[2]
    offset = constraint.offset + constraint.slopes @ zoom.origin
    height = linear(slopes, offset, window) / np.linalg.norm(slopes / aspect)
    inside = prism(zoom.from_scan(constraint.outline), slopes / aspect**2, window)
    return PlaneMark(height.astype(np.float32), 2 * inside.astype(np.float32) - 1)


def _with_far_removal_penalty(logits: np.ndarray, guidance: Guidance) -> np.ndarray:
    """Makes removal harder far from an exclusion, or the network peels a rind off the whole lesion."""
    mark = guidance.marks[-1]
    if isinstance(mark, PlaneMark) or mark.include:
        return logits
    return np.asarray(logits + _FAR_REMOVAL_LOGIT * (1 - guidance.nearness()) * guidance.contour)


def _with_click_enforced(logits: np.ndarray, guidance: Guidance) -> np.ndarray:
    """Gives a click that the network disagrees with a small patch, and not a single voxel."""
    mark = guidance.marks[-1]
    if isinstance(mark, PlaneMark):
        return logits
    sign = 1 if mark.include else -1
    if (sign * ndimage.map_coordinates(logits, mark.voxels.T, order=1, mode="nearest")).min() > 0:
        return logits
    patch = _CLICKED_LOGIT * (1 - guidance.squared_distance(mark) / _ENFORCED_COLUMNS**2)
    return np.asarray(sign * np.maximum(sign * logits, patch))


def accepted_change(guidance: Guidance, proposed: np.ndarray) -> np.ndarray:
    """The voxels of the window that switch sides. Including only adds, and excluding only removes."""
    newest = guidance.marks[-1]
    change = (proposed != guidance.contour) & guidance.in_scan
    reach = _LEAST_REACH_COLUMNS
    if isinstance(newest, PointMarks):
        change &= proposed == newest.include
        reach = max(reach, REACH_MM / guidance.spacing_mm[2])
    return parts_touching(change, guidance.squared_distance(newest) <= reach**2)


def parts_touching(mask: np.ndarray, seeds: np.ndarray, neighbours: np.ndarray | None = None) -> np.ndarray:
    """The parts of the mask that hold a seed. Unless `neighbours` says otherwise, only faces join voxels."""
    kept = np.zeros(mask.shape, bool)
    if box := nonzero_box(mask):
        parts, count = ndimage.label(mask[box], neighbours)
        touched = np.zeros(count + 1, bool)
        touched[parts[seeds[box]]] = True
        touched[0] = False
        kept[box] = touched.take(parts)
    return kept
