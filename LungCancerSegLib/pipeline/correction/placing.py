"""Checking a prompt, and placing it on the voxels of a scan."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.boxes import box_of_voxels, widened
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.pipeline.correction.constraints import Constraint, Cut, DrawnPlane, Enclosure, Excluded, Points
from LungCancerSegLib.pipeline.correction.limiting import excluded_by
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Prompt, Split, Stroke, UptakeLimit

MAX_POINTS = 20_000
MAX_LINE_MM = 5_000

_FARTHEST_MM = 100_000
_THINNEST_MM = 0.01
_NEGLIGIBLE_SLOPE = 1e-4
"""Rounding in a prompt's coordinates must not tilt a plane that was drawn on a slice."""
_BOX_TOLERANCE = 1e-7


def placed(prompt: Prompt, grid: Grid) -> Constraint:
    """Checks a prompt, and gives its constraint on the scan's voxels."""
    match prompt:
        case Click() | Stroke():
            points = checked_points([prompt.point_lps_mm] if isinstance(prompt, Click) else prompt.points_lps_mm)
            require_in_scan(points, grid)
            return Points(_voxels_along(points, grid), prompt.include)
        case DrawnSlice():
            return _plane(checked_points(prompt.outline_lps_mm), grid)
        case Bounds():
            return _enclosure(checked_points([prompt.corner_lps_mm])[0], checked_points(prompt.edges_mm), grid)
        case Split():
            return _cut(checked_points(prompt.points_lps_mm), checked_points([prompt.plane_normal_lps])[0], grid)
        case UptakeLimit():
            excluded = mask_on(excluded_by(prompt), grid)
            return Excluded(excluded.array, grid.box_around(excluded.grid))


def interior(plane: DrawnPlane, grid: Grid) -> np.ndarray:
    """The scan's voxels [point, axis] inside a drawn outline."""
    return plane.interior(grid.clip(widened(box_of_voxels(plane.outline), 1)))


def require_in_scan(point_lps_mm: ArrayLike, grid: Grid) -> None:
    if not grid.contains(point_lps_mm):
        raise _outside("point", grid)


def _outside(what: str, grid: Grid) -> InputError:
    scan = Region.of(grid)
    spans = (
        f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in zip("xyz", scan.low_mm, scan.high_mm, strict=True)
    )
    return InputError(
        f"The {what} lies outside the scan, which spans {', '.join(spans)}. "
        "Give it in LPS mm; Slicer shows RAS, so negate its first two values."
    )


def checked_points(given: ArrayLike) -> np.ndarray:
    try:
        points = np.array(given, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 3 or not len(points) or not (np.abs(points) < _FARTHEST_MM).all():
        raise InputError("A prompt needs points of three finite numbers each. Give x, y and z in LPS mm.")
    if len(points) > MAX_POINTS:
        raise InputError(f"The prompt has {len(points):,} points, over the limit of {MAX_POINTS:,}. Use fewer.")
    return points


def _voxels_along(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The voxels of the points and of the straight lines between them, each once."""
    if np.linalg.norm(np.diff(points, axis=0), axis=1).sum() > MAX_LINE_MM:
        raise InputError(f"The line is longer than {MAX_LINE_MM:,} mm. Draw a shorter one.")
    indices = grid.to_index(points)
    way = np.r_[0, np.cumsum(np.linalg.norm(np.diff(indices, axis=0), axis=1))]
    stations = np.union1d(way, np.arange(0, way[-1], 0.25))
    between = np.transpose([np.interp(stations, way, along) for along in indices.T])
    voxels = np.floor(np.concatenate([between, indices]) + 0.5).astype(int)
    return np.asarray(voxels[np.sort(np.unique(voxels, axis=0, return_index=True)[1])])


def _plane(outline: np.ndarray, grid: Grid) -> DrawnPlane:
    centre = outline.mean(axis=0)
    spread = outline - centre
    normal, narrow, _ = np.linalg.eigh(spread.T @ spread)[1].T
    if np.abs(spread @ narrow).max() < _THINNEST_MM:
        raise InputError("The outline encloses nothing. Draw all the way round the lesion.")
    if np.abs(spread @ normal).max() > np.abs(normal @ grid.affine[:3, :3]).max() / 2:
        raise InputError("The outline does not lie in one plane. Draw it on a single slice.")
    slopes = _snapped(normal @ grid.affine[:3, :3])
    axis = int(np.abs(slopes).argmax())
    slopes /= slopes[axis]
    plane = DrawnPlane(axis, slopes, round(float(-slopes @ grid.to_index(centre)), 6), grid.to_index(outline).round(6))
    if not len(interior(plane, grid)):
        if not any(map(grid.contains, outline)):
            raise _outside("outline", grid)
        raise InputError("The outline is too small to hold a voxel. Draw a larger one.")
    return plane


def _enclosure(corner: np.ndarray, edges: np.ndarray, grid: Grid) -> Enclosure:
    if len(edges) != 3 or np.linalg.svd(edges, compute_uv=False).min() < _THINNEST_MM:
        raise InputError("The box is flat. Give three edges that leave its corner in different directions.")
    corners = grid.to_index(corner + np.array(list(itertools.product((0, 1), repeat=3))) @ edges)
    if (corners.max(axis=0) < -0.5).any() or (corners.min(axis=0) > np.array(grid.shape) - 0.5).any():
        raise _outside("box", grid)
    to_shares = np.linalg.inv(edges.T)
    slopes = to_shares @ grid.affine[:3, :3]
    slopes[np.abs(slopes) < _BOX_TOLERANCE / max(grid.shape) / 10] = 0
    offsets, widening = to_shares @ (grid.affine[:3, 3] - corner), 1 + 2 * _BOX_TOLERANCE
    return Enclosure(slopes / widening, (offsets + _BOX_TOLERANCE) / widening)


def _cut(points: np.ndarray, normal: np.ndarray, grid: Grid) -> Cut:
    """A split's cut. Beyond its ends, the line goes on in the direction from its first point to its last."""
    if not np.linalg.norm(normal):
        raise InputError("The split has no plane. Give the normal of the view that it was drawn in.")
    normal = normal / np.linalg.norm(normal)
    across = np.cross(normal, points[-1] - points[0])
    if np.linalg.norm(across) < _THINNEST_MM:
        raise InputError(
            "The split's line ends where it begins. Draw it across the contour, from one side to the other."
        )
    line = _voxels_along(points, grid)
    if not ((line >= 0) & (line < grid.shape)).all(axis=1).any():
        raise _outside("line", grid)
    across *= 2 * (np.linalg.norm(Region.of(grid).size_mm) + MAX_LINE_MM) / np.linalg.norm(across)
    along = np.cross(across, normal)
    first, last = points[0] - along, points[-1] + along
    polygon = np.concatenate([points, [last, last + across, first + across, first]])
    return Cut(line, _snapped(np.linalg.solve(grid.affine[:3, :3], normal)), grid.to_index(polygon).round(6))


def _snapped(vector: np.ndarray) -> np.ndarray:
    return np.where(np.abs(vector) < _NEGLIGIBLE_SLOPE * np.abs(vector).max(), 0, vector)
