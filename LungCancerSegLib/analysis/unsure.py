"""The stretches of a border where the probabilities fall off so slowly that it could as well lie elsewhere."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

_UNDECIDED_PERCENT = (10, 70)
_HALF_WIDTH_MM = 2.0
_SMALLEST_MM2 = 40.0
_MOST_STRETCHES = 5


def unsure_zone(percent: Volume) -> Volume:
    """Where the probabilities, in percent, stay undecided over about 5 mm in every direction."""
    low, high = _UNDECIDED_PERCENT
    window = 2 * np.rint(_HALF_WIDTH_MM / percent.grid.spacing_mm).astype(int) + 1
    middle = ndimage.minimum_filter((percent.array > low) & (percent.array < high), window, mode="constant")
    zone = percent.with_array(ndimage.maximum_filter(middle, window))
    return zone.trimmed()


def border_in(mask: Volume, zone: Volume) -> Volume:
    """The voxels of the mask's outlines on axial slices that lie in the zone."""
    axial = mask.canonical()
    inner = ndimage.minimum_filter(axial.array, (1, 3, 3), mode="constant")
    return axial.with_array(axial.array & ~inner & resample(zone, axial.grid, "nearest").array)


def stretches(border: Volume) -> list[Volume]:
    """The largest connected parts of a border from `border_in`, largest first. Tiny ones are left out."""
    smallest_cm3 = _SMALLEST_MM2 * border.grid.spacing_mm[1:].mean() / 1000
    parts = (part for part in components(border) if volume_cm3(part) >= smallest_cm3)
    return sorted(parts, key=volume_cm3, reverse=True)[:_MOST_STRETCHES]


def middle_lps_mm(stretch: Volume) -> np.ndarray:
    """A point of the stretch, on the axial slice that shows most of it."""
    voxels = np.argwhere(stretch.array)
    voxels = voxels[voxels[:, 0] == np.bincount(voxels[:, 0]).argmax()]
    return stretch.grid.to_lps(voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()])
