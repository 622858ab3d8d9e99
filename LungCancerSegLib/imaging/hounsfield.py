"""Making sure that a volume is a CT in Hounsfield units, since anything else gives a silently empty result."""

import math
from collections.abc import Sequence

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

AIR_HU = -1024
DENSEST_HU = 2**15 - 1
MAX_VOXELS = 2**30
MAX_EXTENT_MM = 3000
MIN_EXTENT_MM = 5

# Width and level in HU, for the slice views and for pictures. The networks and the registration have their own.
LUNG_WINDOW = (1600.0, -600.0)
MEDIASTINAL_WINDOW = (400.0, 20.0)

_LARGEST_CROP_MM = 150
_FINEST_VOXEL_MM = 0.16
_FINE_VOXEL_MM = 0.45
_ROOM_AIR_HU = -950
_SAMPLES_PER_AXIS = 48

_BELOW_AIR = (-math.inf, -1300)
_AIR_OR_LUNG = (-math.inf, -600)
_ABOVE_AIR = (-900, math.inf)
_LUNG_OR_FAT = (-900, -30)
_SOFT_TISSUE = (-250, 200)
_TISSUE_PLUS_1024 = (880, 1150)
_ABOVE_BONE = (3100, math.inf)


def check_size(shape: Sequence[int]) -> None:
    """Refuses a scan with too many voxels. The shape can come from a file's header."""
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"The scan has {' x '.join(map(str, shape[::-1]))} voxels, over the limit of {MAX_VOXELS:,} "
            "(512 x 512 x 4096). Crop it to the chest."
        )


def as_hounsfield(volume: Volume, *, any_values: bool = False) -> Volume:
    """The CT as int16 HU with padding values raised to air; the same array if it is that already."""
    _check_geometry(volume.grid)
    lowest, highest = float(volume.array.min()), float(volume.array.max())
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise InputError("The scan holds NaN or infinite values. Export the original CT again.")
    if not any_values and (reason := _why_not_hounsfield(_Histogram(volume, lowest, highest))):
        raise InputError(
            f"The scan's values ({lowest:.5g} to {highest:.5g}) are not Hounsfield units: {reason}. "
            "Give the original CT, in HU."
        )
    if _is_in_centimetres(volume):
        raise InputError(
            f"The scan measures only {_extent_text(volume.grid)} mm, so its voxel size seems to be in centimetres. "
            "Correct it to millimetres."
        )
    if volume.array.dtype == np.int16 and lowest >= AIR_HU:
        return volume
    result = np.empty(volume.array.shape, np.int16)
    for source, target in zip(volume.array, result, strict=True):
        target[:] = np.rint(source.astype(np.float32).clip(AIR_HU, DENSEST_HU))
    return volume.with_array(result)


def _check_geometry(grid: Grid) -> None:
    check_size(grid.shape)
    if min(grid.shape) < 2:
        raise InputError("The scan is a single slice, and a volume is needed. Give the whole CT series.")
    if not (np.isfinite(grid.affine).all() and grid.voxel_volume_cm3 > 0):
        raise InputError("The scan's position or voxel size is missing or zero. Export the original CT again.")
    extent_mm = grid.spacing_mm * grid.shape
    if extent_mm.max() > MAX_EXTENT_MM or np.median(extent_mm) < MIN_EXTENT_MM:
        raise InputError(
            f"The scan measures {_extent_text(grid)} mm, which no patient does. Correct its voxel size to millimetres."
        )


def _extent_text(grid: Grid) -> str:
    return " x ".join(f"{mm:.4g}" for mm in (grid.spacing_mm * grid.shape)[::-1])


def _is_in_centimetres(volume: Volume) -> bool:
    """Whether the scan is as small as a crop, but with voxels too fine for a scanner or for its chest."""
    spacing_mm = np.median(volume.grid.spacing_mm)
    if np.median(volume.grid.spacing_mm * volume.grid.shape) > _LARGEST_CROP_MM or spacing_mm > _FINE_VOXEL_MM:
        return False
    slices = volume.canonical().array
    return bool(spacing_mm < _FINEST_VOXEL_MM) or any(map(_shows_chest, slices[:: max(len(slices) // 8, 1)]))


def _shows_chest(hu: np.ndarray) -> bool:
    """Whether a slice shows a large body with air round it and lungs in it."""
    from scipy import ndimage

    solid = hu > _AIR_OR_LUNG[1]
    body = ndimage.binary_fill_holes(solid)
    border = np.concatenate([hu[0], hu[-1], hu[:, 0], hu[:, -1]])
    return bool(np.median(border) < _ROOM_AIR_HU and body.mean() > 0.15 and (body & ~solid).sum() > 0.1 * body.sum())


class _Histogram:
    """A sample of the voxels, as a histogram. A crop is small enough to hold only tissue or only lung."""

    def __init__(self, volume: Volume, lowest: float, highest: float) -> None:
        shape = volume.grid.shape
        picks = [np.linspace(0, size - 1, min(size, _SAMPLES_PER_AXIS)).round().astype(int) for size in shape]
        levels, counts = np.unique(volume.array[np.ix_(*picks)], return_counts=True)
        self.levels, self.shares = levels.astype(float), counts / counts.sum()
        self.lowest, self.highest = lowest, highest
        self.is_crop = bool(np.median(volume.grid.spacing_mm * shape) <= _LARGEST_CROP_MM)

    def share(self, span: tuple[float, float]) -> float:
        return float(self.shares[(self.levels >= span[0]) & (self.levels < span[1])].sum())

    @property
    def padding(self) -> float:
        """The share taken by the few values below air with which scanners fill the corners."""
        return float(self.shares[(self.levels < _BELOW_AIR[1]) & (self.shares > 0.05)].sum())


def _why_not_hounsfield(values: _Histogram) -> str:
    """Why the values are not HU, or "". Most voxels decide, since padding and metal spoil the extremes."""
    if values.lowest == values.highest:
        return "it is blank"
    if values.share(_ABOVE_BONE) > 0.1:
        return "much of it is denser than bone, as in PET or a scaled image"
    if values.share(_TISSUE_PLUS_1024) > max(values.share(_LUNG_OR_FAT), 0.02):
        return "tissue lies near 1000, so it is offset by 1024 or is not a CT"
    if values.share(_BELOW_AIR) - values.padding > 0.15:
        return "much of it lies far below air, so it is offset or scaled"
    if values.share(_AIR_OR_LUNG) < 0.001:
        return "" if _is_tissue_crop(values) else _why_no_air(values)
    return "there is no soft tissue near 0, so it is offset or holds no patient" if _lacks_tissue(values) else ""


def _is_tissue_crop(values: _Histogram) -> bool:
    piled_at_floor = values.share((values.lowest, values.lowest + 0.5)) > 0.02
    return (
        values.is_crop and values.lowest < _LUNG_OR_FAT[1] and values.share(_SOFT_TISSUE) > 0.8 and not piled_at_floor
    )


def _why_no_air(values: _Histogram) -> str:
    if values.highest - values.lowest < 30:
        return "it is normalised, a mask or PET"
    if values.lowest >= 0 and values.highest <= 255:
        return "it is 8-bit"
    return "there is no air near -1000, so it is windowed, offset by 1024, MR or PET"


def _lacks_tissue(values: _Histogram) -> bool:
    """Whether all but the bones look like air, as when 1024 was taken off twice."""
    solid = values.share(_ABOVE_AIR)
    only_bones = solid < 0.1 and values.share(_SOFT_TISSUE) < solid / 5
    return not values.is_crop and (values.highest < _SOFT_TISSUE[0] or only_bones)
