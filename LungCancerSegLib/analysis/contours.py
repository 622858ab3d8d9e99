"""Masks' connected components and overlaps, and redrawing a contour from its stored probabilities."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.resample import mask_on, resample, union
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

LOOSEST_PERCENT = 2
TIGHTEST_PERCENT = 98

_ROUNDING_PERCENT = 1e-4


_TOUCHING = np.ones((3, 3, 3), bool)


def components(mask: Volume) -> Iterator[Volume]:
    """The cropped 3-D connected components. Voxels that touch at a face, an edge or a corner are connected."""
    occupied = nonzero_box(mask.array)
    if occupied is not None:
        mask = mask.crop(occupied)
        labels, _ = ndimage.label(mask.array, _TOUCHING)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            yield Volume(labels[box] == label, mask.grid.crop(box))


def kept_percent(probability: Volume, mask: Volume) -> Volume:
    """The probabilities to store, out to the loosest contour. Whole percent, rounded up to keep thresholds exact."""
    percent = probability.with_array(np.ceil(probability.array.clip(0, 1) * 100 - _ROUNDING_PERCENT).astype(np.uint8))
    reach = contour_at(percent, mask, LOOSEST_PERCENT)
    return reach.with_array(resample(percent, reach.grid, "nearest").array * reach.array)


def contour_at(percent: Volume, seed: Volume, threshold_percent: int, speck_cm3: float = 0) -> Volume:
    """What lies above the threshold and is connected to the seed, without the specks that break off it."""
    above = components(percent.with_array(percent.array > threshold_percent))
    parts = sorted((part for part in above if overlaps(part, seed)), key=volume_cm3, reverse=True)
    return union(parts[:1] + [part for part in parts[1:] if volume_cm3(part) >= speck_cm3], percent.grid)


def overlaps(mask: Volume, other: Volume) -> bool:
    return bool((mask.array & resample(other, mask.grid, "nearest").array).any())


def same_voxels(mask: Volume, other: Volume) -> bool:
    """Whether two masks cover the same voxels in the patient, whatever their cropping and axis order."""
    mask = mask.trimmed()
    other = mask_on(other, mask.grid)
    return np.array_equal(mask.array, other.array) and (not mask.array.any() or mask.grid.matches(other.grid))
