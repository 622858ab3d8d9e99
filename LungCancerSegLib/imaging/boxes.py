"""Arithmetic on boxes of voxel indices. A box is a tuple of slices: [slice, row, column]."""

import numpy as np
from numpy.typing import ArrayLike

from LungCancerSegLib.imaging.grid import Box


def starts(box: Box) -> np.ndarray:
    return np.array([part.start for part in box])


def stops(box: Box) -> np.ndarray:
    return np.array([part.stop for part in box])


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def box_between(low: ArrayLike, high: ArrayLike) -> Box:
    """The voxels from index `low` to index `high`, both included, rounded outwards."""
    return tuple(slice(int(a), int(b) + 1) for a, b in zip(np.floor(low), np.ceil(high), strict=True))


def box_of_voxels(voxels: np.ndarray) -> Box:
    return box_between(voxels.min(axis=0), voxels.max(axis=0))


def joined(*boxes: Box) -> Box:
    return box_of_voxels(np.array([corner for box in boxes for corner in (starts(box), stops(box) - 1)]))


def widened(box: Box, margin_voxels: ArrayLike) -> Box:
    return box_between(starts(box) - np.asarray(margin_voxels), stops(box) - 1 + np.asarray(margin_voxels))


def relative(box: Box, outer: Box) -> Box:
    """The box, counted from the outer box's first voxel."""
    return box_between(starts(box) - starts(outer), stops(box) - 1 - starts(outer))


def holds(box: Box, voxels: np.ndarray) -> np.ndarray:
    """Whether each of the voxels [..., axis] lies in the box."""
    return np.asarray(((voxels >= starts(box)) & (voxels < stops(box))).all(axis=-1))


def linear(slopes: np.ndarray, offset: float, box: Box) -> np.ndarray:
    """The values of slopes · index + offset over the box. An axis without a slope has size 1, to save work."""
    total = np.full((1, 1, 1), offset)
    for slope, indices in zip(slopes, np.ogrid[box], strict=True):
        total = total + slope * indices if slope else total
    return total
