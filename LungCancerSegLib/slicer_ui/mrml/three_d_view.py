"""Slicer's first 3D view, dressed for a review. The lungs in it are no node, so nothing can save or export them."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from LungCancerSegLib.imaging.grid import RAS_LPS
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml.scene import Node

_LOOK = {
    "BoxVisible": 0,
    "AxisLabelsVisible": 0,
    "BackgroundColor": (0.0, 0.0, 0.0),
    "BackgroundColor2": (0.0, 0.0, 0.0),
    "OrientationMarkerType": slicer.vtkMRMLAbstractViewNode.OrientationMarkerTypeHuman,
}
_LUNG_COLOUR, _LUNG_OPACITY = (0.7, 0.82, 0.95), 0.2
_CLOSER = 1.45
"""VTK leaves room for the sphere around the box around what it shows."""


class ThreeDView:
    """`close` gives the view its own look again."""

    def __init__(self) -> None:
        view = _view()
        self._node = view.mrmlViewNode()
        self._renderer = view.interactor().GetRenderWindow().GetRenderers().GetFirstRenderer()
        self._users_look = {name: getattr(self._node, f"Get{name}")() for name in _LOOK}
        self._set_look(_LOOK)
        self._placed = vtk.vtkTransformPolyDataFilter()
        self._placement: object = None
        mapper, self._actor = vtk.vtkPolyDataMapper(), vtk.vtkActor()
        mapper.SetInputConnection(self._placed.GetOutputPort())
        self._actor.SetMapper(mapper)
        self._actor.SetPickable(False)
        self._actor.GetProperty().SetColor(*_LUNG_COLOUR)
        self._actor.GetProperty().SetOpacity(_LUNG_OPACITY)

    def show_lungs(self, surface: Any, ct_node: Node) -> None:
        """Shows a `surface_of` the lungs where that CT lies, or with None no lungs."""
        parent = ct_node.GetParentTransformNode()
        placement = surface, parent and (parent.GetID(), parent.GetTransformToWorldMTime())
        if placement == self._placement:
            return
        self._placement = placement
        self._renderer.RemoveViewProp(self._actor)
        if surface:
            to_world = vtk.vtkGeneralTransform()
            slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(parent, None, to_world)
            self._placed.SetTransform(to_world)
            self._placed.SetInputData(surface)
            self._renderer.AddViewProp(self._actor)
        _view().scheduleRender()

    def look_from_the_front(self, segmentation: Node) -> None:
        """Turns to the patient's front, with the contours and the lungs filling the view."""
        box, bounds = vtk.vtkBoundingBox(), [0.0] * 6
        if segmentation:
            segmentation.GetRASBounds(bounds)
            box.AddBounds(bounds)
        if has_lungs := self._renderer.HasViewProp(self._actor):
            box.AddBounds(self._actor.GetBounds())
        camera = self._renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(0, 500, 0)
        camera.SetViewUp(0, 0, 1)
        if box.IsValid():
            box.GetBounds(bounds)
            self._renderer.ResetCamera(bounds)
            camera.Dolly(_CLOSER if has_lungs else 1)
        self._renderer.ResetCameraClippingRange()
        _view().scheduleRender()

    def close(self) -> None:
        self._renderer.RemoveViewProp(self._actor)
        self._set_look(self._users_look)
        _view().scheduleRender()

    def _set_look(self, look: dict[str, Any]) -> None:
        with slicer.util.NodeModify(self._node):
            for name, value in look.items():
                getattr(self._node, f"Set{name}")(value)


def surface_of(shares: Volume) -> Any:
    """The surface where the values cross one half, in the RAS of their own frame."""
    image = vtk.vtkImageData()
    image.SetDimensions(shares.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(np.ravel(shares.array), deep=True))
    border = vtk.vtkFlyingEdges3D()
    border.SetInputData(image)
    border.SetValue(0, 0.5)
    border.ComputeScalarsOff()
    border.ComputeNormalsOff()
    to_ras, placed, shaded = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter(), vtk.vtkPolyDataNormals()
    to_ras.SetMatrix((RAS_LPS @ shares.grid.ijk_to_lps).ravel().tolist())
    placed.SetTransform(to_ras)
    placed.SetInputConnection(border.GetOutputPort())
    shaded.SetInputConnection(placed.GetOutputPort())
    shaded.SplittingOff()
    shaded.ConsistencyOff()
    shaded.Update()
    return shaded.GetOutput()


def _view() -> Any:
    return slicer.app.layoutManager().threeDWidget(0).threeDView()
