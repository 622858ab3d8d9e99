"""One candidate and its surroundings on a small grid zoomed to it, so that checking it costs the same at any size."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

if TYPE_CHECKING:
    from LungCancerSegLib.pipeline.inference import Inference

_VOXELS_ACROSS = 32
_FINEST_MM = 1.0
_SHELL_MM = (1.5, 6.0)


class Neighbourhood:
    """A mask and its surroundings on one small `grid`. `shell` is a layer around it, clear of partial volume."""

    def __init__(self, mask: Volume, hu_on: Callable[[Grid], Volume]) -> None:
        self._hu_on = hu_on
        self.volume_cm3 = volume_cm3(mask)
        region = Region.of(mask.grid).widened(2 * _SHELL_MM[1])
        step_mm = max(_FINEST_MM, float(Region.of(mask.grid).size_mm.max()) / _VOXELS_ACROSS)
        shape = np.ceil(region.size_mm[::-1] / step_mm)
        self.grid = Grid.axial(shape, [step_mm] * 3, region.centre_mm - (shape[::-1] - 1) * step_mm / 2)
        self.inside = resample(mask, self.grid, "nearest").array
        # A sliver can slip between the voxels of the coarser grid.
        self.inside[*np.rint(self.grid.to_index(inner_point_lps_mm(mask))).astype(int)] = True

    @cached_property
    def hu(self) -> np.ndarray:
        return self._hu_on(self.grid).array

    @cached_property
    def shell(self) -> np.ndarray:
        step_mm = self.grid.spacing_mm[0]
        distance_mm = ndimage.distance_transform_edt(~self.inside, step_mm)
        nearest_mm = max(_SHELL_MM[0], step_mm)
        return np.asarray(
            (distance_mm > nearest_mm) & (distance_mm <= nearest_mm + max(_SHELL_MM[1] - _SHELL_MM[0], step_mm))
        )


class CloseUp(Neighbourhood):
    """A candidate's surroundings as the networks saw them, with the probabilities that they gave."""

    def __init__(self, inference: Inference, mask: Volume) -> None:
        super().__init__(mask, lambda grid: inference.hu_on(grid, "linear"))
        self.probability_map = cache(partial(inference.probability_map, grid=self.grid))

    def agreement(self, member_names: list[str]) -> float:
        """The soft Dice of the two networks that differ most about this candidate; 1 if there is only one."""
        near = ndimage.maximum_filter(self.inside, 5)
        maps = [self.probability_map(name)[near] for name in member_names]
        return min(
            float((2 * (one * other).sum() + 1e-3) / ((one**2).sum() + (other**2).sum() + 1e-3))
            for one in maps
            for other in maps
        )
