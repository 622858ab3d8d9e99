"""Where the voxels of an array lie in the patient."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]

RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Takes RAS points to LPS, and back."""

_TO_IJK = [2, 1, 0, 3]
_LATTICE_TOLERANCE_VOXELS = 0.01
_ROUNDING_VOXELS = 0.1


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie in the patient. Axes may be oblique, mirrored or sheared.

    A grid's *lattice* is its voxels continued without end. All crops of a grid share its lattice.

    Attributes:
        shape: The numbers of slices, rows and columns.
        affine: The 4 x 4 matrix from an index [slice, row, column] to its voxel's centre (x, y, z) in LPS mm.

    Example:
        >>> Grid.axial((100, 512, 512), spacing_mm=(3, 1, 1)).to_lps((10, 0, 5))
        array([ 5.,  0., 30.])
    """

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def axial(cls, shape: Iterable[int], spacing_mm: ArrayLike, origin_lps_mm: ArrayLike = (0, 0, 0)) -> Grid:
        """A grid whose axes run to the head, the back and the left. `spacing_mm` is in array order."""
        affine = np.eye(4)
        affine[:3, :3] = np.eye(3)[::-1] * np.asarray(spacing_mm, float)
        affine[:3, 3] = origin_lps_mm
        return cls(tuple(map(int, shape)), affine)

    @classmethod
    def from_ijk_to_lps(cls, shape: Iterable[int], matrix: ArrayLike) -> Grid:
        """A grid from a matrix for (column, row, slice) indices, as ITK, NRRD and Slicer order them."""
        return cls(tuple(map(int, shape)), np.asarray(matrix, float)[:, _TO_IJK])

    @property
    def ijk_to_lps(self) -> np.ndarray:
        """The matrix (4 x 4) from (column, row, slice) indices to LPS mm."""
        return self.affine[:, _TO_IJK]

    @property
    def spacing_mm(self) -> np.ndarray:
        """The distances between slices, between rows and between columns, in mm."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume_cm3(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def corners_lps_mm(self) -> np.ndarray:
        """The centres of the eight corner voxels."""
        return self.to_lps(list(itertools.product(*((0, size - 1) for size in self.shape))))

    def to_lps(self, indices: ArrayLike) -> np.ndarray:
        """The points (x, y, z) in LPS mm of array indices [slice, row, column]. Takes one, or an array [..., 3]."""
        return _apply(self.affine, indices)

    def to_index(self, points_lps_mm: ArrayLike) -> np.ndarray:
        """The fractional array indices [slice, row, column] of points in LPS mm. Takes one, or an array [..., 3]."""
        return _apply(np.linalg.inv(self.affine), points_lps_mm)

    def contains(self, point_lps_mm: ArrayLike) -> bool:
        """Whether the point, or all the points [..., 3], lie in a voxel of this grid."""
        index = self.to_index(point_lps_mm)
        return bool(np.all((index >= -0.5) & (index < np.array(self.shape) - 0.5)))

    def holds(self, other: Grid) -> bool:
        """Whether the centres of all the other grid's voxels lie in this grid."""
        return all(map(self.contains, other.corners_lps_mm))

    def shares_voxels(self, other: Grid) -> bool:
        """Whether `other` is on this lattice, in the same axis order, but for the rounding of other programs' files."""
        probes = np.array([(0, 0, 0), *np.diag(other.shape)])
        offsets = self.to_index(other.to_lps(probes)) - probes
        return bool(np.abs(offsets - np.rint(offsets[0])).max() < _ROUNDING_VOXELS)

    def crop(self, box: Box) -> Grid:
        """Part of the same lattice. The box may have steps and reach outside: a negative start lies before voxel 0."""
        ranges = [range(part.start, part.stop, part.step or 1) for part in box]
        change = np.diag([*(float(part.step) for part in ranges), 1.0])
        change[:3, 3] = [part.start for part in ranges]
        return Grid(tuple(map(len, ranges)), self.affine @ change)

    def box_around(self, *others: Grid) -> Box:
        """The box of this lattice that holds the other grids' voxels. It may reach outside this grid."""
        outlines = [itertools.product(*((-0.5, size - 0.5) for size in other.shape)) for other in others]
        points = np.concatenate([other.to_lps(list(outline)) for other, outline in zip(others, outlines, strict=True)])
        indices = self.to_index(points)
        starts = np.floor(indices.min(0) + 0.5 + _LATTICE_TOLERANCE_VOXELS)
        stops = np.maximum(np.ceil(indices.max(0) + 0.5 - _LATTICE_TOLERANCE_VOXELS), starts + 1)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))

    def clip(self, box: Box, margin_voxels: int = 0) -> Box:
        """The part of the widened box that lies inside this grid."""
        return tuple(
            slice(min(max(part.start - margin_voxels, 0), size), min(max(part.stop + margin_voxels, 0), size))
            for part, size in zip(box, self.shape, strict=True)
        )

    def box_of(self, other: Grid) -> Box | None:
        """Where `other` lies, if its voxels are voxels of this lattice in the same axis order."""
        box = self.box_around(other)
        part = self.crop(box)
        if part.shape != other.shape or not np.allclose(part.affine[:3, :3], other.affine[:3, :3], atol=1e-3):
            return None
        drift = self.to_index(other.corners_lps_mm) - self.to_index(part.corners_lps_mm)
        return box if np.abs(drift).max() < _LATTICE_TOLERANCE_VOXELS else None

    def matches(self, other: Grid) -> bool:
        """Whether both grids have the same voxels in the same axis order."""
        return self.box_of(other) == tuple(slice(0, size) for size in self.shape)


def _apply(affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    return np.asarray(points, float) @ affine[:3, :3].T + affine[:3, 3]
