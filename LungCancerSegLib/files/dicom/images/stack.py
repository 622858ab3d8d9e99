"""Placing a series' slices on one regular grid, and reading them as we do or as other programs would."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.images.pixels import Rescale, read_slices
from LungCancerSegLib.files.dicom.images.series import SAME_POSITION_MM, ImageSeries
from LungCancerSegLib.files.dicom.images.slices import Plane, Slice
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import AIR_HU, DENSEST_HU, check_size
from LungCancerSegLib.imaging.volume import Volume

_Rounding = Callable[[np.ndarray, Slice], np.ndarray]
_ROUNDING_MM = 0.11


@dataclass(frozen=True)
class Stack:
    """Slices on a grid. `places` has each one's index there: 0, 1, 2 and so on unless some are missing or uneven."""

    slices: tuple[Slice, ...]
    grid: Grid
    places: np.ndarray
    warnings: tuple[Caution, ...]

    @property
    def interpolated_slices(self) -> set[int]:
        """The slices of the grid that no image stands for."""
        return set(range(self.grid.shape[0])) - set(np.rint(self.places).astype(int).tolist())

    def volume_on_cm3(self, mask: Volume, slices: Collection[int]) -> float:
        """The volume of the part of a mask, a crop of the grid, that lies on those slices."""
        numbered = enumerate(mask.array, self.grid.box_around(mask.grid)[0].start)
        voxels = sum(np.count_nonzero(plane) for number, plane in numbered if number in slices)
        return float(voxels * self.grid.voxel_volume_cm3)


def stack_of(series: ImageSeries) -> Stack:
    """Places a series' slices by their headers alone. Gantry tilt gives a sheared grid."""
    if series.error:
        raise InputError(series.error)
    if len(series.slices) < 2:
        remedy = f"Give the folder of the whole {series.slices[0].file.scan_name} series."
        raise InputError(f"The scan is a single slice, and a volume is needed. {remedy}")
    grid, places = _placed([item.plane for item in series.slices])
    return Stack(series.slices, grid, places, _spacing_warnings(places, grid))


def restacked(volume: Volume, origins_lps_mm: np.ndarray) -> Volume:
    """What `read_stack` would give for slices that another program has stacked evenly, from their true origins."""
    shape, steps = (volume.grid.shape[1], volume.grid.shape[2]), volume.grid.affine[:3, 1:3].T
    planes = [Plane(shape, origin, steps) for origin in origins_lps_mm]
    heights = origins_lps_mm @ planes[0].normal
    order = np.argsort(heights, kind="stable")
    order = order[np.diff(heights[order], prepend=-np.inf) > SAME_POSITION_MM]
    return _interpolated(volume.array[order], *_placed([planes[index] for index in order]))


def read_stack(stack: Stack, rescale: Rescale | None = None) -> Volume:
    """Reads the slices as int16 HU. Where the grid has no slice of its own, its neighbours are interpolated."""
    return _interpolated(read_slices(stack.slices, rescale), stack.grid, stack.places)


def _placed(planes: Sequence[Plane]) -> tuple[Grid, np.ndarray]:
    """The grid, and each plane's slice index on it. The planes must be in order."""
    shifts = np.array([plane.origin for plane in planes]) - planes[0].origin
    heights = shifts @ planes[0].normal
    count = _slice_count(heights)
    check_size((count, *planes[0].shape))
    step_mm = heights[-1] / (count - 1)
    places = heights / step_mm
    on_grid = np.abs(places - np.rint(places)) * step_mm < min(_ROUNDING_MM, step_mm / 4)
    places[on_grid] = np.rint(places[on_grid])
    return planes[0].grid(count, _stacking_direction(planes[0], shifts) * step_mm), places


def _slice_count(heights: np.ndarray) -> int:
    """The number of slices that the finest common spacing needs."""
    gaps = np.diff(heights)
    finest = np.quantile(gaps[gaps > np.median(gaps) / 10], 0.1, method="nearest")
    step_mm = gaps[np.abs(gaps - finest) < min(_ROUNDING_MM, finest / 4)].mean()
    return round(heights[-1] / step_mm) + 1


