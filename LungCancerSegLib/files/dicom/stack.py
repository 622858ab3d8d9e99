"""Placing a series' slices on one regular grid, by their positions."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.pixels import read_hounsfield
from LungCancerSegLib.files.dicom.series import CtSeries, grouped, heights_mm
from LungCancerSegLib.files.dicom.slices import Slice
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import check_size
from LungCancerSegLib.imaging.volume import Volume

_ROUNDING_MM = 0.11
_MAX_THREADS = 8


@dataclass(frozen=True)
class Stack:
    """`places` has each slice's index on the grid: 0, 1, 2 and so on unless slices are missing or unevenly spaced."""

    slices: tuple[Slice, ...]
    grid: Grid
    places: np.ndarray
    warnings: tuple[str, ...]

    @property
    def is_regular(self) -> bool:
        return np.array_equal(self.places, np.arange(self.grid.shape[0]))


def stack_of(series: CtSeries) -> Stack:
    """From the headers alone. Gantry tilt gives a sheared grid."""
    if series.fault:
        raise InputError(series.fault)
    if len(series.slices) < 2:
        raise InputError("The scan is a single slice, and a volume is needed. Give the folder of the whole CT series.")
    heights = heights_mm(series.slices)
    heights -= heights[0]
    count = _slice_count(heights)
    check_size((count, *series.slices[0].plane.shape))
    step_mm = heights[-1] / (count - 1)
    places = heights / step_mm
    on_grid = np.abs(places - np.rint(places)) * step_mm < min(_ROUNDING_MM, step_mm / 4)
    places[on_grid] = np.rint(places[on_grid])
    grid = series.slices[0].plane.grid(count, _stacking_direction(series.slices, heights) * step_mm)
    return Stack(series.slices, grid, places, _spacing_warnings(places, grid, step_mm))


def read_stack(stack: Stack) -> Volume:
    """int16 HU. Where the grid has no slice of its own, the two neighbours are interpolated linearly."""
    acquired = np.empty((len(stack.slices), *stack.grid.shape[1:]), np.int16)

    def read_file(indices: list[int]) -> None:
        indices.sort(key=lambda index: stack.slices[index].frame)
        for index, plane in zip(indices, read_hounsfield([stack.slices[index] for index in indices]), strict=True):
            acquired[index] = plane

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        list(pool.map(read_file, grouped(range(len(acquired)), lambda index: stack.slices[index].file.path)))
    return Volume(acquired if stack.is_regular else _interpolated(acquired, stack), stack.grid)


def _slice_count(heights: np.ndarray) -> int:
    """As many as the finest common spacing needs."""
    gaps = np.diff(heights)
    finest = np.quantile(gaps[gaps > np.median(gaps) / 10], 0.1, method="nearest")
    step_mm = gaps[np.abs(gaps - finest) < min(_ROUNDING_MM, finest / 4)].mean()
    return round(heights[-1] / step_mm) + 1


def _stacking_direction(slices: tuple[Slice, ...], heights: np.ndarray) -> np.ndarray:
    """The shift of a slice's origin for each millimetre along the normal."""
    shifts = np.array([item.plane.origin for item in slices]) - slices[0].plane.origin
    normal, tilted = slices[0].plane.normal, shifts[-1] / heights[-1]
    pixel_mm = np.linalg.norm(slices[0].plane.steps, axis=1).min()
    for direction, tolerance_mm in ((normal, _ROUNDING_MM), (tilted, pixel_mm / 2)):
        if np.abs(shifts - np.outer(heights, direction)).max() < tolerance_mm:
            return direction
    raise InputError(
        "The slices do not line up: the field of view moves within the series. Export one reconstruction of the chest."
    )


def _spacing_warnings(places: np.ndarray, grid: Grid, step_mm: float) -> tuple[str, ...]:
    gaps = np.diff(places)
    if np.all(gaps == 1):
        return ()
    widest = int(gaps.argmax())
    start, stop = grid.to_lps([(place, 0, 0) for place in places[widest : widest + 2]])[:, 2]
    where = f"The widest gap is {gaps[widest] * step_mm:.3g} mm, from z = {start:.1f} to {stop:.1f} mm"
    if np.all(places == np.rint(places)):
        cause = f"{grid.shape[0] - len(places)} slice(s) are missing or the spacing is uneven; they were interpolated"
    else:
        cause = f"The slice spacing is uneven; the scan was interpolated to {step_mm:.3g} mm"
    return (f"{cause}. {where}: check any contour there.",)


def _interpolated(acquired: np.ndarray, stack: Stack) -> np.ndarray:
    result = np.empty(stack.grid.shape, np.int16)
    sources = np.interp(np.arange(len(result)), stack.places, np.arange(len(acquired)))
    for plane, source in zip(result, sources.tolist(), strict=True):
        below, weight = int(source), np.float32(source % 1)
        plane[:] = np.rint(acquired[below] * (1 - weight) + acquired[below + 1] * weight) if weight else acquired[below]
    return result
