"""Lines, patches, labels and tinted voxels over the slice views. They are no nodes, so no scene is saved with them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from LungCancerSegLib.imaging.grid import RAS_LPS
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml.geometry import all_to_world_ras
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

Rgb = tuple[int, int, int]

_WIDTH_PIXELS, _SHADOW_PIXELS = 2, 4
_FONT_POINTS = 13
_TINT_OPACITY = 0.45
_WARP_MARGIN_MM = 5


@dataclass(frozen=True, eq=False)
class Line:
    """A line on the screen. `pixels` is [point, (x, y)], and `colour` is RGB from 0 to 255."""

    pixels: np.ndarray
    colour: Rgb


@dataclass(frozen=True, eq=False)
class Patch:
    """A filled, convex polygon. Later ones lie on top."""

    pixels: np.ndarray
    colour: Rgb
    opacity: float = 1.0


@dataclass(frozen=True)
class Label:
    """One line of text. `pixel` is the middle of its left end."""

    text: str
    pixel: tuple[float, float]
    colour: Rgb


@dataclass(frozen=True, eq=False)
class Tint:
    """A mask in the CT's own frame, as a colour that the CT shows through."""

    mask: Volume
    ct_node: Node
    colour: Rgb

    @cached_property
    def image(self) -> Any:
        return _image(self.mask.array.astype(np.uint8)[..., None])


Shape = Line | Patch | Label | Tint


def circle(centre_pixels: np.ndarray, radius_pixels: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 49)
    return np.asarray(centre_pixels + radius_pixels * np.transpose([np.cos(angles), np.sin(angles)]))


def ball_outline(view: SliceView, centre_ras: np.ndarray, radius_mm: float, colour: Rgb) -> Iterator[Line]:
    """The ring in which the view cuts a ball, if it does."""
    plane = view.plane
    squared_mm = radius_mm**2 - float(plane.heights_mm(centre_ras)) ** 2
    if squared_mm > 0:
        yield Line(circle(plane.to_pixels(centre_ras), squared_mm**0.5 / plane.pixel_mm), colour)


def text_width_pixels(text: str, view: SliceView) -> int:
    bounds = [0] * 4
    dpi = view.interactor.GetRenderWindow().GetDPI()
    vtk.vtkTextRenderer().GetBoundingBox(_text_style(), text, bounds, dpi)
    return bounds[1] - bounds[0]


class Overlay:
    """Draws the shapes that `shapes_in` gives for each view, and asks again whenever a view moves."""

    def __init__(self, shapes_in: Callable[[SliceView], Iterable[Shape]]) -> None:
        self._shapes_in = shapes_in
        self._layers: dict[SliceView, _Layer] = {}

    def show(self, only_in: SliceView | None = None) -> None:
        """Draws anew, also in views that have appeared since the last time."""
        for view in [only_in] if only_in else SliceView.all():
            if view not in self._layers:
                self._layers[view] = _Layer(view, self._shapes_in)
            self._layers[view].draw()

    def hide(self) -> None:
        for layer in self._layers.values():
            layer.remove()
        self._layers = {}


class _Layer:
    def __init__(self, view: SliceView, shapes_in: Callable[[SliceView], Iterable[Shape]]) -> None:
        self._view, self._shapes_in = view, shapes_in
        self._renderer = view.renderer
        self._pools: dict[str, list[Any]] = {"tints": [], "patches": [], "lines": [], "labels": []}
        self._is_empty = True
        self._observer = view.node.AddObserver("ModifiedEvent", self.draw)

    def draw(self, *_event: object) -> None:
        shapes = list(self._shapes_in(self._view))
        if shapes or not self._is_empty:
            self._draw_tints([shape for shape in shapes if isinstance(shape, Tint)])
            self._draw_patches([shape for shape in shapes if isinstance(shape, Patch)])
            self._draw_lines([shape for shape in shapes if isinstance(shape, Line)])
            self._draw_labels([shape for shape in shapes if isinstance(shape, Label)])
            self._is_empty = not shapes
            self._view.render_soon()

    def remove(self) -> None:
        self._view.node.RemoveObserver(self._observer)
        for pool in self._pools.values():
            for actor in pool:
                self._renderer.RemoveViewProp(actor)
        if not self._is_empty:
            self._view.render_soon()

    def _draw_tints(self, tints: Sequence[Tint]) -> None:
        pictures = [picture for tint in tints if (picture := _picture(tint, self._view))]
        for actor, (corner, rgba) in zip(self._actors("tints", len(pictures), _image_actor), pictures, strict=True):
            actor.GetMapper().SetInputData(_image(rgba))
            actor.SetPosition(*corner)

    def _draw_patches(self, patches: Sequence[Patch]) -> None:
        for actor in self._actors("patches", 1 if patches else 0, _poly_actor):
            data, cells = poly_data(patches, [(*patch.colour, round(255 * patch.opacity)) for patch in patches])
            data.SetPolys(cells)
            actor.GetMapper().SetInputData(data)

    def _draw_lines(self, lines: Sequence[Line]) -> None:
        if actors := self._actors("lines", 2 if lines else 0, _poly_actor):
            data, cells = poly_data(lines, [line.colour for line in lines])
            data.SetLines(cells)
            for actor, width_pixels in zip(actors, (_SHADOW_PIXELS, _WIDTH_PIXELS), strict=True):
                actor.GetMapper().SetInputData(data)
                actor.GetMapper().SetScalarVisibility(width_pixels == _WIDTH_PIXELS)
                actor.GetProperty().SetLineWidth(width_pixels)

    def _draw_labels(self, labels: Sequence[Label]) -> None:
        for actor, label in zip(self._actors("labels", len(labels), _text_actor), labels, strict=True):
            actor.SetInput(label.text)
            actor.SetPosition(*map(round, label.pixel))
            actor.GetTextProperty().SetColor(*(part / 255 for part in label.colour))

    def _actors(self, kind: str, count: int, make: Callable[[], Any]) -> list[Any]:
        """Shows so many actors of that kind, and hides the others."""
        pool = self._pools[kind]
        if len(pool) < count:
            pool.extend(make() for _ in range(count - len(pool)))
            for actor in (actor for each in self._pools.values() for actor in each):  # the last one added lies on top
                self._renderer.RemoveViewProp(actor)
                self._renderer.AddViewProp(actor)
        for index, actor in enumerate(pool):
            actor.SetVisibility(index < count)
        return pool[:count]


