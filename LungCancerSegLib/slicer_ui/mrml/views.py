"""What the slice views and the 3D view show."""

from collections.abc import Sequence

import numpy as np
import slicer

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.distances import sampled_points_lps_mm
from LungCancerSegLib.slicer_ui.mrml import layouts
from LungCancerSegLib.slicer_ui.mrml.geometry import all_to_world_ras, to_world_ras
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

_CONTEXT_MM = 45
_NARROWEST_VIEW_MM = 140
_SIGHT_POINTS = 500


def composites() -> list[Node]:
    """The nodes that say which volumes each slice view shows. Our second axial view only follows them."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    return [node for node in nodes if node.GetLayoutName() != layouts.SECOND_AXIAL]


def composite_of(view_name: str) -> Node:
    return slicer.mrmlScene.GetSingletonNode(view_name, "vtkMRMLSliceCompositeNode")


def is_shown(ct_node: Node, view_name: str = "") -> bool:
    """Whether that slice view shows the volume, or else any."""
    own = filter(None, [composite_of(view_name)]) if view_name else composites()
    return any(ct_node.GetID() in (c.GetBackgroundVolumeID(), c.GetForegroundVolumeID()) for c in own)


def show_ct(ct_node: Node) -> None:
    """Shows the CT unless a view has it already, so that a fusion with PET stays as it is."""
    if not is_shown(ct_node):
        slicer.util.setSliceViewerLayers(background=ct_node, fit=True)


def show_alone(ct_node: Node) -> None:
    """Shows the CT with nothing of another scan over it."""
    slicer.util.setSliceViewerLayers(background=ct_node, foreground=None, label=None, fit=True)


def shown_ct() -> Node:
    shown = (composite.GetBackgroundVolumeID() for composite in composites())
    return next((slicer.mrmlScene.GetNodeByID(node_id) for node_id in shown if node_id), None)


def exchange(shown: Node, other: Node) -> None:
    """Shows another image of the 4D-CT in its place, with the same zoom and window."""
    if shown is other:
        return
    if display := shown.GetDisplayNode():
        set_window(other, window_of(display))
    for composite in composites():
        if composite.GetBackgroundVolumeID() == shown.GetID():
            composite.SetBackgroundVolumeID(other.GetID())
        elif composite.GetForegroundVolumeID() == shown.GetID() and composite.GetBackgroundVolumeID() != other.GetID():
            composite.SetForegroundVolumeID(other.GetID())


def show_only(shown: ReviewNode | None, also: Node = None) -> None:
    """Hides the contours and the reference of every other review, which would otherwise lie over this patient."""
    own = [*_contour_nodes(shown), also] if shown else []
    for review in ReviewNode.all():
        for node in _contour_nodes(review):
            node.SetDisplayVisibility(node in own)


def _contour_nodes(review: ReviewNode) -> list[Node]:
    return [node for node in (review.linked("segmentation"), review.linked("reference")) if node]


def zoom_to(ct_node: Node, mask: Volume) -> None:
    """Centres the views inside the mask, and shows all of it with its surroundings."""
    show_ct(ct_node)
    if not mask.array.any():
        return
    centre_lps_mm = inner_point_lps_mm(mask)
    reach_mm = float(np.abs(mask.grid.corners_lps_mm - centre_lps_mm).max())
    side_mm = max(2 * (reach_mm + _CONTEXT_MM), _NARROWEST_VIEW_MM)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        width, height, depth = view.GetFieldOfView()
        scale = side_mm / min(width, height)
        view.SetFieldOfView(width * scale, height * scale, depth)
    centre_on(ct_node, centre_lps_mm.tolist())


def centre_on(ct_node: Node, point_lps_mm: Sequence[float]) -> None:
    show_ct(ct_node)
    slicer.modules.markups.logic().JumpSlicesToLocation(*to_world_ras(ct_node, point_lps_mm), True)


def is_in_sight(ct_node: Node, mask: Volume) -> bool:
    """Whether a slice view on the screen shows some of the mask."""
    points_ras = all_to_world_ras(ct_node, sampled_points_lps_mm(mask, _SIGHT_POINTS)).reshape(-1, 3)
    for view in SliceView.all():
        if view.is_visible and is_shown(ct_node, view.name):
            pixels = view.plane.to_pixels(points_ras)
            in_frame = ((pixels >= 0) & (pixels < view.node.GetDimensions()[:2])).all(axis=1)
            on_slice = np.abs(view.plane.heights_mm(points_ras)) <= mask.grid.spacing_mm.max() / 2
            if (in_frame & on_slice).any():
                return True
    return False


def set_window(ct_node: Node, window_level: tuple[float, float]) -> None:
    ct_node.CreateDefaultDisplayNodes()
    display = ct_node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(*window_level)


def window_of(display: Node) -> tuple[float, float]:
    return display.GetWindow(), display.GetLevel()


def users_window(ct_node: Node) -> tuple[float, float] | None:
    """The (width, level) that the user has set. None while it is Slicer's choice, or the DICOM header's."""
    display = ct_node.GetDisplayNode()
    if display is None or display.GetAutoWindowLevel():
        return None
    window = window_of(display)
    from_header = display.GetNumberOfWindowLevelPresets() and (display.GetWindowPreset(0), display.GetLevelPreset(0))
    return None if window == from_header else window


def is_outlined(segmentation: Node) -> bool:
    return not (segmentation and segmentation.GetDisplayNode() and segmentation.GetDisplayNode().GetVisibility2DFill())


def set_outlined(segmentation: Node, outlined: bool) -> None:
    segmentation.CreateDefaultDisplayNodes()
    segmentation.GetDisplayNode().SetVisibility2DFill(not outlined)


def copy_look(segmentation: Node, other: Node) -> None:
    set_outlined(other, is_outlined(segmentation))
    if is_in_3d(other) and not is_in_3d(segmentation):
        other.RemoveClosedSurfaceRepresentation()
    elif is_in_3d(segmentation) and not is_in_3d(other):
        other.CreateClosedSurfaceRepresentation()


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
