"""Putting test data into the scene, and reading it back with Slicer's own functions instead of the module's."""

import shutil

import numpy as np
import slicer
import vtk

from LungCancerSegLib.imaging.resample import resample

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def ras(point_lps):
    return [-point_lps[0], -point_lps[1], point_lps[2]]


def add_volume(ct, name="CT"):
    return slicer.util.addVolumeFromArray(ct.array, _FLIP @ ct.grid.ijk_to_lps, name)


def add_reference(ct_node, grid, masks, name="Reference"):
    """`masks` are by segment name."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(ct_node.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(ct_node)
    for label, mask in masks.items():
        segment_id = node.GetSegmentation().AddEmptySegment("", label, (1, 0, 0))
        voxels = resample(mask, grid, "nearest").array.astype(np.uint8)
        slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, node, segment_id, ct_node)
    return node


def segment_names(node):
    segmentation = node.GetSegmentation()
    return [segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()]


def segment_id(node, name):
    return node.GetSegmentation().GetSegmentIdBySegmentName(name)


def voxels(node, name, ct_node):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id(node, name), ct_node) > 0


def add_linear_transform():
    transform = vtk.vtkTransform()
    transform.Translate(30, -12, 9)
    transform.RotateZ(25)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(transform.GetMatrix())
    return node


def add_warp():
    before, after = vtk.vtkPoints(), vtk.vtkPoints()
    for corner in np.ndindex(2, 2, 2):
        before.InsertNextPoint(np.array(corner) * 240 - 120)
        after.InsertNextPoint(np.array(corner) * 240 - 110)
    before.InsertNextPoint(0, 0, 0)
    after.InsertNextPoint(22, 4, 10)
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetSourceLandmarks(before)
    spline.SetTargetLandmarks(after)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformToParent(spline)
    return node


def cache_sample(lung1_001, cache_folder):
    """Leaves the real patient where a download would have, so that Load sample needs no network."""
    for kind in ("ct", "rtstruct"):
        folder = cache_folder / "LungCancerSeg" / "LUNG1-001" / kind
        folder.mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(sorted((lung1_001 / kind).iterdir()), 1):
            shutil.copyfile(file, folder / f"{number:03}.dcm")
