"""Slicer's nodes and timers. This loads with Slicer itself, so it imports nothing slow."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

Node = Any

CT_CLASS = "vtkMRMLScalarVolumeNode"


def is_in_scene(node: Node) -> bool:
    return node is not None and slicer.mrmlScene.GetNodeByID(node.GetID()) is node


def add_node(node_class: str, name: str) -> Node:
    return slicer.mrmlScene.AddNewNodeByClass(node_class, slicer.mrmlScene.GenerateUniqueName(name))


def remove_node(node: Node) -> None:
    """Removes the node with its display and storage nodes, which would otherwise stay behind."""
    if not is_in_scene(node):
        return
    count = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
    storage = node.GetStorageNode() if node.IsA("vtkMRMLStorableNode") else None
    for each in [node, *(node.GetNthDisplayNode(index) for index in range(count)), storage]:
        if is_in_scene(each):
            slicer.mrmlScene.RemoveNode(each)


def single_shot_timer(on_timeout: Callable[[], object]) -> qt.QTimer:
    """A timer that fires once for each `start`. Keep a reference to it, or it never fires."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", on_timeout)
    return timer
