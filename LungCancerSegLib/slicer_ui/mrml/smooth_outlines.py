"""Smooth outlines in the slice views, in place of Slicer's staircases.

Slicer draws each labelmap's outline with an actor of its own. For the length of a render, that actor is given lines to
draw. So Slicer still decides what is shown, where and in which colour, and no node changes for a scene to save.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import slicer
import vtk

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.polygons import outlines_on
from LungCancerSegLib.slicer_ui.mrml.geometry import grid_of, voxels_of
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, poly_data
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

_OUTLINE_FILTERS = ("vtkImageMapToColors", "vtkImageLabelOutline", "vtkImageReslice")
# `grid_of` takes a view's (x, y, z) for RAS. This is the view's plane in those terms, with x as its rows.
_VIEW = Grid((1, 1, 1), np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]]))


class SmoothOutlines:
    """Smooths the outlines of the segmentation nodes that `segmentations` gives at each render."""

    def __init__(self, segmentations: Callable[[], Iterable[Node]]) -> None:
        self._segmentations = segmentations
        self._observers = slicer.util.VTKObservationMixin()
        self._lines: dict[Any, dict[Any, tuple[object, Any]]] = {}
        """For each renderer and each of its actors: the state that lines were traced for, and their mapper."""
        self._own_mappers: dict[Any, Any] = {}

    def show(self) -> None:
        """Begins, also in views that have appeared since the last time."""
        for view in SliceView.all():
            if view.renderer not in self._lines:
                self._lines[view.renderer] = {}
                self._observers.addObserver(view.renderer, "StartEvent", self._before_render)
                self._observers.addObserver(view.renderer, "EndEvent", self._after_render)
                view.render_soon()

    def hide(self) -> None:
        self._observers.removeObservers()
        for view in SliceView.all() if self._lines else []:
            view.render_soon()
        self._lines = {}

    def _before_render(self, renderer: Any, _event: str) -> None:
        earlier, lines = self._lines[renderer], {}
        for actor, colours, border, reslice in _outline_actors(renderer, self._segmentations()):
            parts = (reslice.GetInput(), reslice.GetResliceTransform(), colours.GetLookupTable())
            state = [part.GetMTime() for part in parts]
            is_current = actor in earlier and earlier[actor][0] == state
            lines[actor] = earlier[actor] if is_current else (state, _line_mapper(*parts))
            self._own_mappers[actor] = actor.GetMapper()
            actor.SetMapper(lines[actor][1])
            actor.GetProperty().SetLineWidth(border.GetOutline())
        self._lines[renderer] = lines

    def _after_render(self, _renderer: Any, _event: str) -> None:
        while self._own_mappers:
            actor, mapper = self._own_mappers.popitem()
            actor.SetMapper(mapper)


def _outline_actors(renderer: Any, segmentations: Iterable[Node]) -> Iterator[tuple[Any, ...]]:
    """The visible actors that outline these nodes' labelmaps, each with its filters. Not those under a warp."""
    name = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
    contents = [node.GetSegmentation() for node in segmentations]
    images = (each.GetSegment(key).GetRepresentation(name) for each in contents for key in each.GetSegmentIDs())
    voxels = {id(scalars): scalars for image in images if image and (scalars := image.GetPointData().GetScalars())}
    for actor in renderer.GetViewProps() if voxels else ():
        if actor.GetVisibility() and (filters := _outline_filters(actor)):
            labelmap, transform = filters[-1].GetInput(), filters[-1].GetResliceTransform()
            if id(labelmap.GetPointData().GetScalars()) in voxels and transform.IsA("vtkLinearTransform"):
                yield actor, *filters


def _outline_filters(actor: Any) -> list[Any]:
    """The filters that feed the actor, from its mapper back. Empty unless it draws a labelmap's outline."""
    chain = [actor.GetMapper() if actor.GetClassName() == "vtkActor2D" else None]
    for kind in _OUTLINE_FILTERS:
        source = chain[-1] and chain[-1].GetTotalNumberOfInputConnections() and chain[-1].GetInputAlgorithm()
        if not (source and source.IsA(kind)):
            return []
        chain.append(source)
    return chain[1:]


def _line_mapper(labelmap: Any, pixels_to_voxels: Any, table: Any) -> Any:
    """A mapper with the outlines of every label that the colour table shows."""
    labels = voxels_of(labelmap, grid_of(labelmap, pixels_to_voxels.GetLinearInverse().GetMatrix()))
    colours = {label: _rgba(table, label) for label in range(1, int(table.GetRange()[1]) + 1)}
    lines, rgbas, mapper = [], [], vtk.vtkPolyDataMapper2D()
    for label, rgba in colours.items():
        for outline in outlines_on(labels, _VIEW, label) if rgba[3] else ():
            lines.append(Line(np.vstack([outline, outline[:1]]) + 0.5, rgba[:3]))
            rgbas.append(rgba)
    data = vtk.vtkPolyData()
    if lines:
        data, cells = poly_data(lines, rgbas)
        data.SetLines(cells)
    mapper.SetInputData(data)
    return mapper


def _rgba(table: Any, label: int) -> Any:
    return tuple(round(255 * part) for part in table.GetTableValue(table.GetIndex(label)))
