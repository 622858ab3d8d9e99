"""Reference segmentations in the scene: copying them from files, keeping them on their CT, and outlining them."""

import json
from collections.abc import Iterator, Sequence

import slicer

from LungCancerSegLib.files.contours.tags import DETAILS_TAG, details_tag
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, segments
from LungCancerSegLib.slicer_ui.mrml.geometry import is_acquisition_transform, mask_stamp, volume_of
from LungCancerSegLib.slicer_ui.mrml.patients import unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import Node, remove_node

COLOUR = (1.0, 0.15, 0.15)

# None is green, which is for accepted contours.
_COLOURS = (COLOUR, (1.0, 0.6, 0.1), (1.0, 0.3, 0.9), (0.3, 0.85, 1.0), (0.25, 0.35, 1.0), (0.7, 0.5, 1.0))
_OUTLINE = {"Visibility2DFill": False, "Visibility2DOutline": True, "SliceIntersectionThickness": 2, "Opacity3D": 0.3}


def add_copy(name: str, source: str, ct_node: Node) -> Node:
    """Adds an empty, hidden segmentation, in place of any untouched copy from the same `source`."""
    for earlier in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if earlier.GetAttribute(mrml_keys.OPENED_FROM) == source and is_untouched_copy_for(earlier, ct_node):
            remove_node(earlier)
    node = segments.add_segmentation(name, ct_node)
    node.SetDisplayVisibility(False)
    node.SetAttribute(mrml_keys.OPENED_FROM, source)
    return node


def add_contours(node: Node, contours: Sequence[Segment], ct_node: Node, lattice: Grid) -> Iterator[None]:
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


def follow_ct(segmentation: Node, ct_node: Node) -> None:
    """Puts the segmentation under the CT's transform, unless the user has given it a place of its own.

    It has one if it is under another transform than the one that it last shared with the CT, or if it was drawn on
    another volume, to which the CT may have been registered.
    """
    ct, own, wanted = volume_of(ct_node), segmentation.GetParentTransformNode(), ct_node.GetParentTransformNode()
    if ct is None:
        return
    if is_acquisition_transform(wanted, ct):
        wanted = wanted.GetParentTransformNode()  # a contour file's points are in their true places already
    # Hardening moves the transform into the CT's grid, and the segmentation must then stay under it.
    grid = repr((ct.grid.shape, (ct.grid.affine.round(2) + 0.0).tolist()))
    is_same_grid = segmentation.GetAttribute(mrml_keys.SHARED_GRID) == grid
    shared = segmentation.GetNodeReference(mrml_keys.SHARED_TRANSFORM_ROLE) if is_same_grid else None
    if own is not wanted:
        if own is not shared or _is_drawn_on_another(segmentation, ct_node):
            return
        segmentation.SetAndObserveTransformNodeID(wanted.GetID() if wanted else None)
    if shared is not wanted:
        segmentation.SetNodeReferenceID(mrml_keys.SHARED_TRANSFORM_ROLE, wanted.GetID() if wanted else None)
        segmentation.SetAttribute(mrml_keys.SHARED_GRID, grid)


def _is_drawn_on_another(segmentation: Node, ct_node: Node) -> bool:
    volume = segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
    is_volume = volume is not None and volume.GetClassName() == ct_node.GetClassName()
    return is_volume and unstraightened(volume) is not unstraightened(ct_node)


def colour_of(segment_id: str, shown_ids: Sequence[str]) -> Colour:
    """A segment's outline colour. The first is red and the others differ, so that observers can be told apart."""
    return _COLOURS[shown_ids.index(segment_id) % len(_COLOURS)] if segment_id in shown_ids else COLOUR


def outline(segmentation: Node, segment_ids: Sequence[str]) -> None:
    """Shows only these segments, as outlines that hide no contour. A saved copy keeps their own colours."""
    segmentation.CreateDefaultDisplayNodes()
    display, all_ids = segmentation.GetDisplayNode(), segmentation.GetSegmentation().GetSegmentIDs()
    with slicer.util.NodeModify(display):
        if not display.GetAttribute(mrml_keys.OWN_LOOK):
            settings = {name: getattr(display, f"Get{name}")() for name in _OUTLINE}
            hidden = [key for key in all_ids if not display.GetSegmentVisibility(key)]
            display.SetAttribute(mrml_keys.OWN_LOOK, json.dumps([settings, hidden]))
        for name, value in _OUTLINE.items():
            getattr(display, f"Set{name}")(value)
        for key in all_ids:
            display.SetSegmentVisibility(key, key in segment_ids)
            display.SetSegmentOverrideColor(key, *colour_of(key, segment_ids))


def restore_look(segmentation: Node) -> None:
    display = segmentation.GetDisplayNode()
    if not (display and display.GetAttribute(mrml_keys.OWN_LOOK)):
        return
    settings, hidden = json.loads(display.GetAttribute(mrml_keys.OWN_LOOK))
    with slicer.util.NodeModify(display):
        display.RemoveAttribute(mrml_keys.OWN_LOOK)
        for name in _OUTLINE:
            getattr(display, f"Set{name}")(settings[name])
        for key in segmentation.GetSegmentation().GetSegmentIDs():
            display.SetSegmentVisibility(key, key not in hidden)
            display.UnsetSegmentOverrideColor(key)
