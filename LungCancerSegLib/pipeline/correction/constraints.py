"""How each kind of prompt constrains the voxels of a scan. Indices are those of the whole scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.imaging.boxes import box_between, holds, linear, relative, shape_of, starts
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.imaging.polygons import fill

INSIDE, FREE, OUTSIDE = 1, 0, -1
"""What is required of a voxel. A constraint's `write` puts this, times its `order`, into an array that covers a box."""


@dataclass(frozen=True, eq=False)
class Points:
    """The voxels [point, axis] of a click or a stroke, in order."""

    voxels: np.ndarray
    include: bool

    def write(self, required: np.ndarray, box: Box, order: int = 1) -> None:
        side = INSIDE if self.include else OUTSIDE
        required[*(self.voxels[holds(box, self.voxels)] - starts(box)).T] = order * side

    def surroundings(self, box: Box, reach_voxels: np.ndarray) -> np.ndarray:
        near = np.zeros(shape_of(box), bool)
        for voxel in self.voxels - starts(box):
            near[box_between((voxel - reach_voxels).clip(min=0), (voxel + reach_voxels).clip(min=-1))] = True
        return near


@dataclass(frozen=True, eq=False)
class DrawnPlane:
    """A drawn slice, where `slopes` · index + `offset` is 0.

    `axis` is the one most nearly across it, and has the slope 1. It takes one voxel from each line along that axis.
    `outline` is [point, axis].
    """

    axis: int
    slopes: np.ndarray
    offset: float
    outline: np.ndarray

    def write(self, required: np.ndarray, box: Box, order: int = 1) -> None:
        voxels, inside = self._voxels(box)
        required[*(voxels - starts(box)).T] = order * np.where(inside, INSIDE, OUTSIDE)

    def interior(self, box: Box) -> np.ndarray:
        """The voxels [point, axis] of the box that the outline encloses."""
        voxels, inside = self._voxels(box)
        return np.asarray(voxels[inside])

    def surroundings(self, box: Box, reach_voxels: np.ndarray) -> np.ndarray:
        near = np.abs(linear(self.slopes, self.offset, box)) <= reach_voxels[self.axis] + 0.5
        return np.broadcast_to(near, shape_of(box))

    def _voxels(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        flat = (*box[: self.axis], slice(0, 1), *box[self.axis + 1 :])
        voxels = np.moveaxis(np.mgrid[flat], 0, -1).reshape(-1, 3)
        voxels[:, self.axis] = np.floor(0.5 - (voxels * self.slopes).sum(axis=1) - self.offset)
        inside = prism(self.outline, np.eye(3)[self.axis], box).ravel()
        kept = holds(box, voxels)
        return voxels[kept], inside[kept]


@dataclass(frozen=True, eq=False)
class Enclosure:
    """A box prompt, where each of the three values `slopes` @ index + `offsets` lies from 0 to 1."""

    slopes: np.ndarray
    offsets: np.ndarray

    def write(self, required: np.ndarray, box: Box, order: int = 1) -> None:
        for slopes, offset in zip(self.slopes, self.offsets, strict=True):
            np.copyto(required, order * OUTSIDE, where=np.abs(linear(slopes, offset, box) - 0.5) > 0.5)


@dataclass(frozen=True, eq=False)
class Cut:
    """A `line` of voxels [point, axis], drawn out beyond its ends and along `direction`, which parts the scan in two.

    `polygon` encloses the first side. Nothing is required until it is known which side is kept.
    """

    line: np.ndarray
    direction: np.ndarray
    polygon: np.ndarray
    keeps_first_side: bool | None = None

    def write(self, required: np.ndarray, box: Box, order: int = 1) -> None:
        if self.keeps_first_side is not None:
            np.copyto(required, order * OUTSIDE, where=self.first_side(box) != self.keeps_first_side)

    def first_side(self, box: Box) -> np.ndarray:
        return np.broadcast_to(prism(self.polygon, self.direction, box), shape_of(box))


@dataclass(frozen=True, eq=False)
class Excluded:
    """The `voxels` (boolean) of a `box`, which must stay out."""

    voxels: np.ndarray
    box: Box

    def write(self, required: np.ndarray, box: Box, order: int = 1) -> None:
        common = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, self.box, strict=True))
        if min(shape_of(common)) > 0:
            np.copyto(required[relative(common, box)], order * OUTSIDE, where=self.voxels[relative(common, self.box)])


Constraint = Points | DrawnPlane | Enclosure | Cut | Excluded


def prism(polygon: np.ndarray, direction: np.ndarray, box: Box) -> np.ndarray:
    """The voxels that the polygon [point, axis] sweeps over, moving along the direction. Broadcasts to the box."""
    axis = int(np.abs(direction).argmax())
    drift, corner = np.delete(direction / direction[axis], axis), np.delete(starts(box), axis)
    at_level_zero = np.delete(polygon, axis, axis=1) - polygon[:, axis, None] * drift - corner
    levels = range(box[axis].start, box[axis].stop) if drift.any() else [0]
    shape = tuple(np.delete(shape_of(box), axis))
    return np.stack([fill([at_level_zero + level * drift], shape) for level in levels], axis)
