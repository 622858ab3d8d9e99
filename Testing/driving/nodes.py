"""Putting test data into the scene, and reading it back with Slicer's own functions instead of the module's."""

import shutil

import numpy as np
import SimpleITK
import slicer
import vtk

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def ras(point_lps):
    return [-point_lps[0], -point_lps[1], point_lps[2]]


def add_volume(ct, name="CT"):
    return slicer.util.addVolumeFromArray(ct.array, _FLIP @ ct.grid.ijk_to_lps, name)


def add_uneven_volume(array, origins_lps):
    """As Slicer loads it: an even stack, under a grid transform that takes each slice to its true place."""
    step_mm = (origins_lps[-1, 2] - origins_lps[0, 2]) / (len(array) - 1)
    grid = Grid.axial(array.shape, (step_mm, 1.5, 1.5), origins_lps[0])
    node = add_volume(Volume(array, grid), "Uneven")
    field, directions = vtk.vtkImageData(), vtk.vtkMatrix4x4()
    field.SetDimensions(2, 2, len(array))
    field.SetOrigin(node.GetOrigin())
    field.SetSpacing(1.5 * array.shape[2], 1.5 * array.shape[1], step_mm)
    field.AllocateScalars(vtk.VTK_DOUBLE, 3)
    shifts = (origins_lps - grid.to_lps([(k, 0, 0) for k in range(len(array))])) * (-1, -1, 1)
    vtk.util.numpy_support.vtk_to_numpy(field.GetPointData().GetScalars())[:] = np.repeat(shifts, 4, axis=0)
    node.GetIJKToRASDirectionMatrix(directions)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(directions)
    transform.SetDisplacementGridData(field)
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode", "Uneven acquisition transform")
    parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())
    return node


def add_dicom_files(folder):
    """As Add Data does, which knows no DICOM database."""
    files, names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), vtk.vtkStringArray()
    for file in files:
        names.InsertNextValue(file)
    return slicer.modules.volumes.logic().AddArchetypeScalarVolume(files[0], "Planning CT", 0, names)


def add_slices(images):
    """Axial DICOM images from foot to head, stacked evenly whatever they are."""
    first, last = images[0], images[-1]
    step_mm = (last.ImagePositionPatient[2] - first.ImagePositionPatient[2]) / (len(images) - 1)
    hu = np.array([image.pixel_array.astype(np.int16) + int(image.RescaleIntercept) for image in images])
    node = add_volume(Volume(hu, Grid.axial(hu.shape, (step_mm, *first.PixelSpacing), first.ImagePositionPatient)))
    node.SetAttribute("DICOM.instanceUIDs", " ".join(image.SOPInstanceUID for image in images))
    return node


def add_multi_volume(frames):
    """The nearest thing to a MultiVolume that Slicer's core has. Each frame is a list of DICOM images."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", "MultiVolume")
    stored = np.array([[image.pixel_array for image in frame] for frame in frames])
    slicer.util.updateVolumeFromArray(node, np.ascontiguousarray(np.moveaxis(stored, 0, -1)))
    node.SetAttribute("MultiVolume.NumberOfFrames", str(len(frames)))
    node.SetAttribute("DICOM.instanceUIDs", " ".join(image.SOPInstanceUID for frame in frames for image in frame))
    return node


def file_under_patient(node, patient_id, *others, name=""):
    """In the subject hierarchy, as the DICOM module does. Without an ID, as a subject made by hand."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient")
    if patient_id:
        hierarchy.SetItemAttribute(patient, "DICOM.PatientID", patient_id)
        hierarchy.SetItemAttribute(patient, "DICOM.PatientName", name)
    for each in (node, *others):
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(each) or hierarchy.CreateItem(patient, each), patient)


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


def in_axial_view():
    return slicer.mrmlScene.GetNodeByID(slicer.util.getNode("vtkMRMLSliceCompositeNodeRed").GetBackgroundVolumeID())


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


def add_sequence(volume_nodes, name="4D-CT", as_from_dicom=False):
    """Moves the volumes into a sequence, and returns its browser and its proxy volume.

    The proxy has a copy of each frame, or `as_from_dicom` shares the frame's voxels and is renamed after it.
    """
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
    for index, node in enumerate(volume_nodes):
        sequence.SetDataNodeAtValue(node, str(index))
        slicer.mrmlScene.RemoveNode(node)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{name} browser")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSaveChanges(sequence, as_from_dicom)
    browser.SetOverwriteProxyName(sequence, as_from_dicom)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    proxy = browser.GetProxyNode(sequence)
    slicer.util.setSliceViewerLayers(background=proxy, fit=True)
    return browser, proxy
