"""Asking the user for a prompt: one click in a slice view."""

import qt
import slicer

from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.geometry import from_world_ras
from LungCancerSegLib.slicer_ui.scene import Node, is_in_scene
from LungCancerSegLib.slicer_ui.signals import Signal


class Picker:
    """Places a markups point that is never saved.

    `picked` gives the prompt, in the CT's own frame. `abandoned` says that the user left the placement instead.
    """

    def __init__(self) -> None:
        self.picked: Signal[[Click]] = Signal()
        self.abandoned: Signal[[]] = Signal()
        self._node: Node = None
        self._ct_node: Node = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._deliver)
        self._observed: list[tuple[Node, int]] = []

    @property
    def is_active(self) -> bool:
        return self._node is not None

    @property
    def is_delivering(self) -> bool:
        return bool(self._timer.isActive())

    def start(self, ct_node: Node) -> None:
        self.stop()
        self._ct_node = ct_node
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
        self._observed = [(source, source.AddObserver(event, self._on_event)) for source, event in events]
        scene = slicer.mrmlScene
        self._observed.append((scene, scene.AddObserver(scene.StartCloseEvent, lambda *_event: self.stop())))

    def stop(self) -> None:
        if self._node is None:
            return
        for source, tag in self._observed:
            source.RemoveObserver(tag)
        if self._is_placing():
            _interaction().SetCurrentInteractionMode(_interaction().ViewTransform)
        if _selection().GetActivePlaceNodeID() == self._node.GetID():
            _selection().SetActivePlaceNodeID(None)  # or Slicer goes on observing the deleted point
        if is_in_scene(self._node):
            display = self._node.GetDisplayNode()
            slicer.mrmlScene.RemoveNode(self._node)
            if is_in_scene(display):
                slicer.mrmlScene.RemoveNode(display)
        self._timer.stop()
        self._node, self._ct_node, self._observed = None, None, []

    def _on_event(self, *_event: object) -> None:
        """The point cannot be removed from inside the event that places it."""
        self._timer.start(0)

    def _deliver(self) -> None:
        if is_in_scene(self._node) and self._node.GetNumberOfDefinedControlPoints():
            x, y, z = from_world_ras(self._ct_node, self._node.GetNthControlPointPositionWorld(0))
            self.stop()
            self.picked.emit(Click((x, y, z)))
        elif not self._is_placing():
            self.stop()
            self.abandoned.emit()

    def _is_placing(self) -> bool:
        placing = _interaction().GetCurrentInteractionMode() == _interaction().Place
        return placing and is_in_scene(self._node) and _selection().GetActivePlaceNodeID() == self._node.GetID()


def _selection() -> Node:
    return slicer.app.applicationLogic().GetSelectionNode()


def _interaction() -> Node:
    return slicer.app.applicationLogic().GetInteractionNode()
