"""Nodes of Slicer's scene. This loads with Slicer itself, so it imports nothing slow."""

from typing import Any

import slicer

Node = Any

CT_CLASS = "vtkMRMLScalarVolumeNode"


def is_in_scene(node: Node) -> bool:
    return node is not None and slicer.mrmlScene.GetNodeByID(node.GetID()) is node


def add_node(node_class: str, name: str) -> Node:
    return slicer.mrmlScene.AddNewNodeByClass(node_class, slicer.mrmlScene.GenerateUniqueName(name))
