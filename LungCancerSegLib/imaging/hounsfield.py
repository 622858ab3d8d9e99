"""Making sure that a volume is a CT in Hounsfield units, since anything else gives a silently empty result."""

import math
from collections.abc import Sequence

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

AIR_HU = -1024
MAX_VOXELS = 2**30
MAX_EXTENT_MM = 3000
MIN_EXTENT_MM = 10

DENSEST_HU = np.iinfo(np.int16).max
_SAMPLES_PER_AXIS = 64


def check_size(shape: Sequence[int]) -> None:
    """Needs only a file's header."""
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"The scan has {' x '.join(map(str, shape[::-1]))} voxels, over the limit of {MAX_VOXELS:,} "
            "(512 x 512 x 4096). Crop it to the chest."
        )


def as_hounsfield(volume: Volume) -> Volume:
    """The CT as int16 HU with padding values raised to air; the same array if it is that already."""
    _check_geometry(volume.grid)
    lowest, highest = float(volume.array.min()), float(volume.array.max())
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise InputError("The scan holds NaN or infinite values. Export the original CT again.")
    _check_values(volume.array, lowest, highest)
    if volume.array.dtype == np.int16 and lowest >= AIR_HU:
        return volume
    result = np.empty(volume.array.shape, np.int16)
    for source, target in zip(volume.array, result, strict=True):
        target[:] = np.clip(np.rint(source) if source.dtype.kind == "f" else source, AIR_HU, DENSEST_HU)
    return volume.with_array(result)


def _check_geometry(grid: Grid) -> None:
    check_size(grid.shape)
    if min(grid.shape) < 2:
        raise InputError("The scan is a single slice, and a volume is needed. Give the whole CT series.")
    extent_mm = grid.spacing_mm * grid.shape
    if not (np.isfinite(grid.affine).all() and grid.voxel_volume_cm3 > 0):
        raise InputError("The scan's position or voxel size is missing or zero. Export the original CT again.")
    if extent_mm.max() > MAX_EXTENT_MM or np.median(extent_mm) < MIN_EXTENT_MM:
        raise InputError(
            f"The scan measures {' x '.join(f'{mm:.4g}' for mm in extent_mm[::-1])} mm, which no patient does. "
            "Correct its voxel size to millimetres."
        )


def _check_values(array: np.ndarray, lowest: float, highest: float) -> None:
    """Judged by where air and soft tissue lie, since padding and metal make the extremes meaningless."""
    sample = array[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in array.shape)]
    sample = sample[sample >= AIR_HU - 100].astype(np.float32)
    span = f"The scan's values run from {lowest:.4g} to {highest:.4g}"
    remedy = "Give the original CT in Hounsfield units."
    if highest - lowest <= 255:
        raise InputError(f"{span}: it is normalised, 8-bit, blank or a mask. {remedy}")
    air, tissue, dense = (
        np.count_nonzero((sample >= low) & (sample < high)) / max(sample.size, 1)
        for low, high in ((-np.inf, -400), (-200, 200), (800, 1250))
    )
    if lowest > -200 and dense > 0.05:
        raise InputError(f"{span}, with tissue near 1000: it is offset by 1024, or is not a CT. {remedy}")
    if (lowest > -400 and np.median(sample) - lowest < 1) or lowest >= -100:
        raise InputError(f"{span}, with no air near -1000: it is windowed, offset or not a CT (MR, PET). {remedy}")
    if dense > max(tissue, 0.05):
        raise InputError(f"{span}, with tissue near 1000: it is offset by 1024. {remedy}")
    if (air < 1 and tissue < 0.001 and highest < 1000) or (air == 1 and highest < -200):
        raise InputError(f"{span}, with no soft tissue near 0: it is offset or holds no patient. {remedy}")
