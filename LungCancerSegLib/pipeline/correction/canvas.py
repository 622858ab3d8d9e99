"""The part of the scan in which one correction happens, and how a proposal or a split changes the contour there."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.tidying import tidied
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.boxes import box_between, holds, joined, relative, starts, stops, widened
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.imaging.volume import Volume, nonzero_box
from LungCancerSegLib.pipeline.correction.constraints import FREE, INSIDE, OUTSIDE, Constraint, Cut, DrawnPlane, Points
from LungCancerSegLib.pipeline.correction.proposing import REACH_MM, TOUCHING, Proposal, parts_touching
from LungCancerSegLib.pipeline.correction.zoom import Zoom
from LungCancerSegLib.pipeline.inference import sigmoid

_Required = Callable[[Box], np.ndarray]

MARGIN_MM = 8.0
"""How far beyond the contour the probabilities reach."""

_NO_CHANGE_LOGIT = -2.0
_AT_THE_PROMPT_COLUMNS = 1.5
_CRUMB_MARGIN_VOXELS = 4
_CRUMB_SHARE = 0.1
"""Of the change. What it cuts off or encloses goes with it, if that is smaller than this."""
_LONGEST_SIDE_VOXELS = 64
_FADING_MM = 0.75 * MARGIN_MM
_JUST_INSIDE = 0.51

_MOST_VOTERS = 20_000
_LINE_SAMPLES = 12
_VOTE_RADIUS_MM = 3.0


class Canvas:
    """The `contour` (boolean) and what prompts have `required` (int8) in a `box` of the scan's `grid`.

    Both are changed in place. The contour always meets the constraints, so a voxel is locked wherever it is not FREE.
    """

    def __init__(
        self, grid: Grid, mask: Volume, reached: Sequence[Box], earlier: _Required, avoid: Sequence[Volume]
    ) -> None:
        """A canvas around the mask and the boxes that the prompt has `reached`.

        `earlier` gives what earlier prompts require in a box. They lock only what the mask agrees with, as a later edit
        has overruled the rest.
        """
        boxes = [*reached, grid.box_around(mask.grid)] if mask.array.any() or not reached else reached
        box = grid.clip(widened(joined(*boxes), MARGIN_MM / grid.spacing_mm))
        contour, required = resample(mask, grid.crop(box), "nearest").array, earlier(box)
        for other in avoid:
            is_taken = resample(other, grid.crop(box), "nearest").array > 0
            np.copyto(required, OUTSIDE, where=is_taken & (required == FREE))
        if required.any():
            required *= (required == INSIDE) == contour
        self.grid, self.box, self.contour, self.required = grid, box, contour, required

    def impose(self, constraint: Constraint) -> None:
        constraint.write(self.required, self.box)
        np.copyto(self.contour, self.required == INSIDE, where=self.required != FREE)

    def volume(self, array: np.ndarray) -> Volume:
        return Volume(array, self.grid.crop(self.box))


class Change:
    """A proposal's change on the scan's voxels, within `box` if any. The rest of the contour is never resampled."""

    def __init__(self, proposal: Proposal, prompt: Points | DrawnPlane) -> None:
        self._proposal, self._prompt, guidance = proposal, prompt, proposal.guidance
        if isinstance(prompt, Points):
            at_prompt = proposal.from_prompt_mm <= _AT_THE_PROMPT_COLUMNS * guidance.spacing_mm[2]
            changed = {prompt.include: proposal.change | at_prompt}
        else:
            changed = {include: proposal.change & (guidance.contour != include) for include in (True, False)}
        self._zones = {include: (blurred(part, 2) > 0) & guidance.in_scan for include, part in changed.items()}
        """Where voxels may be added (True) and removed (False)."""
        own = nonzero_box(np.any([*self._zones.values()], axis=0))
        self.box: Box | None = own and proposal.zoom.scan_box(own)

    def apply(self, canvas: Canvas) -> None:
        if self.box is None:
            return
        box = canvas.grid.clip(widened(self.box, 1))
        contour = canvas.contour[relative(box, canvas.box)]
        for part, switched in [found for include in self._zones if (found := self._switched(canvas, box, include))]:
            contour[relative(part, box)] ^= switched

    def _switched(self, canvas: Canvas, box: Box, include: bool) -> tuple[Box, np.ndarray] | None:
        """The voxels that are added, or removed, in a box of the scan."""
        on_other_side = canvas.contour[relative(box, canvas.box)] != include
        is_free = canvas.required[relative(box, canvas.box)] == FREE
        wanted = np.where(self._zones[include], self._proposal.logits * (1 if include else -1), _NO_CHANGE_LOGIT)
        change = (self._proposal.zoom.on_scan(wanted, box) > 0) & on_other_side & is_free
        if (occupied := nonzero_box(change)) is None:
            return None
        within = canvas.grid.crop(box).clip(occupied, _CRUMB_MARGIN_VOXELS)
        change, part = change[within], box_between(starts(within) + starts(box), stops(within) + starts(box) - 1)
        goes_on = [(side.start > 0, side.stop < size) for side, size in zip(part, canvas.grid.shape, strict=True)]
        most_voxels = _CRUMB_SHARE * np.count_nonzero(change)
        change = change | _crumbs(on_other_side[within] & ~change, is_free[within], most_voxels, goes_on)
        seeds = self._prompt.surroundings(part, np.rint(REACH_MM / canvas.grid.spacing_mm).clip(min=1))
        change = parts_touching(change, seeds, TOUCHING)
        change = _tidy_change(canvas, part, change, on_other_side[within] & is_free[within])
        return part, parts_touching(change, seeds, TOUCHING)


def _tidy_change(canvas: Canvas, part: Box, change: np.ndarray, may_switch: np.ndarray) -> np.ndarray:
    """The change in that part of the scan, made to leave no crumb or pinhole beside it. It keeps its direction."""
    after, free = canvas.contour.copy(), np.zeros_like(canvas.contour)
    own = relative(part, canvas.box)
    after[own] ^= change
    free[own] = may_switch & ndimage.maximum_filter(change, (1, 7, 7))
    return np.asarray(tidied(canvas.volume(after), canvas.volume(free)).array[own] != canvas.contour[own])


def _crumbs(left: np.ndarray, is_free: np.ndarray, most_voxels: float, goes_on: list[tuple[bool, bool]]) -> np.ndarray:
    """The small parts of what is left that hold no locked voxel and end inside the box. Never the largest."""
    parts, count = ndimage.label(left)
    if count < 2:
        return np.zeros_like(left)
    sizes = np.bincount(parts[left], minlength=count + 1)
    is_crumb = sizes < min(most_voxels, sizes.max())
    is_crumb[0] = is_crumb[parts[~is_free]] = False
    for axis, ends in enumerate(goes_on):
        is_crumb[parts.take(np.array([0, -1])[list(ends)], axis)] = False
    return is_crumb.take(parts)


def probability_of(canvas: Canvas, proposal: Proposal | None) -> np.ndarray:
    """The corrected contour's probabilities (float32), from which a tighter or looser one can be drawn.

    They are above a half exactly in the contour, and fade with distance, sooner where the corrector is sure.
    """
    coarse = Zoom.over(canvas.box, _LONGEST_SIDE_VOXELS)
    smooth = blurred(coarse.sampled(canvas.contour, canvas.box), _FADING_MM / (coarse.scale * canvas.grid.spacing_mm))
    if proposal:
        zoom = proposal.zoom
        seen = coarse.within(widened(zoom.scan_box(tuple(slice(0, size) for size in zoom.shape)), -1))
        probability_map = zoom.at(sigmoid(proposal.logits), coarse.positions)
        smooth += 2 * smooth * (1 - smooth) * (probability_map - smooth) * seen
    probability = coarse.on_scan(smooth.clip(0, 1), canvas.box)
    np.minimum(probability, np.float32(0.5), out=probability, where=~canvas.contour)
    np.clip(probability, np.float32(_JUST_INSIDE), np.float32(1), out=probability, where=canvas.contour)
    np.copyto(probability, canvas.contour, where=canvas.required != FREE)
    return probability


def split(canvas: Canvas, cut: Cut) -> Volume:
    """Takes the smaller part off the contour and gives it back; or the larger, if only the smaller was included."""
    line = Points(cut.line, True).surroundings(canvas.box, np.ones(3))
    first_side = cut.first_side(canvas.box)
    parts = [parts_touching(canvas.contour & side, line, TOUCHING) for side in (first_side, ~first_side)]
    if not all(part.any() for part in parts):
        raise InputError("The line does not cross the contour. Draw it across the place where the two parts join.")
    included = canvas.required == INSIDE
    first, second = (((part & included).any(), np.count_nonzero(part)) for part in parts)
    keeps_first_side = bool(first >= second)
    gone = parts[1] if keeps_first_side else parts[0]
    canvas.contour[gone], canvas.required[gone] = False, FREE
    locks = np.zeros_like(canvas.required)
    replace(cut, keeps_first_side=keeps_first_side).write(locks, canvas.box)
    np.copyto(canvas.required, locks, where=(locks != FREE) & ~canvas.contour)
    return canvas.volume(gone).trimmed()


def with_kept_side(cut: Cut, mask: Volume, included_later: np.ndarray | None, grid: Grid) -> Cut:
    """The cut with its kept side: that on which the contour lies at the line, apart from later inclusions."""
    box = grid.box_around(mask.grid)
    voters = np.flatnonzero(mask.array if included_later is None else mask.array & ~included_later)
    voters = voters if len(voters) else np.flatnonzero(mask.array)
    voxels = np.transpose(np.unravel_index(voters[:: -(-len(voters) // _MOST_VOTERS)], mask.grid.shape))
    on_first_side = cut.first_side(box)[*voxels.T]
    if on_first_side.all() or not on_first_side.any():
        return replace(cut, keeps_first_side=bool(on_first_side[0]))
    line = cut.line[holds(box, cut.line) | ~holds(box, cut.line).any()] - starts(box)
    offsets_mm = (voxels[:, None] - line[:: -(-len(line) // _LINE_SAMPLES)]) * grid.spacing_mm
    votes = (_VOTE_RADIUS_MM**2 + np.square(offsets_mm).sum(axis=2).min(axis=1)) ** -3
    return replace(cut, keeps_first_side=bool(votes[on_first_side].sum() > votes.sum() / 2))
