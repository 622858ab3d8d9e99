"""Edits that need no model: the brush, the eraser, smoothing and filling holes. They work on the CT's own voxels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.tidying import holes, lost_links
from LungCancerSegLib.imaging import boxes
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.resample import mask_on, resample, union
from LungCancerSegLib.imaging.volume import Volume, canonical_grid

BRUSH_SIZES_MM = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
"""The diameters that the wheel steps through."""
SMOOTHING_MM = 2.0
"""The standard deviation of the blur that finds a smoother border."""

_STEPS_PER_RADIUS = 6
_ROUNDING_MM = 1e-4
_BLUR_DEVIATIONS = 2.5
_PREFERENCE_TO_STAY = 0.02


@dataclass(frozen=True, eq=False)
class BrushStroke:
    """The voxels that the brush has passed over. They are added, or with `include` off, erased."""

    mask: Volume
    include: bool = True

    def applied_to(self, mask: Volume) -> Volume:
        if self.include:
            return union([mask, self.mask], self.mask.grid)
        return mask.with_array(mask.array & ~resample(self.mask, mask.grid, "nearest").array).trimmed()


def brushed(points_lps_mm: ArrayLike, normal_lps: ArrayLike, diameter_mm: float, grid: Grid) -> Volume:
    """The voxels of `grid` that a view with this unit normal shows under a round brush that follows the points.

    Those are the voxels that the view cuts, if their centres lie under the brush or the brush's centre lies in them.
    The points need not lie in one plane, as a warp bends the view.
    """
    normal, radius_mm = np.asarray(normal_lps, float), diameter_mm / 2
    step_mm = min(radius_mm / _STEPS_PER_RADIUS, grid.spacing_mm.min() / 2)
    path = densely(np.asarray(points_lps_mm, float), step_mm)
    slopes_mm = normal @ grid.affine[:3, :3]
    if slopes_mm[np.abs(slopes_mm).argmax()] < 0:  # a view between two slices then shows the later one, as Slicer does
        normal, slopes_mm = -normal, -slopes_mm
    heights_mm, half_mm = (path - grid.to_lps((0, 0, 0))) @ normal + _ROUNDING_MM, np.abs(slopes_mm).sum() / 2
    reach = (radius_mm + half_mm) * np.linalg.norm(np.linalg.inv(grid.affine[:3, :3]), axis=1)
    box = grid.clip(boxes.widened(boxes.box_of_voxels(grid.to_index(path)), reach))
    voxels = _voxels_between(heights_mm.min() - half_mm, heights_mm.max() + half_mm, slopes_mm, box)

    onto_view = np.eye(3) - np.outer(normal, normal)
    apart_mm, nearest = KDTree(path @ onto_view).query(
        grid.to_lps(voxels) @ onto_view, distance_upper_bound=radius_mm + _ROUNDING_MM
    )
    voxels, nearest = voxels[np.isfinite(apart_mm)], nearest[np.isfinite(apart_mm)]
    above_mm = voxels @ slopes_mm - heights_mm[nearest]
    on_path = np.floor(grid.to_index(path + _ROUNDING_MM * normal) + 0.5).astype(int)
    voxels = np.vstack([voxels[(above_mm > -half_mm) & (above_mm <= half_mm)], on_path])
    return _mask_of(voxels[boxes.holds(box, voxels)], grid)


def densely(points: np.ndarray, step_mm: float) -> np.ndarray:
    """The line with points added, so that none is farther than `step_mm` from the next."""
    way_mm = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
    stations_mm = np.union1d(way_mm, np.arange(0, way_mm[-1], step_mm))
    return np.transpose([np.interp(stations_mm, way_mm, along) for along in points.T])


def next_brush_mm(diameter_mm: float, larger: bool) -> float:
    if larger:
        return next((size for size in BRUSH_SIZES_MM if size > diameter_mm), BRUSH_SIZES_MM[-1])
    return next((size for size in BRUSH_SIZES_MM[::-1] if size < diameter_mm), BRUSH_SIZES_MM[0])


def smoothed(mask: Volume, grid: Grid) -> Volume:
    """The mask with a smoother border, which stays within the CT's `grid`.

    Each piece keeps its area on every axial slice, so a nodule neither shrinks nor loses an end slice. A thin link
    between two parts stays.
    """
    axial = canonical_grid(grid)
    return union([_smoothed_piece(piece, axial) for piece in components(mask_on(mask, axial))], grid)


def without_holes(mask: Volume, grid: Grid) -> Volume:
    """The mask with all that it encloses on an axial slice of the CT's `grid`."""
    mask = mask_on(mask, canonical_grid(grid))
    return mask_on(mask.with_array(mask.array | (holes(mask.array) > 0)), grid)


def _voxels_between(low_mm: float, high_mm: float, slopes_mm: np.ndarray, box: Box) -> np.ndarray:
    """At least those indices [voxel, axis] of the box at which slopes · index lies between the two heights."""
    axis = int(np.abs(slopes_mm).argmax())
    floor = tuple(slice(0, 1) if each == axis else part for each, part in enumerate(box))
    columns = np.mgrid[floor].reshape(3, -1).T
    columns[:, axis] = np.ceil((low_mm - columns @ slopes_mm) / slopes_mm[axis])
    layers = np.arange(int((high_mm - low_mm) / slopes_mm[axis]) + 1)
    return np.asarray(columns + np.outer(layers, np.eye(3, dtype=int)[axis])[:, None]).reshape(-1, 3)


def _mask_of(voxels: np.ndarray, grid: Grid) -> Volume:
    if not len(voxels):
        return union([], grid)
    box = boxes.box_of_voxels(voxels)
    array = np.zeros(boxes.shape_of(box), bool)
    array[*(voxels - boxes.starts(box)).T] = True
    return Volume(array, grid.crop(box))


def _smoothed_piece(piece: Volume, axial: Grid) -> Volume:
    own, margin = axial.box_around(piece.grid), math.ceil(SMOOTHING_MM / axial.spacing_mm[1:].min())
    box = (own[0], *boxes.joined(own, axial.clip(own, margin))[1:])
    before = resample(piece, axial.crop(box), "nearest")
    deviations = SMOOTHING_MM / axial.spacing_mm
    depth = ndimage.gaussian_filter(before.array, deviations, output="f", mode="constant", truncate=_BLUR_DEVIATIONS)
    depth[before.array] *= 1 + _PREFERENCE_TO_STAY
    areas = before.array.sum(axis=(1, 2))
    after = _deepest(depth, areas)
    while (links := lost_links(before.array, after)).any():
        depth[links] = np.inf
        after = _deepest(depth, areas)
    return before.with_array(after)


def _deepest(depth: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """So many of the deepest voxels on each slice."""
    chosen = np.zeros(depth.shape, bool)
    for plane, depths, area in zip(chosen, depth, areas, strict=True):
        near = np.flatnonzero(depths)
        plane.flat[near[np.argpartition(depths.flat[near], -area)[-area:]]] = True
    return chosen
