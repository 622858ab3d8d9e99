"""An array that knows where it lies: a CT, a mask or a probability map."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.imaging.grid import Box, Grid

_AXIAL = Grid.axial((1, 1, 1), (1, 1, 1))


@dataclass(frozen=True, eq=False)
class Volume:
    """An array that knows where it lies: a CT, a mask or a probability map.

    Attributes:
        array: The voxels [slice, row, column]. A CT is in HU. A mask is boolean, and cropped to what it holds.
        grid: Where they lie. It must have the array's shape.

    Example:
        >>> bone = scan.ct.with_array(scan.ct.array > 200).trimmed()
    """

    array: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise ValueError(f"An array of shape {self.array.shape} does not fit a grid of shape {self.grid.shape}")

    def with_array(self, array: np.ndarray) -> Volume:
        """Another array of the same shape, on this grid."""
        return Volume(array, self.grid)

    def crop(self, box: Box) -> Volume:
        """A view of a box that lies inside the grid."""
        return Volume(self.array[box], self.grid.crop(box))

    def trimmed(self) -> Volume:
        """A copy cut to its non-zero voxels; a single zero voxel if it has none."""
        part = self.crop(nonzero_box(self.array) or (slice(0, 1),) * 3)
        return part.with_array(part.array.copy())

    def oriented_like(self, target: Grid) -> Volume:
        """A view with axes swapped and flipped to run as nearly as they can along the target's."""
        own, wanted = (grid.affine[:3, :3] / grid.spacing_mm for grid in (self.grid, target))
        cosines = wanted.T @ own
        order = max(itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        array = self.array.transpose(order)
        grid = Grid(array.shape, self.grid.affine[:, [*order, 3]])
        flipped = [axis for axis in range(3) if cosines[axis, order[axis]] < 0]
        box = tuple(slice(n - 1, -1, -1) if axis in flipped else slice(0, n) for axis, n in enumerate(array.shape))
        return Volume(np.flip(array, tuple(flipped)), grid.crop(box))

    def canonical(self) -> Volume:
        """A view whose axes run to the head, the back and the left, so that its slices are axial."""
        return self.oriented_like(_AXIAL)

    def sha256(self) -> str:
        """A hash of the shape and the voxels, whatever the order in which the axes are stored."""
        array = self.canonical().array
        digest = hashlib.sha256(f"{array.shape}{array.dtype}".encode())
        for plane in array:
            digest.update(np.ascontiguousarray(plane).data)
        return digest.hexdigest()


def canonical_grid(grid: Grid) -> Grid:
    """The same voxels, with axes that run to the head, the back and the left."""
    return Volume(np.broadcast_to(False, grid.shape), grid).canonical().grid


def nonzero_box(array: np.ndarray) -> Box | None:
    box: list[slice] = []
    for axis in range(array.ndim):
        others = tuple(other for other in range(array.ndim) if other != axis)
        occupied = np.flatnonzero(array[tuple(box)].any(axis=others))
        if not occupied.size:
            return None
        box.append(slice(int(occupied[0]), int(occupied[-1]) + 1))
    return tuple(box)
