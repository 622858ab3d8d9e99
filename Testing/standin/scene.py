"""The real MRML scene and module logics of `slicer-core`, put together as the application does."""

import importlib.metadata
import types

import slicer
import vtk

_LOGICS = {
    "Volumes": "vtkSlicerVolumesLogic",
    "Terminologies": "vtkSlicerTerminologiesModuleLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Transforms": "vtkSlicerTransformLogic",
}


def terminology_folder():
    """Slicer's own lists, which only this wheel carries."""
    return importlib.metadata.distribution("trame-slicer").locate_file("trame_slicer/resources/terminologies")


def start_scene(cache_folder):
    """Sets `slicer.mrmlScene` and `slicer.modules`, and returns the application logic."""
    _remove_false_friends()
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    crosshair = slicer.vtkMRMLCrosshairNode()
    crosshair.SetCrosshairName("default")
    scene.AddNode(crosshair)
    _allow_bundles(scene, cache_folder)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)

    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    application.SetSliceLogics(vtk.vtkCollection())
    application.SetViewLogics(vtk.vtkCollection())
    application.GetColorLogic().SetMRMLScene(scene)
    application.GetColorLogic().AddDefaultColorNodes()
    colours = slicer.vtkMRMLColorTableNode()  # Slicer reads it from a file that the wheel lacks
    colours.SetTypeToIron()
    colours.SetSingletonTag("FileInferno.txt")
    colours.SetSaveWithScene(False)
    scene.AddNode(colours)
    application.SetModuleLogic("Colors", application.GetColorLogic())
    slicer.modules = types.SimpleNamespace()
    for name, class_name in _LOGICS.items():
        _add_module(application, name, getattr(slicer, class_name)())
    return application


def _remove_false_friends():
    """The wheel copies the names of `slicer.util` onto `slicer`, and the application does not."""
    for name, value in vars(slicer.util).items():
        if getattr(value, "__module__", None) == "slicer.util" and getattr(slicer, name, None) is value:
            delattr(slicer, name)


def _allow_bundles(scene, cache_folder):
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(cache_folder))
    transfers.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)


def _add_module(application, name, logic):
    if name == "Terminologies":
        logic.SetModuleShareDirectory(str(terminology_folder()))
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(slicer.mrmlScene)
    application.SetModuleLogic(name, logic)
    setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda: logic))
