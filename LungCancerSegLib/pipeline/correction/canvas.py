"""The part of the scan in which one correction happens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.imaging.boxes import joined, widened
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.constraints import FREE, INSIDE, OUTSIDE, Constraint

MARGIN_MM = 8.0
"""How far beyond the contour the probabilities reach."""


@dataclass(frozen=True, eq=False)
class Canvas:
    """The `contour` (boolean) and what prompts have `required` (int8) in a `box` of the scan's `grid`.

    Both are changed in place. The contour always meets the constraints, so a voxel is locked wherever it is not FREE.
    """

    grid: Grid
    box: Box
    contour: np.ndarray
    required: np.ndarray

    @classmethod
    def of(
        cls,
        grid: Grid,
        mask: Volume,
        reached: Sequence[Box],
        earlier: Callable[[Box], np.ndarray],
        avoid: Sequence[Volume],
    ) -> Canvas:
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
        return cls(grid, box, contour, required)

    def impose(self, constraint: Constraint) -> None:
        constraint.write(self.required, self.box)
        np.copyto(self.contour, self.required == INSIDE, where=self.required != FREE)

    def volume(self, array: np.ndarray) -> Volume:
        return Volume(array, self.grid.crop(self.box))
