"""What a gesture means with each tool, as a prompt in the CT's own frame."""

from typing import Literal

import numpy as np
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Point, Prompt, Split, Stroke
from LungCancerSegLib.review.hand_edits import BrushStroke, brushed
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.geometry import all_from_world_ras
from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture
from LungCancerSegLib.slicer_ui.mrml.scene import Node

Tool = Literal["click", "outline", "box", "split", "brush", "eraser"]

BRUSHES = ("brush", "eraser")
"""The tools that edit by hand. The others give prompts."""

_DECIMALS = 4
_PROBE_PIXELS = 20
_OUTSIDE = _("That point lies outside the CT.")


def prompt_of(gesture: Gesture, tool: Tool, ct_node: Node, grid: Grid) -> Prompt:
    if tool == "click" and not gesture.is_drag:
        return click_of(gesture, ct_node, grid)
    points = _points_lps_mm(gesture, ct_node)
    if tool == "click":
        return Stroke(_within(points, grid), gesture.include)
    if not gesture.is_drag:
        raise InputError(_("Hold the left button down and drag, or press C to correct by clicks."))
    normal = _normal_lps(gesture, ct_node)
    if tool == "outline":
        # A warp bends the view's plane.
        return DrawnSlice(_points(points - np.outer((points - points.mean(axis=0)) @ normal, normal)))
    if tool == "split":
        return Split(_points(points), _points(normal[None], decimals=9)[0])
    return _box(gesture, ct_node, grid, normal)


def brush_stroke_of(gesture: Gesture, tool: Tool, diameter_mm: float, ct_node: Node, grid: Grid) -> BrushStroke:
    """The voxels under the brush. `diameter_mm` is as the view shows it, which a transform may scale."""
    points, across = _points_lps_mm(gesture, ct_node), _pixel_across_lps(gesture, ct_node)
    pixel_mm = np.sqrt(np.linalg.norm(across))
    mask = brushed(points, across / pixel_mm**2, diameter_mm * pixel_mm / gesture.plane.pixel_mm, grid)
    if not mask.array.any():
        raise InputError(_OUTSIDE)
    return BrushStroke(mask, gesture.include and tool == "brush")


def click_of(gesture: Gesture, ct_node: Node, grid: Grid) -> Click:
    """The click at the point where the button went down."""
    return Click(_within(_points_lps_mm(gesture, ct_node)[:1], grid)[0], gesture.include)


def rectangle(gesture: Gesture) -> np.ndarray:
    """The corners of the dragged rectangle, in pixels, starting where the drag began."""
    (x0, y0), (x1, y1) = gesture.pixels[0], gesture.pixels[-1]
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def _points_lps_mm(gesture: Gesture, ct_node: Node) -> np.ndarray:
    if not views.is_shown(ct_node, gesture.view.name):
        raise InputError(_("That view does not show the CT under review."))
    return all_from_world_ras(ct_node, gesture.plane.to_ras(gesture.pixels))


def _within(points_lps_mm: np.ndarray, grid: Grid) -> tuple[Point, ...]:
    inside = [point for point in points_lps_mm if grid.contains(point)]
    if not inside:
        raise InputError(_OUTSIDE)
    return _points(np.array(inside))


def _box(gesture: Gesture, ct_node: Node, grid: Grid, normal: np.ndarray) -> Bounds:
    """The dragged box, running through the whole scan. A box from another view limits its depth."""
    first, second, _third, fourth = all_from_world_ras(ct_node, gesture.plane.to_ras(rectangle(gesture)))
    heights_mm = (grid.corners_lps_mm - first) @ normal
    low_mm, high_mm = heights_mm.min() - grid.spacing_mm.max(), heights_mm.max() + grid.spacing_mm.max()
    corner, along, across, through = _points(
        np.array([first + low_mm * normal, second - first, fourth - first, (high_mm - low_mm) * normal])
    )
    return Bounds(corner, (along, across, through))


def _normal_lps(gesture: Gesture, ct_node: Node) -> np.ndarray:
    across = _pixel_across_lps(gesture, ct_node)
    return np.asarray(across / np.linalg.norm(across))


def _pixel_across_lps(gesture: Gesture, ct_node: Node) -> np.ndarray:
    """The view's normal amid the gesture. Its length is the area of a pixel in the CT, in mm²."""
    pixels = np.mean(gesture.pixels, axis=0) + _PROBE_PIXELS * np.array([(0, 0), (1, 0), (0, 1)])
    centre, right, above = all_from_world_ras(ct_node, gesture.plane.to_ras(pixels))
    return np.asarray(np.cross(right - centre, above - centre) / _PROBE_PIXELS**2)


def _points(array: np.ndarray, decimals: int = _DECIMALS) -> tuple[Point, ...]:
    return tuple((x, y, z) for x, y, z in array.round(decimals).tolist())
