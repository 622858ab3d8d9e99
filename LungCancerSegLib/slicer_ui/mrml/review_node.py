"""The hidden node in which the scene keeps one review, and which points to the other nodes of that review."""

from collections.abc import Mapping
from typing import Literal

import slicer

from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.scene import Node, add_node, is_in_scene

Link = Literal["ct", "segmentation", "frame", "reference", "table", "record"]

_CLASS = "vtkMRMLScriptedModuleNode"


class ReviewNode:
    """One review's hidden `node`, which is made when first needed. `frame` is an index value, for a sequence.

    Each image of a 4D-CT has a node of its own, and all but one link to the node that holds their "record".
    """

    def __init__(self, ct_node: Node, node: Node = None, frame: str = "") -> None:
        self.ct_node = ct_node
        self.node = node
        self.frame = frame or self.attribute(mrml_keys.FRAME)
        if node and frame:
            self.set_attribute(mrml_keys.FRAME, frame)

    @property
    def holder(self) -> Node:
        return self.linked("record") or self.node

    @classmethod
    def all(cls) -> list["ReviewNode"]:
        """The scene's reviews, oldest first. `ct_node` is None where the CT was deleted."""
        nodes = (node for node in slicer.util.getNodesByClass(_CLASS) if node.GetAttribute(mrml_keys.IS_REVIEW))
        return [cls(node.GetNodeReference("ct"), node) for node in nodes]

    def texts(self) -> dict[str, str]:
        return {name: self.holder.GetParameter(name) for name in self.holder.GetParameterNames()}

    def share_record_of(self, other: "ReviewNode", image_key: str) -> None:
        self._present_node().UnsetAllParameters()
        self.link("record", other.linked("record") or other._present_node())
        self.set_attribute(mrml_keys.IMAGE, image_key)

    def set_texts(self, texts: Mapping[str, str]) -> None:
        """Stores the record's texts. All but "record" are named by their hash, so those that are there already stay."""
        node = self.linked("record") or self._present_node()
        stored = set(node.GetParameterNames())
        with slicer.util.NodeModify(node):
            for name in stored - texts.keys():
                node.UnsetParameter(name)
            for name in texts.keys() - stored | {"record"}:
                node.SetParameter(name, texts[name])

    def linked(self, link: Link) -> Node:
        return self.node.GetNodeReference(link) if self.node else None

    def link(self, link: Link, node: Node) -> None:
        if node is not self.linked(link):
            self._present_node().SetNodeReferenceID(link, node.GetID() if node else None)

    def attribute(self, name: str) -> str:
        return (self.node.GetAttribute(name) if self.node else None) or ""

    def set_attribute(self, name: str, text: str) -> None:
        self._present_node().SetAttribute(name, text)

    def _present_node(self) -> Node:
        if not is_in_scene(self.node):
            self.node = add_node(_CLASS, "Lung review")
            self.node.SetAttribute(mrml_keys.IS_REVIEW, "1")
            self.node.SetNodeReferenceID("ct", self.ct_node.GetID())
            self.set_attribute(mrml_keys.FRAME, self.frame)
        return self.node


def is_review_segmentation(node: Node) -> bool:
    return node is not None and any(review.linked("segmentation") is node for review in ReviewNode.all())
