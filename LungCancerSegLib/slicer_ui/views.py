"""What the slice views, the 3D view and Segment Editor show."""

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.geometry import Node, to_world_ras
from LungCancerSegLib.slicer_ui.store import Store

LUNG_WINDOW = (1600.0, -600.0)
MEDIASTINAL_WINDOW = (400.0, 20.0)
"""Width and level in HU."""


def composites() -> list[Node]:
    """The nodes that say which volumes each slice view shows."""
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def is_shown(ct_node: Node) -> bool:
    return any(ct_node.GetID() in (c.GetBackgroundVolumeID(), c.GetForegroundVolumeID()) for c in composites())


def show_ct(ct_node: Node) -> None:
    """Leaves a fusion with PET as it is."""
    if not is_shown(ct_node):
        slicer.util.setSliceViewerLayers(background=ct_node, fit=True)


def shown_ct() -> Node:
    shown = (composite.GetBackgroundVolumeID() for composite in composites())
    return next((slicer.mrmlScene.GetNodeByID(node_id) for node_id in shown if node_id), None)


def show_only(segmentation: Node) -> None:
    """Hides the contours of every other review, which would otherwise lie over this patient."""
    for store in Store.all():
        if node := store.linked("segmentation"):
            node.SetDisplayVisibility(node is segmentation)


def centre_on(ct_node: Node, mask: Volume) -> None:
    show_ct(ct_node)
    if mask.array.any():
        point = to_world_ras(ct_node, inner_point_lps_mm(mask).tolist())
        slicer.modules.markups.logic().JumpSlicesToLocation(*point, True)


def set_window(ct_node: Node, window_level: tuple[float, float]) -> None:
    ct_node.CreateDefaultDisplayNodes()
    display = ct_node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(*window_level)


def window_of(ct_node: Node) -> tuple[float, float] | None:
    """None while Slicer chooses it."""
    display = ct_node.GetDisplayNode()
    return (display.GetWindow(), display.GetLevel()) if display and not display.GetAutoWindowLevel() else None


def is_outlined(segmentation: Node) -> bool:
    return not (segmentation and segmentation.GetDisplayNode() and segmentation.GetDisplayNode().GetVisibility2DFill())


def set_outlined(segmentation: Node, outlined: bool) -> None:
    segmentation.CreateDefaultDisplayNodes()
    segmentation.GetDisplayNode().SetVisibility2DFill(not outlined)


def is_in_3d(segmentation: Node) -> bool:
    name = slicer.vtkSegmentationConverter.GetSegmentationClosedSurfaceRepresentationName()
    return bool(segmentation and segmentation.GetSegmentation().ContainsRepresentation(name))


def set_in_3d(segmentation: Node, shown: bool) -> None:
    if not shown:
        segmentation.RemoveClosedSurfaceRepresentation()
        return
    segmentation.CreateClosedSurfaceRepresentation()
    if slicer.app.layoutManager():
        slicer.util.resetThreeDViews()


def open_segment_editor(segmentation: Node, ct_node: Node, segment_id: str) -> None:
    if slicer.util.mainWindow() is None:
        raise InputError(_("Segment Editor needs Slicer's main window. Start Slicer with it."))
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(ct_node)
    editor.setCurrentSegmentID(segment_id)
