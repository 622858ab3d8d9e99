"""How prompts look in a slice view. Each shows only near its own place."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Prompt, Split, Stroke, UptakeLimit, in_force
from LungCancerSegLib.review.hand_edits import BrushStroke, densely
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool, rectangle
from LungCancerSegLib.slicer_ui.mrml.geometry import all_to_world_ras
from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, Tint, circle
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.mrml.slice_view import ViewPlane

INCLUDED, EXCLUDED, DRAWN = (60, 255, 90), (255, 60, 60), (255, 255, 255)

_COLOURS = {True: INCLUDED, False: EXCLUDED}
_SHORTEST_LINE_PIXELS = 7
_PLUS = np.array([[(-6, 0), (6, 0)], [(0, -6), (0, 6)]])
_CROSS = np.array([[(-5, -5), (5, 5)], [(-5, 5), (5, -5)]])
_NEAREST_MM = 1.0
_STEP_MM = 1.0
"""A line gets a point this often, so that it also shows in a view that it only passes through."""
_POINTS_AN_EDGE = 12


class PromptMarks:
    """Keeps the prompts' places in the world, which take long to find under a warp."""

    def __init__(self) -> None:
        self._placement: object = None
        self._points_ras: dict[Prompt, np.ndarray] = {}
        self._voxel_ras = np.eye(3)

    def update(self, prompts: Sequence[Prompt], ct_node: Node, grid: Grid) -> bool:
        """Takes the prompts to show, and returns whether anything has changed."""
        parent = ct_node.GetParentTransformNode()
        placement = (ct_node.GetID(), parent and (parent.GetID(), parent.GetTransformToWorldMTime()))
        known = self._points_ras if placement == self._placement else {}
        shown = [prompt for prompt in in_force(prompts) if not isinstance(prompt, UptakeLimit)]
        if known is self._points_ras and known.keys() == set(shown):
            return False
        self._placement = placement
        self._points_ras = {
            prompt: known[prompt] if prompt in known else all_to_world_ras(ct_node, _points_lps_mm(prompt))
            for prompt in shown
        }
        corners = all_to_world_ras(ct_node, grid.to_lps(np.array(grid.shape) / 2 + np.eye(4, 3)))
        self._voxel_ras = corners[:3] - corners[3]
        return True

    def lines_in(self, plane: ViewPlane) -> Iterator[Line]:
        near_mm = max(_NEAREST_MM, 0.51 * np.abs(self._voxel_ras @ plane.normal_ras).max())
        for prompt, points_ras in self._points_ras.items():
            pixels, heights_mm = plane.to_pixels(points_ras), plane.heights_mm(points_ras)
            colour = _COLOURS[prompt.include] if isinstance(prompt, Click | Stroke) else DRAWN
            if isinstance(prompt, Bounds):
                parts = _section(pixels, heights_mm)
            elif isinstance(prompt, Click):
                parts = _click(pixels[0], prompt.include) if abs(heights_mm[0]) <= near_mm else []
            else:
                parts = _runs(pixels, np.abs(heights_mm) <= near_mm)
            yield from (Line(part, colour) for part in parts)


def gesture_line(gesture: Gesture, tool: Tool) -> Line:
    """The line of a drag that is under way."""
    pixels = rectangle(gesture) if tool == "box" else np.array(gesture.pixels)
    closed = np.vstack([pixels, pixels[:1]]) if tool in ("outline", "box") else pixels
    return Line(closed, _COLOURS[gesture.include] if tool == "click" else DRAWN)


def brush_circle(pixel: tuple[int, int], diameter_pixels: float, include: bool) -> Line:
    return Line(circle(np.array(pixel), diameter_pixels / 2), _COLOURS[include])


def brush_tint(stroke: BrushStroke, ct_node: Node) -> Tint:
    return Tint(stroke.mask, ct_node, _COLOURS[stroke.include])


def _points_lps_mm(prompt: Click | Stroke | DrawnSlice | Bounds | Split) -> np.ndarray:
    match prompt:
        case Click():
            return np.array([prompt.point_lps_mm])
        case Stroke() | Split():
            return densely(np.array(prompt.points_lps_mm), _STEP_MM)
        case DrawnSlice():
            return densely(np.array([*prompt.outline_lps_mm, prompt.outline_lps_mm[0]]), _STEP_MM)
        case Bounds():
            corners = np.array(list(itertools.product((0, 1), repeat=3)))
            ends = [pair for pair in itertools.combinations(corners, 2) if np.abs(pair[0] - pair[1]).sum() == 1]
            shares = np.concatenate([np.linspace(*pair, _POINTS_AN_EDGE) for pair in ends])
            return np.asarray(prompt.corner_lps_mm + shares @ np.array(prompt.edges_mm))


def _click(pixel: np.ndarray, include: bool) -> list[np.ndarray]:
    """A plus or a cross, so that colour alone need not tell them apart."""
    return list(pixel + (_PLUS if include else _CROSS))


def _runs(pixels: np.ndarray, is_near: np.ndarray) -> list[np.ndarray]:
    ends = np.flatnonzero(np.diff(np.r_[False, is_near, False])).reshape(-1, 2)
    runs = (pixels[start:stop] for start, stop in ends)
    return [run if np.ptp(run, axis=0).max() > _SHORTEST_LINE_PIXELS else circle(run.mean(axis=0), 2) for run in runs]


def _section(pixels: np.ndarray, heights_mm: np.ndarray) -> list[np.ndarray]:
    """The polygon in which the view cuts a box, from the points along its edges."""
    pixels, heights_mm = pixels.reshape(-1, _POINTS_AN_EDGE, 2), heights_mm.reshape(-1, _POINTS_AN_EDGE)
    edge, at = np.nonzero(np.diff(heights_mm > 0))
    if not len(edge):
        return []
    share = heights_mm[edge, at] / (heights_mm[edge, at] - heights_mm[edge, at + 1])
    corners = pixels[edge, at] + share[:, None] * (pixels[edge, at + 1] - pixels[edge, at])
    order = np.arctan2(*(corners - corners.mean(axis=0)).T).argsort()
    return [corners[[*order, order[0]]]]
