"""A box in the patient, independent of any grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from LungCancerSegLib.imaging.grid import Grid

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Region:
    """A box whose sides run along the LPS axes. Every triple is (x, y, z) in mm."""

    low_mm: np.ndarray
    high_mm: np.ndarray

    @classmethod
    def of(cls, grid: Grid) -> Region:
        """The region around the grid's whole voxels."""
        half_voxel = np.abs(grid.affine[:3, :3]).sum(axis=1) / 2
        corners = grid.corners_lps_mm
        return cls(corners.min(axis=0) - half_voxel, corners.max(axis=0) + half_voxel)

    @classmethod
    def around(cls, centre_mm: ArrayLike, size_mm: ArrayLike) -> Region:
        centre, half = np.asarray(centre_mm, float), np.asarray(size_mm, float) / 2
        return cls(centre - half, centre + half)

    @property
    def size_mm(self) -> np.ndarray:
        return self.high_mm - self.low_mm

    @property
    def centre_mm(self) -> np.ndarray:
        return (self.low_mm + self.high_mm) / 2

    @property
    def volume_cm3(self) -> float:
        return float(self.size_mm.clip(min=0).prod()) / 1000

    def widened(self, margin_mm: float) -> Region:
        return Region(self.low_mm - margin_mm, self.high_mm + margin_mm)

    def at_least(self, size_mm: float) -> Region:
        return Region.around(self.centre_mm, np.maximum(self.size_mm, size_mm))

    def joined(self, other: Region) -> Region:
        return Region(np.minimum(self.low_mm, other.low_mm), np.maximum(self.high_mm, other.high_mm))

    def within(self, other: Region) -> Region:
        """The common part, whose volume is 0 if there is none."""
        return Region(np.maximum(self.low_mm, other.low_mm), np.minimum(self.high_mm, other.high_mm))

    def overlaps(self, other: Region) -> bool:
        return self.within(other).volume_cm3 > 0

    def on(self, grid: Grid) -> Grid:
        """The part of the grid that holds the region, cut off at the grid's border."""
        one_voxel = Grid.axial((1, 1, 1), self.size_mm[::-1], self.centre_mm)
        return grid.crop(grid.clip(grid.box_around(one_voxel)))


def merged(items: list[Item], belong: Callable[[Item, Item], bool], join: Callable[[Item, Item], Item]) -> list[Item]:
    """Joins pairs until no two belong together."""
    apart: list[Item] = []
    for item in items:
        while (index := next((i for i, other in enumerate(apart) if belong(item, other)), None)) is not None:
            item = join(item, apart.pop(index))
        apart.append(item)
    return apart
