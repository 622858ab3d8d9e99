"""From the outlines of one ROI, in LPS mm, to a mask on the CT's grid."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.files.contours.contour_set import UnreadableContour
from LungCancerSegLib.files.contours.labelmaps import empty_mask, mask_within
from LungCancerSegLib.files.dicom.planes import TargetSlices, nearest_planes, passed_over, reach_of, warn_if_filled_in
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.polygons import fill
from LungCancerSegLib.imaging.volume import Volume

_FLAT_SLICES = 0.3
_SAME_PLANE_SLICES = (0.15, 0.45)
_THINNER_CT = 1.2
_THICKEST_SLICE_MM = 7.5
_NESTED_SHARE = 0.9


def rasterised(name: str, polygons: Sequence[np.ndarray], is_xor: bool, target: TargetSlices, warn: Warn) -> Volume:
    lattice = _lattice_along(polygons, target.grid)
    outlines = [lattice.to_index(polygon).round(3) for polygon in polygons]
    if max(np.ptp(outline[:, 0]) for outline in outlines) > 1:
        raise UnreadableContour("its outlines do not lie in parallel planes")
    heights, planes = _by_plane(outlines)
    stack = target.stack if lattice is target.grid else None
    between = 0.5 if stack and target.is_own else _reach_between(name, heights, lattice, warn)
    reach = np.maximum(reach_of(stack) if stack else 0.5, between)
    shown = nearest_planes(heights, range(lattice.shape[0]), reach)
    if not shown:
        return empty_mask(target.grid)
    unseen = passed_over(heights, shown, lattice.shape[0])
    numbers = [*shown, *unseen.values()]
    sides = (slice(math.floor(values.min()), math.ceil(values.max()) + 1) for values in np.concatenate(outlines).T[1:])
    box = lattice.clip((slice(min(numbers), max(numbers) + 1), *sides))
    mask = Volume(np.zeros(lattice.crop(box).shape, bool), lattice.crop(box))

    def areas(plane: int) -> list[np.ndarray]:
        local = [outline[:, 1:] - (box[1].start, box[2].start) for outline in planes[plane]]
        return [fill(group, mask.grid.shape[1:]) for group in ([local] if is_xor else [[one] for one in local])]

    crossing = False
    for number, plane in shown.items():
        mask.array[number - box[0].start], crosses = _combined(areas(plane))
        crossing |= crosses
    for plane, number in unseen.items():
        _add_separate_parts(mask.array[number - box[0].start], _combined(areas(plane))[0])
    if crossing:
        warn(Caution("crossing_outlines", "'{subject}' has outlines that cross on one slice; they were joined.", name))
    if unseen:
        text = "'{subject}' has several planes within one slice of the CT; where they overlap, the nearest was used."
        warn(Caution("finer_planes", text, name))
    if not mask.array.any():
        return empty_mask(target.grid)
    if stack:
        warn_if_filled_in(name, mask, stack, heights.tolist(), warn)
    return mask_within(mask, target.grid)


def _combined(areas: list[np.ndarray]) -> tuple[np.ndarray, bool]:
    """The areas of one plane as one, and whether any cross. One inside another is a hole, unless it is a copy."""
    if len(areas) == 1:
        return areas[0], False
    result, crossing = np.zeros_like(areas[0]), False
    distinct = {area.tobytes(): area for area in areas}.values()
    for area in sorted(distinct, key=np.count_nonzero, reverse=True):
        size, shared = np.count_nonzero(area), np.count_nonzero(area & result)
        if shared >= _NESTED_SHARE * size:
            result &= ~area
        else:
            result |= area
            crossing |= bool(shared > (1 - _NESTED_SHARE) * size)
    return result, crossing


def _add_separate_parts(pixels: np.ndarray, other: np.ndarray) -> None:
    from scipy import ndimage

    parts, _ = ndimage.label(other)
    pixels |= other & ~np.isin(parts, parts[pixels])


def _by_plane(outlines: Sequence[np.ndarray]) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """The planes' heights and outlines. Outlines share a plane if they are much nearer than planes usually are."""
    ordered = sorted(((outline[:, 0].mean(), outline) for outline in outlines), key=lambda pair: pair[0])
    gaps = np.diff([height for height, _ in ordered])
    gaps = gaps[gaps > _SAME_PLANE_SLICES[0]]
    usual = np.quantile(gaps, 0.75, method="higher") if len(gaps) > 1 else 1
    tolerance = np.clip(usual * _SAME_PLANE_SLICES[1], *_SAME_PLANE_SLICES)
    groups: list[list[tuple[float, np.ndarray]]] = []
    for height, outline in ordered:
        if not groups or height - groups[-1][0][0] > tolerance:
            groups.append([])
        groups[-1].append((height, outline))
    heights = [np.mean([height for height, _ in group]) for group in groups]
    return np.array(heights), [[outline for _, outline in group] for group in groups]


def _reach_between(name: str, heights: np.ndarray, lattice: Grid, warn: Warn) -> np.ndarray:
    """How far each slice looks for a plane, on a CT that may be thinner than the one that was drawn on."""
    gaps, slice_mm = np.diff(heights), lattice.spacing_mm[0]
    spacing = float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else 1.0
    reach = np.full(lattice.shape[0], max(spacing, 1) / 2 if spacing * slice_mm <= _THICKEST_SLICE_MM else 0.5)
    if spacing < _THINNER_CT:
        return reach
    for low, high in itertools.pairwise(heights):
        if (high - low) * slice_mm <= _THICKEST_SLICE_MM:
            reach[max(math.ceil(low), 0) : max(math.ceil(high), 0)] = np.inf
    treatment = "were filled in" if spacing * slice_mm <= _THICKEST_SLICE_MM else "were left empty"
    text = f"'{{subject}}' is drawn every {spacing * slice_mm:.3g} mm; the CT's slices in between {treatment}."
    warn(Caution("coarser_planes", text, name))
    return reach


def _lattice_along(polygons: Sequence[np.ndarray], grid: Grid) -> Grid:
    """A grid over the CT whose slices are parallel to the polygons: the CT's own if they are."""
    thickness = np.max([np.ptp(grid.to_index(polygon), axis=0) for polygon in polygons], axis=0)
    if thickness[0] < _FLAT_SLICES:
        return grid
    if thickness.min() < _FLAT_SLICES:
        axes = np.roll(range(3), -thickness.argmin())
        return Grid(tuple(grid.shape[axis] for axis in axes), grid.affine[:, [*axes, 3]])
    spread = np.concatenate([polygon - polygon.mean(axis=0) for polygon in polygons])
    normal_first = np.linalg.eigh(spread.T @ spread).eigenvectors
    steps = normal_first * grid.spacing_mm.min()
    oblique = Grid((1, 1, 1), np.vstack([np.c_[steps, polygons[0][0]], (0, 0, 0, 1)]))
    return oblique.crop(oblique.box_around(grid))
