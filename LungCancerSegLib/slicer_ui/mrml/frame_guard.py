"""Keeps each frame of a sequence together with its own contours, in the views and in Segment Editor.

It acts within the event that changes the frame, before anything is drawn. It loads with Slicer itself, since a saved
review can be played and edited without the panel ever being opened.
"""

import functools
from collections.abc import Callable

import slicer
import vtk

from LungCancerSegLib.slicer_ui.mrml import segment_editor, sequences
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node


@functools.cache
def start_guarding() -> object:
    """Starts watching sequences and Segment Editors, also so that painting one contour of a review cuts no other."""
    observers = slicer.util.VTKObservationMixin()
    held: dict[str, Node] = {}

    def on_editor(settings: Node, _event: str) -> None:
        segmentation = settings.GetSegmentationNode()
        before, held[settings.GetID()] = held.get(settings.GetID()), segmentation and segmentation.GetID()
        if segmentation and segmentation.GetID() != before and not slicer.mrmlScene.IsBatchProcessing():
            _show_frame_of(segmentation)

    followers: list[tuple[str, Callable[[Node, str], None]]] = [
        (segment_editor.SETTINGS_CLASS, segment_editor.protect_contours),
        (segment_editor.SETTINGS_CLASS, on_editor),
        (sequences.BROWSER_CLASS, _follow_frame),
    ]

    def watch(*_event: object) -> None:
        segment_editor.protect_contours()
        held.clear()
        for node_class, follow in followers:
            observers.removeObservers(follow)
            for node in slicer.util.getNodesByClass(node_class):
                observers.addObserver(node, "ModifiedEvent", follow)
        for settings in slicer.util.getNodesByClass(segment_editor.SETTINGS_CLASS):
            held[settings.GetID()] = settings.GetSegmentationNode() and settings.GetSegmentationNode().GetID()

    def watch_new(_scene: Node, _event: str, node: Node) -> None:
        if node.IsA(segment_editor.SETTINGS_CLASS) or node.IsA(sequences.BROWSER_CLASS):
            watch()

    watch_new.CallDataType = vtk.VTK_OBJECT  # type: ignore[attr-defined]
    observers.addObserver(slicer.mrmlScene, slicer.vtkMRMLScene.NodeAddedEvent, watch_new)
    observers.addObserver(slicer.mrmlScene, slicer.vtkMRMLScene.EndBatchProcessEvent, watch)
    watch()
    return observers


def _follow_frame(browser: Node, _event: str) -> None:
    if slicer.mrmlScene.IsBatchProcessing():
        return
    reviews = [
        each for each in ReviewNode.all() if each.frame and each.ct_node and browser.GetSequenceNode(each.ct_node)
    ]
    for proxy in {each.ct_node for each in reviews}:
        frame = sequences.selected_frame(proxy)
        nodes = {
            node: each.frame for each in reviews if each.ct_node is proxy and (node := each.linked("segmentation"))
        }
        own = next((node for node in reversed(nodes) if nodes[node] == frame), None)
        others = [node for node in nodes if nodes[node] != frame]
        if shown := [node for node in others if node.GetDisplayVisibility()]:
            for node in filter(None, (*shown, own)):
                node.SetDisplayVisibility(node is own)
        editors = slicer.util.getNodesByClass(segment_editor.SETTINGS_CLASS)
        if any(settings.GetSegmentationNode() in others for settings in editors):
            segment_editor.follow_review(own, proxy)


def _show_frame_of(segmentation: Node) -> None:
    """Shows the frame of a segmentation chosen in Segment Editor, which would otherwise paint over another."""
    for review in ReviewNode.all():
        is_its = review.frame and review.linked("segmentation") is segmentation
        if is_its and sequences.selected_frame(review.ct_node) != review.frame:
            sequences.show_frame(review.ct_node, review.frame)
