"""Contours from files, put into the scene as one segmentation."""

from collections.abc import Iterator, Sequence

import slicer

from LungCancerSegLib.files.contours.tags import DETAILS_TAG, details_tag
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, segments
from LungCancerSegLib.slicer_ui.mrml.geometry import mask_stamp
from LungCancerSegLib.slicer_ui.mrml.scene import Node, remove_node


def add_copy(name: str, source: str, ct_node: Node) -> Node:
    """Empty and hidden. It takes the place of an untouched copy from the same `source`."""
    for earlier in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if earlier.GetAttribute(mrml_keys.OPENED_FROM) == source and is_untouched_copy_for(earlier, ct_node):
            remove_node(earlier)
    node = segments.add_segmentation(name, ct_node)
    node.SetDisplayVisibility(False)
    node.SetAttribute(mrml_keys.OPENED_FROM, source)
    return node


def filling(node: Node, contours: Sequence[Segment], ct_node: Node, lattice: Grid) -> Iterator[None]:
    """Adds one contour at each step, so that the window can stay alive between steps."""
    for number, contour in enumerate(contours, 1):
        segment = slicer.vtkSegment()
        segment.SetName(contour.name)
        segment.SetColor(*contour.colour)
        segment.SetTag(DETAILS_TAG, details_tag(contour)[DETAILS_TAG])
        segments.write_mask(node, f"Segment_{number}", contour.mask, lattice, segment)
        yield
    node.SetAttribute(mrml_keys.CONTENTS_AS_OPENED, _contents(node, ct_node))


def name_for_reports(segmentation: Node, key: str) -> str:
    """The segment's name, or its number if it was named after a file or a volume, which may bear the patient's name."""
    name = segmentation.GetSegmentation().GetSegment(key).GetName() or key
    is_of_a_file = f"{name.partition(': ')[0]}." in (segmentation.GetAttribute(mrml_keys.OPENED_FROM) or "")
    if is_of_a_file or slicer.mrmlScene.GetFirstNodeByName(name):
        return f"Reference {segmentation.GetSegmentation().GetSegmentIndex(key) + 1}"
    return name


def is_drawn_on(segmentation: Node, ct_node: Node) -> bool:
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole()) is ct_node


def is_copy(node: Node) -> bool:
    return bool(node.GetAttribute(mrml_keys.CONTENTS_AS_OPENED))


def is_untouched_copy_for(node: Node, ct_node: Node) -> bool:
    """Whether it holds nothing but what its files still hold."""
    return is_drawn_on(node, ct_node) and node.GetAttribute(mrml_keys.CONTENTS_AS_OPENED) == _contents(node, ct_node)


def _contents(node: Node, ct_node: Node) -> str:
    segmentation = node.GetSegmentation()
    keys = segmentation.GetSegmentIDs()
    return repr([(segmentation.GetSegment(key).GetName(), mask_stamp(node, key, ct_node)) for key in keys])
