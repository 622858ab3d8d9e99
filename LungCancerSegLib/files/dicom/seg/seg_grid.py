"""Finding the grid on which the frames of a DICOM segmentation lie."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import numbers
from LungCancerSegLib.files.dicom.images.series import SAME_POSITION_MM
from LungCancerSegLib.files.dicom.images.slices import Plane
from LungCancerSegLib.files.dicom.images.stack import Stack
from LungCancerSegLib.files.dicom.planes import TargetSlices
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import check_size

_ON_VOXEL = 0.1
_ON_SLICE = 0.25
_SAME_SPACING = 1.1


def grid_of_frames(
    planes: Sequence[Plane], frame: Dataset, target: TargetSlices | None, warn: Callable[[Caution], None]
) -> tuple[Grid, Stack | None]:
    """The CT's grid and stack if the frames lie on its slices, else a grid of their own."""
    if not all(planes[0].stacks_with(plane) for plane in planes):
        raise InputError("The SEG's frames differ in orientation or pixel size. Export it again on the CT's slices.")
    origins = np.array([plane.origin for plane in planes])
    step_mm, is_guess = _step_mm(np.diff(np.sort(origins @ planes[0].normal)), frame)
    if target and target.stack and _lie_on(planes[0], origins, target.stack):
        widest_mm = np.median(np.diff(target.stack.places)) * target.stack.grid.spacing_mm[0] * _SAME_SPACING
        if target.is_own or step_mm < widest_mm:
            return target.stack.grid, target.stack
    if step_mm == 0:
        raise InputError("The SEG has one slice and does not say how thick it is. Give the CT that it was drawn on.")
    if is_guess:
        text = f"The SEG does not clearly state its slice spacing; each frame was taken to be {step_mm:.3g} mm thick."
        warn(Caution("guessed_spacing", text))
    return _own_grid(planes[0], origins, step_mm), None


def _lie_on(plane: Plane, origins: np.ndarray, stack: Stack) -> bool:
    """Whether the frames, which may be cropped, lie on the CT's slices and pixels."""
    indices = stack.grid.to_index(origins)
    known = np.r_[stack.places, np.arange(stack.grid.shape[0])]
    offsets = np.c_[np.abs(indices[:, :1] - known).min(axis=1), indices[:, 1:] - np.rint(indices[:, 1:])]
    ct_plane = stack.slices[0].plane
    return replace(plane, shape=ct_plane.shape).stacks_with(ct_plane) and np.abs(offsets).max() < _ON_VOXEL


def _own_grid(plane: Plane, origins: np.ndarray, step_mm: float) -> Grid:
    heights = origins @ plane.normal
    span_mm, lowest = np.ptp(heights), origins[heights.argmin()]
    count = round(span_mm / step_mm) + 1
    check_size((count, *plane.shape))
    straight = plane.normal * (span_mm / (count - 1) if count > 1 else step_mm)
    tilted = (origins[heights.argmax()] - lowest) / (count - 1) if count > 1 else straight
    straight_grid, tilted_grid = (replace(plane, origin=lowest).grid(count, step) for step in (straight, tilted))
    # Frames either start in line, along the couch, or are each cropped by whole pixels.
    for grid, may_shift in ((straight_grid, False), (tilted_grid, False), (straight_grid, True)):
        indices = grid.to_index(origins)
        nearest = np.rint(indices)
        if not may_shift:
            nearest[:, 1:] = 0
        if (np.abs(indices - nearest) < (_ON_SLICE, _ON_VOXEL, _ON_VOXEL)).all():
            return grid
    raise InputError(
        "The SEG's frames are unevenly spaced or do not line up, so they cannot be placed alone. "
        "Give the DICOM series that it was drawn on."
    )


def _step_mm(gaps_mm: np.ndarray, frame: Dataset) -> tuple[float, bool]:
    """The slice spacing, and whether it is a guess. Empty frames may be left out, so a wide gap need not be it."""
    gaps_mm = gaps_mm[gaps_mm > SAME_POSITION_MM]
    smallest = gaps_mm.min(initial=np.inf)
    spacing, thickness = (abs(sum(numbers(frame, keyword))) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    frames_touch = smallest < thickness * _SAME_SPACING
    if 0 < spacing < smallest * _SAME_SPACING:
        is_contradicted = frames_touch and len(gaps_mm) > 1 and smallest > spacing * _SAME_SPACING**2
        return (smallest, True) if is_contradicted else (spacing, False)
    if np.isinf(smallest):
        return thickness, False
    if frames_touch:
        return smallest, False
    return (thickness if 0 < 2 * thickness < smallest else smallest), True
