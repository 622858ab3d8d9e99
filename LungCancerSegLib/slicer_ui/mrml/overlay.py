"""Lines over the slice views. They are no nodes, so no scene is ever saved with them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import vtk
from vtk.util import numpy_support

from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

_WIDTH_PIXELS, _SHADOW_PIXELS = 2, 4


@dataclass(frozen=True, eq=False)
class Line:
    """A line on the screen. `pixels` is [point, (x, y)], and `colour` is RGB from 0 to 255."""

    pixels: np.ndarray
    colour: tuple[int, int, int]


def circle(centre_pixels: np.ndarray, radius_pixels: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 49)
    return np.asarray(centre_pixels + radius_pixels * np.transpose([np.cos(angles), np.sin(angles)]))


class Overlay:
    """Draws the lines that `lines_in` gives for each view, and asks again whenever a view moves."""

    def __init__(self, lines_in: Callable[[SliceView], Iterable[Line]]) -> None:
        self._lines_in = lines_in
        self._layers: dict[SliceView, _Layer] = {}

    def show(self, only_in: SliceView | None = None) -> None:
        """Draws anew, also in views that have appeared since the last time."""
        for view in [only_in] if only_in else SliceView.all():
            if view not in self._layers:
                self._layers[view] = _Layer(view, self._lines_in)
            self._layers[view].draw()

    def hide(self) -> None:
        for layer in self._layers.values():
            layer.remove()
        self._layers = {}


class _Layer:
    def __init__(self, view: SliceView, lines_in: Callable[[SliceView], Iterable[Line]]) -> None:
        self._view, self._lines_in = view, lines_in
        self._data = vtk.vtkPolyData()
        self._renderer = view.interactor.GetRenderWindow().GetRenderers().GetFirstRenderer()
        self._actors = [self._actor(_SHADOW_PIXELS, coloured=False), self._actor(_WIDTH_PIXELS, coloured=True)]
        self._observer = view.node.AddObserver("ModifiedEvent", self.draw)

    def draw(self, *_event: object) -> None:
        lines = list(self._lines_in(self._view))
        if lines or self._data.GetNumberOfPoints():
            self._data.ShallowCopy(_poly_data(lines))
            self._view.render_soon()

    def remove(self) -> None:
        self._view.node.RemoveObserver(self._observer)
        for actor in self._actors:
            self._renderer.RemoveViewProp(actor)
        self._view.render_soon()

    def _actor(self, width_pixels: int, coloured: bool) -> Any:
        mapper, actor = vtk.vtkPolyDataMapper2D(), vtk.vtkActor2D()
        mapper.SetInputData(self._data)
        mapper.SetScalarVisibility(coloured)
        actor.SetMapper(mapper)
        actor.GetProperty().SetColor(0, 0, 0)
        actor.GetProperty().SetLineWidth(width_pixels)
        self._renderer.AddViewProp(actor)
        return actor


def _poly_data(lines: list[Line]) -> Any:
    data, points, cells = vtk.vtkPolyData(), vtk.vtkPoints(), vtk.vtkCellArray()
    if lines:
        counts = [len(line.pixels) for line in lines]
        pixels = np.pad(np.concatenate([line.pixels for line in lines]), ((0, 0), (0, 1))).astype(np.float32)
        colours = np.repeat(np.array([line.colour for line in lines], np.uint8), counts, axis=0)
        points.SetData(numpy_support.numpy_to_vtk(pixels, deep=True))
        for first, count in zip(np.cumsum([0, *counts]).tolist(), counts, strict=False):
            cells.InsertNextCell(count, range(first, first + count))
        data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(colours, deep=True))
    data.SetPoints(points)
    data.SetLines(cells)
    return data