def _stacking_direction(first: Plane, shifts: np.ndarray) -> np.ndarray:
    """The shift of a slice's origin for each millimetre along the normal."""
    heights = shifts @ first.normal
    normal, tilted = first.normal, shifts[-1] / heights[-1]
    pixel_mm = np.linalg.norm(first.steps, axis=1).min()
    for direction, tolerance_mm in ((normal, _ROUNDING_MM), (tilted, pixel_mm / 2)):
        if np.abs(shifts - np.outer(heights, direction)).max() < tolerance_mm:
            return direction
    raise InputError(
        "The slices do not line up: the field of view moves within the series. Export one reconstruction of the chest."
    )


def _spacing_warnings(places: np.ndarray, grid: Grid) -> tuple[Caution, ...]:
    gaps, step_mm = np.diff(places), grid.spacing_mm[0]
    if np.all(gaps == 1):
        return ()
    widest = int(gaps.argmax())
    middle = np.array(grid.shape[1:]) / 2
    start, stop = grid.to_lps([(place, *middle) for place in places[widest : widest + 2]])[:, 2]
    where = f"The widest gap is {gaps[widest] * step_mm:.3g} mm, from z = {start:.1f} to {stop:.1f} mm"
    if np.all(places == np.rint(places)):
        cause = f"{grid.shape[0] - len(places)} slice(s) are missing or the spacing is uneven; they were interpolated"
    else:
        cause = f"The slice spacing is uneven; the scan was interpolated to {step_mm:.3g} mm"
    return (Caution("missing_slices", f"{cause}. {where}: check any contour there."),)


def _interpolated(acquired: np.ndarray, grid: Grid, places: np.ndarray) -> Volume:
    if np.array_equal(places, np.arange(grid.shape[0])):
        return Volume(acquired, grid)
    result = np.empty(grid.shape, np.int16)
    sources = np.interp(np.arange(len(result)), places, np.arange(len(acquired)))
    for plane, source in zip(result, sources.tolist(), strict=True):
        below, weight = int(source), np.float32(source % 1)
        plane[:] = np.rint(acquired[below] * (1 - weight) + acquired[below + 1] * weight) if weight else acquired[below]
    return Volume(result, grid)


def readings_sha256(series: ImageSeries) -> tuple[str, ...]:
    """The series' hashes as we and as other programs read it. Empty, without reading a pixel, if all are alike.

    Converters and Slicer keep the padding that we read as air, and each rounds fractional Hounsfield units in its own
    way. Trying each way keeps the comparison exact, so that no two phases can pass for one.
    """
    has_fractions = not all(float(item.slope).is_integer() and item.intercept % 1 == 0 for item in series.slices)
    padding_hu = (value * item.slope + item.intercept for item in series.slices for value in item.file.padding or ())
    has_padding = any(hu > AIR_HU for hu in padding_hu)
    if not (has_fractions or has_padding):
        return ()
    stack = stack_of(series)
    others = [
        read_stack(stack, partial(_rescaled, way)).sha256() for way in (_ROUNDINGS if has_fractions else [_exact])
    ]
    return tuple(dict.fromkeys([read_stack(stack).sha256(), *others]))


def _exact(stored: np.ndarray, item: Slice) -> np.ndarray:
    return stored.astype(np.float64) * item.slope + item.intercept


def _as_nifti_scales(stored: np.ndarray, item: Slice) -> np.ndarray:
    """Rescales as a NIfTI header does, which has the slope and the intercept in single precision."""
    return stored.astype(np.float64) * float(np.float32(item.slope)) + float(np.float32(item.intercept))


_ROUNDINGS: list[_Rounding] = [
    _exact,
    _as_nifti_scales,
    lambda stored, item: np.trunc(_exact(stored, item)),
    lambda stored, item: np.floor(_exact(stored, item)),
    lambda stored, item: np.floor(_exact(stored, item) + 0.5),
]


def _rescaled(rounding: _Rounding, stored: np.ndarray, item: Slice) -> np.ndarray:
    return np.rint(rounding(stored, item).astype(np.float32).clip(AIR_HU, DENSEST_HU))
