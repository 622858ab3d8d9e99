"""Slicer's layouts, and our own: two large axial views above the coronal, the sagittal and, on request, the 3D view."""

import slicer

from LungCancerSegLib.slicer_ui.mrml.scene import Node

AXIAL, SECOND_AXIAL, CORONAL, SAGITTAL = "Red", "LungCancerSegAxial", "Green", "Yellow"
THREE_D = "1"
OURS, OURS_WITH_3D = 7421, 7422
"""Any numbers that no other extension gives its layouts."""

_AXIAL_SHARE = 0.66


def layout_node() -> Node:
    """None in a Slicer without a window."""
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode") if slicer.app.layoutManager() else None


def is_ours() -> bool:
    node = layout_node()
    return bool(node) and node.GetViewArrangement() in (OURS, OURS_WITH_3D)


def show(layout: int) -> None:
    """Turns to that layout. Ours is left out of saved scenes, since Slicer shows no views for one that it lacks."""
    node = layout_node()
    if layout in (OURS, OURS_WITH_3D) and not node.IsLayoutDescription(layout):
        node.AddLayoutDescription(layout, _description(with_3d=layout == OURS_WITH_3D))
    slicer.app.layoutManager().setLayout(layout)
    keep_ours_unsaved()


def keep_ours_unsaved() -> None:
    layout_node().SetSaveWithScene(not is_ours())
    for node_class in ("vtkMRMLSliceNode", "vtkMRMLSliceCompositeNode"):
        if node := slicer.mrmlScene.GetSingletonNode(SECOND_AXIAL, node_class):
            node.SetSaveWithScene(False)


def _description(with_3d: bool) -> str:
    large = [_slice_view(AXIAL, "Axial", "R", "#F34A33"), _slice_view(SECOND_AXIAL, "Axial", "R", "#F34A33")]
    small = [_slice_view(CORONAL, "Coronal", "G", "#6EB04B"), _slice_view(SAGITTAL, "Sagittal", "Y", "#EDD54C")]
    if with_3d:
        small.append(f'<view class="vtkMRMLViewNode" singletontag="{THREE_D}"/>')
    rows = _row(large, _AXIAL_SHARE) + _row(small, 1 - _AXIAL_SHARE)
    return f'<layout type="vertical" split="true">{rows}</layout>'


def _row(views: list[str], share: float) -> str:
    items = "".join(f"<item>{view}</item>" for view in views)
    return f'<item splitSize="{round(1000 * share)}"><layout type="horizontal">{items}</layout></item>'


def _slice_view(name: str, orientation: str, label: str, colour: str) -> str:
    defaults = {"orientation": orientation, "viewlabel": label, "viewcolor": colour}
    properties = "".join(f'<property name="{key}" action="default">{text}</property>' for key, text in defaults.items())
    return f'<view class="vtkMRMLSliceNode" singletontag="{name}">{properties}</view>'