def _poly_actor() -> Any:
    actor = vtk.vtkActor2D()
    actor.SetMapper(vtk.vtkPolyDataMapper2D())
    actor.GetProperty().SetColor(0, 0, 0)
    return actor


def _image_actor() -> Any:
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    actor.SetMapper(mapper)
    return actor


def _text_actor() -> Any:
    actor = vtk.vtkTextActor()
    actor.SetTextProperty(_text_style())
    return actor


def _text_style() -> Any:
    style = vtk.vtkTextProperty()
    style.SetFontSize(_FONT_POINTS)
    style.SetVerticalJustificationToCentered()
    return style


def poly_data(shapes: Sequence[Line | Patch], colours: Sequence[tuple[int, ...]]) -> tuple[Any, Any]:
    """The shapes' coloured points, and a cell for each shape."""
    data, points, cells = vtk.vtkPolyData(), vtk.vtkPoints(), vtk.vtkCellArray()
    counts = [len(shape.pixels) for shape in shapes]
    pixels = np.pad(np.concatenate([shape.pixels for shape in shapes]), ((0, 0), (0, 1))).astype(np.float32)
    points.SetData(numpy_support.numpy_to_vtk(pixels, deep=True))
    for first, count in zip(np.cumsum([0, *counts]).tolist(), counts, strict=False):
        cells.InsertNextCell(count, range(first, first + count))
    data.SetPoints(points)
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(np.array(colours, np.uint8).repeat(counts, 0), deep=True))
    return data, cells


def _image(array: np.ndarray) -> Any:
    """A copy of an array [slice, row, column, component]."""
    image = vtk.vtkImageData()
    image.SetDimensions(array.shape[2::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.reshape(-1, array.shape[3]), deep=True))
    return image


def _picture(tint: Tint, view: SliceView) -> tuple[list[int], np.ndarray] | None:
    """The lower left pixel and the RGBA of the tint's part of the view. None if the view does not cut it."""
    plane, grid = view.plane, tint.mask.grid
    corners = plane.to_pixels(all_to_world_ras(tint.ct_node, grid.corners_lps_mm))
    margin_pixels = (grid.spacing_mm.max() + _WARP_MARGIN_MM) / plane.pixel_mm
    low = np.maximum(corners.min(axis=0) - margin_pixels, 0).astype(int)
    high = np.minimum(corners.max(axis=0) + margin_pixels, view.node.GetDimensions()[:2]).astype(int)
    if (high <= low).any():
        return None
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(tint.image)
    reslice.SetResliceTransform(_pixels_to_voxels(tint, view))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(low[0], high[0] - 1, low[1], high[1] - 1, 0, 0)
    reslice.Update()
    inside = numpy_support.vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
    if not inside.any():
        return None
    rgba = np.array([*tint.colour, round(255 * _TINT_OPACITY)], np.uint8).view(np.uint32)
    return low.tolist(), (inside * rgba).view(np.uint8).reshape(1, *(high - low)[::-1], 4)


def _pixels_to_voxels(tint: Tint, view: SliceView) -> Any:
    from_world, whole, linear = vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform(), vtk.vtkTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(None, tint.ct_node.GetParentTransformNode(), from_world)
    whole.Concatenate(slicer.util.vtkMatrixFromArray(np.linalg.inv(RAS_LPS @ tint.mask.grid.ijk_to_lps)))
    whole.Concatenate(from_world)
    whole.Concatenate(view.node.GetXYToRAS())
    return linear if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(whole, linear) else whole
