"""A contour's uptake on a PET, and the part of it that takes up little.

`suv` is a PET in the contour's coordinates, on its own voxels. NaN stands for a place that was not scanned.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.boxes import holds, widened
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.imaging.volume import Volume

DEFAULT_LIMIT_PERCENT = 40
LIMIT_RANGE_PERCENT = (5, 95)
MARGIN_VOXELS = 5
"""How much of the PET around a mask is needed to limit it."""

_MOST_SAMPLES = 50_000


@dataclass(frozen=True)
class Uptake:
    """The SUV of the part of a contour that the PET covers, or None if it covers none.

    `is_tiny` marks a contour that holds no PET voxel's centre, and so has the values of the voxels that it lies in.
    """

    suv_max: float | None
    suv_mean: float | None
    covered_share: float
    is_tiny: bool = False

    def warnings(self, name: str) -> list[Caution]:
        if self.suv_max is None:
            return [Caution("outside_pet", "'{subject}' lies outside the PET, so it has no SUV.", name)]
        warnings = []
        if self.covered_share < 1:
            outside = f"{max(1, round(100 * (1 - self.covered_share)))} % of '{{subject}}' lies outside the PET"
            warnings.append(Caution("partly_outside_pet", f"{outside}. Its SUV is that of the rest.", name))
        if self.is_tiny:
            text = "'{subject}' is thinner than the PET's voxels, so its SUV is mostly that of its surroundings."
            warnings.append(Caution("below_pet_voxel", text, name))
        return warnings


def uptake_of(mask: Volume, suv: Volume) -> Uptake | None:
    """The SUV of the PET's voxels whose centres lie in the mask, without interpolation. None for an empty mask."""
    if not mask.array.any():
        return None
    occupied = np.flatnonzero(mask.array)
    if len(occupied) > _MOST_SAMPLES:
        occupied = occupied[np.random.default_rng(0).integers(len(occupied), size=_MOST_SAMPLES)]
    beneath = _values_at(suv, mask.grid.to_lps(np.transpose(np.unravel_index(occupied, mask.grid.shape))), np.nan)
    is_covered = np.isfinite(beneath)
    own = _own_values(mask, suv)
    values = own if own.size else beneath[is_covered]
    if not values.size:
        return Uptake(None, None, 0.0)
    return Uptake(float(values.max()), float(values.mean(dtype=float)), float(is_covered.mean()), not own.size)


def cold_part(mask: Volume, suv: Volume, percent: float, margin_mm: float = 0) -> tuple[Volume, float]:
    """What of the mask lies below that share of its SUVmax, and the SUVmax.

    A spline carries the PET over to the mask's voxels, so that the border has no steps. A cold core that hot tumour
    encloses is not counted, since necrosis belongs to the tumour. Nor is anything outside the PET.
    With a margin, the result also takes in what is as cold and lies that near, outside the mask.
    """
    lowest, highest = LIMIT_RANGE_PERCENT
    if not lowest <= percent <= highest:
        raise InputError(f"The limit is {percent:g} % of SUVmax. Give one from {lowest} to {highest}.")
    uptake = uptake_of(mask, suv)
    if uptake is None or uptake.suv_max is None or uptake.suv_max <= 0:
        raise InputError("The PET shows no uptake in this contour. Check that it covers the lesion.")
    margin_voxels = margin_mm / mask.grid.spacing_mm
    mask = resample(mask, mask.grid.crop(widened(mask.grid.box_around(mask.grid), margin_voxels)), "nearest")
    near = suv.crop(suv.grid.clip(suv.grid.box_around(mask.grid), MARGIN_VOXELS))
    smooth = resample(near.with_array(np.nan_to_num(near.array, nan=uptake.suv_max)), mask.grid, "cubic", None).array
    is_covered = np.isfinite(resample(near, mask.grid, "nearest", np.nan).array)
    is_cold = (smooth < uptake.suv_max * percent / 100) & is_covered
    parts = sorted(components(mask.with_array(mask.array & ~is_cold)), key=volume_cm3, reverse=True)
    if not parts:
        raise InputError(f"Nothing would be left at {percent:g} % of SUVmax. Choose a lower limit.")
    parts = parts[:1] + [part for part in parts[1:] if volume_cm3(part) >= suv.grid.voxel_volume_cm3]
    kept = ndimage.binary_fill_holes(resample(union(parts, mask.grid), mask.grid, "nearest").array)
    removed = mask.array & ~kept
    beyond = (blurred(removed, margin_voxels + 1) > 0) & is_cold & ~mask.array
    return mask.with_array(removed | beyond).trimmed(), uptake.suv_max


def _own_values(mask: Volume, suv: Volume) -> np.ndarray:
    near = suv.crop(suv.grid.clip(suv.grid.box_around(mask.grid)))
    in_plane = np.indices((1, *near.grid.shape[1:])).reshape(3, -1).T
    planes = [
        plane.ravel()[_values_at(mask, near.grid.to_lps(in_plane + np.array((number, 0, 0))), False)]
        for number, plane in enumerate(near.array)
    ]
    values = np.concatenate([np.empty(0, np.float32), *planes])
    return values[np.isfinite(values)]


def _values_at(volume: Volume, points_lps_mm: np.ndarray, outside: float) -> np.ndarray:
    """The values of the voxels that hold the points. `resample` would make Slicer's window wait for SimpleITK."""
    box = tuple(slice(0, size) for size in volume.grid.shape)
    # Rounded first, so that a point on the face between two voxels goes the same way however the volume is cropped.
    voxels = np.floor(volume.grid.to_index(points_lps_mm).round(6) + 0.5).astype(int)
    inside = holds(box, voxels)
    values = np.full(len(voxels), outside, np.result_type(volume.array.dtype, outside))
    values[inside] = volume.array[*voxels[inside].T]
    return values
