"""Between Slicer's nodes (RAS, under parent transforms) and the library's volumes (LPS, in the CT's own frame)."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtk.util import numpy_support

from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.imaging.grid import RAS_LPS, Grid
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS, Node, add_node

_ROUNDING_MM = 0.11


def volume_of(node: Node) -> Volume | None:
    """A view of the voxels, without the parent transform. None while the node holds no scalar image."""
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfScalarComponents() != 1:
        return None
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return voxels_of(image, grid_of(image, matrix)) if image.GetNumberOfPoints() else None


def add_ct(ct: Volume, name: str, window_level: Sequence[float]) -> Node:
    """Adds a volume node with this window, which spares Slicer the histogram for a window of its own."""
    image = vtk.vtkImageData()
    image.SetDimensions(ct.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(ct.array.ravel(), deep=True))
    display = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeDisplayNode")
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevel(*window_level)
    node = add_node(CT_CLASS, name)
    node.SetIJKToRASMatrix(_ijk_to_ras(ct.grid))
    node.SetAndObserveImageData(image)
    node.SetAndObserveDisplayNodeID(display.GetID())
    return node


def file_beside(node: Node, other: Node) -> None:
    """Puts a new volume under the other's patient and study in the Data module."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if beside := hierarchy.GetItemByDataNode(other):
        parent = hierarchy.GetItemParent(beside)
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(parent, node), parent)


def is_acquisition_transform(parent: Node, volume: Volume) -> bool:
    """Whether it is Slicer's correction of uneven slices, which has a displacement at each corner of each slice."""
    warp = parent and parent.GetTransformToParentAs("vtkGridTransform", False)
    return bool(warp) and warp.GetDisplacementGrid().GetDimensions() == (2, 2, volume.grid.shape[0])


def acquired_origins_lps_mm(node: Node, ct: Volume) -> np.ndarray | None:
    """Each slice's true origin, if Slicer loaded a tilted or uneven series as an even stack under a correction."""
    parent = node.GetParentTransformNode()
    if not is_acquisition_transform(parent, ct):
        return None
    stacked = ct.grid.to_lps([(index, 0, 0) for index in range(ct.grid.shape[0])])
    acquired = np.array([_flipped(parent.GetTransformToParent().TransformPoint(_flipped(p))) for p in stacked])
    return acquired if np.abs(acquired - stacked).max() > _ROUNDING_MM else None


def to_world_ras(ct_node: Node, point_lps_mm: Sequence[float]) -> list[float]:
    world = [0.0] * 3
    ct_node.TransformPointToWorld(_flipped(point_lps_mm), world)
    return world


def all_to_world_ras(ct_node: Node, points_lps_mm: ArrayLike) -> np.ndarray:
    return np.array([to_world_ras(ct_node, point) for point in np.asarray(points_lps_mm).tolist()])


def all_from_world_ras(ct_node: Node, points_ras_mm: ArrayLike) -> np.ndarray:
    points_lps_mm, local = [], [0.0] * 3
    for point in np.asarray(points_ras_mm).tolist():
        ct_node.TransformPointFromWorld(point, local)
        points_lps_mm.append(_flipped(local))
    return np.array(points_lps_mm)


def labelmap_of(mask: Volume, lattice: Grid) -> Node:
    """The mask as a cropped labelmap with the CT's geometry, so that nothing in Slicer resamples it."""
    mask = mask_on(mask, lattice)
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(_ijk_to_ras(lattice))
    if not mask.array.any():
        image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        return image
    image.SetExtent([end for part in lattice.box_around(mask.grid)[::-1] for end in (part.start, part.stop - 1)])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(mask.array.ravel().view(np.uint8), deep=True))
    return image


def mask_stamp(node: Node, segment_id: str, ct_node: Node) -> object:
    """A value that stays equal for as long as `mask_of` would give the same."""
    segment, image = _labelmap(node, segment_id, ct_node)
    voxels = image and (image.GetMTime(), segment.GetLabelValue())
    if node.GetParentTransformNode() is ct_node.GetParentTransformNode():
        return voxels
    parents = (node.GetParentTransformNode(), ct_node.GetParentTransformNode())
    return voxels, [parent and (parent.GetID(), parent.GetTransformToWorldMTime()) for parent in parents]


def mask_of(node: Node, segment_id: str, ct_node: Node) -> Volume:
    """A cropped copy of the segment, where it is seen to lie on the CT."""
    segment, image = _labelmap(node, segment_id, ct_node)
    mask = _cropped(image, segment.GetLabelValue())
    parent, ct_parent = node.GetParentTransformNode(), ct_node.GetParentTransformNode()
    if parent is ct_parent or not mask.array.any():
        return mask
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(parent, ct_parent, transform)
    moved = labelmap_of(mask, mask.grid)
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(moved, transform)
    return _cropped(moved, 1)


def _labelmap(node: Node, segment_id: str, ct_node: Node) -> tuple[Node, Node]:
    """The segment and its labelmap. Structure sets come as contours or surfaces, and get their voxels here."""
    name = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
    if not node.GetSegmentation().ContainsRepresentation(name):
        setting = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
        if not node.GetSegmentation().GetConversionParameter(setting):
            node.SetReferenceImageGeometryParameterFromVolumeNode(ct_node)
        node.CreateBinaryLabelmapRepresentation()
    segment = node.GetSegmentation().GetSegment(segment_id)
    return segment, segment.GetRepresentation(name)


def _cropped(image: Node, label: int) -> Volume:
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return empty_mask(Grid.axial((1, 1, 1), (1, 1, 1)))
    layer = voxels_of(image, grid_of(image))
    return layer.with_array(layer.array == label).trimmed()


def grid_of(image: Node, ijk_to_ras: Node = None) -> Grid:
    """The grid of a VTK image's extent. An oriented image knows its own matrix."""
    if ijk_to_ras is None:
        image.GetImageToWorldMatrix(ijk_to_ras := vtk.vtkMatrix4x4())
    extent = np.reshape(image.GetExtent(), (3, 2))[::-1].tolist()
    lattice = Grid.from_ijk_to_lps((1, 1, 1), RAS_LPS @ slicer.util.arrayFromVTKMatrix(ijk_to_ras))
    return lattice.crop(tuple(slice(first, last + 1) for first, last in extent))


def voxels_of(image: Node, grid: Grid) -> Volume:
    return Volume(numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(grid.shape), grid)


def _ijk_to_ras(grid: Grid) -> Node:
    return slicer.util.vtkMatrixFromArray(RAS_LPS @ grid.ijk_to_lps)


def _flipped(point: Sequence[float]) -> list[float]:
    """Converts RAS to LPS, and back."""
    return [-float(point[0]), -float(point[1]), float(point[2])]
