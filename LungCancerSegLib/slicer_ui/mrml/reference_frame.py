"""Keeping a reference on its CT when that is put under a transform."""

from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.geometry import is_acquisition_transform, volume_of
from LungCancerSegLib.slicer_ui.mrml.patients import unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import Node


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
