"""Parting a contour along a line, and keeping it on its side of that line afterwards."""

from dataclasses import replace

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.boxes import holds, starts
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.canvas import Canvas
from LungCancerSegLib.pipeline.correction.constraints import FREE, INSIDE, Cut, Points
from LungCancerSegLib.pipeline.correction.proposing import TOUCHING, parts_touching

_MOST_VOTERS = 20_000
_LINE_SAMPLES = 12
_VOTE_RADIUS_MM = 3.0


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
