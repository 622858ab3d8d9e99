"""Which of a contour's planes each slice of a grid shows. Heights are in slices of that grid."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.files.dicom.images.stack import Stack
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

_SLACK = 0.02


@dataclass(frozen=True)
class TargetSlices:
    """The CT that contours are read onto. `stack` has its slices, if it came from DICOM.

    `is_own` says that the contours name those very slices. `frame_uid` is what they call its frame of reference.
    """

    grid: Grid
    stack: Stack | None = None
    is_own: bool = False
    frame_uid: str = ""


def nearest_planes(heights: np.ndarray, slices: range, reach: np.ndarray | float) -> dict[int, int]:
    """For each slice, the index in `heights` of the nearest plane within reach. One halfway goes to the upper slice."""
    offsets = np.array(slices)[:, None] - heights - _SLACK / 2
    nearest = np.abs(offsets).argmin(axis=1)
    near = np.abs(offsets).min(axis=1) <= reach
    return {number: int(plane) for number, plane, taken in zip(slices, nearest, near, strict=True) if taken}


def passed_over(heights: np.ndarray, shown: dict[int, int], count: int) -> dict[int, int]:
    """For each plane inside the grid that no slice shows, because another is nearer, the slice that it lies in."""
    numbers, seen = np.floor(heights + 0.5).astype(int).tolist(), set(shown.values())
    return {plane: number for plane, number in enumerate(numbers) if plane not in seen and 0 <= number < count}


def reach_of(stack: Stack) -> np.ndarray:
    """How far each slice looks for a plane: half a slice, or for an interpolated one as far as the nearest real one."""
    distances = np.abs(np.arange(stack.grid.shape[0])[:, None] - stack.places).min(axis=1)
    return np.maximum(distances + _SLACK, 0.5)


def warn_if_filled_in(name: str, mask: Volume, stack: Stack, heights: Collection[float], warn: Warn) -> None:
    """Warns if part of the mask, a crop of the stack's grid, was copied onto slices that the CT lacks."""
    drawn = {round(height) for height in heights}
    if copied_cm3 := stack.volume_on_cm3(mask, stack.interpolated_slices - drawn):
        text = (
            f"'{{subject}}' has no contour where slices are missing; {copied_cm3:.2f} cm³ was copied from beside them."
        )
        warn(Caution("filled_in", text, name))
