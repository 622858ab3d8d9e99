"""Asking for one click in a slice view."""

from collections.abc import Callable

import slicer

from LungCancerSegLib.slicer_ui.geometry import Node, is_in_scene


class Picker:
    """Places a markups point that is never saved. `notify` is called from inside Slicer's event, so it must defer."""

    def __init__(self, notify: Callable[..., None]) -> None:
        self._notify = notify
        self._node: Node = None
        self._observed: list[tuple[Node, int]] = []

    @property
    def is_active(self) -> bool:
        return self._node is not None

    def start(self) -> None:
        self.stop()
        node = self._node = slicer.vtkMRMLMarkupsFiducialNode()
        node.SetName("LungCancerSeg click")
        node.SetSaveWithScene(False)
        slicer.mrmlScene.AddNode(node)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        selection, interaction = _selection(), _interaction()
        selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        selection.SetActivePlaceNodeID(node.GetID())
        interaction.SetCurrentInteractionMode(interaction.Place)
        events = ((node, node.PointPositionDefinedEvent), (interaction, interaction.InteractionModeChangedEvent))
        self._observed = [(source, source.AddObserver(event, self._notify)) for source, event in events]

    def take_point(self) -> list[float] | None:
        """The click in world RAS, once. Also ends a placement that the user has left in another way."""
        if self._node is None:
            return None
        point = None
        if is_in_scene(self._node) and self._node.GetNumberOfDefinedControlPoints():
            point = list(self._node.GetNthControlPointPositionWorld(0))
        if point or not self._is_placing():
            self.stop()
        return point

    def stop(self) -> None:
        if self._node is None:
            return
        for source, tag in self._observed:
            source.RemoveObserver(tag)
        if self._is_placing():
            _interaction().SetCurrentInteractionMode(_interaction().ViewTransform)
        if is_in_scene(self._node):
            display = self._node.GetDisplayNode()
            slicer.mrmlScene.RemoveNode(self._node)
            if is_in_scene(display):
                slicer.mrmlScene.RemoveNode(display)
        self._node, self._observed = None, []

    def _is_placing(self) -> bool:
        placing = _interaction().GetCurrentInteractionMode() == _interaction().Place
        return placing and is_in_scene(self._node) and _selection().GetActivePlaceNodeID() == self._node.GetID()


def _selection() -> Node:
    return slicer.app.applicationLogic().GetSelectionNode()


def _interaction() -> Node:
    return slicer.app.applicationLogic().GetInteractionNode()
