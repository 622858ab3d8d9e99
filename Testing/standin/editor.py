"""Segment Editor without its widgets: its real logic edits what the panel has opened in it."""

import types

import slicer
from PySide6 import QtCore


class qMRMLSegmentEditorWidget(QtCore.QObject):
    def __init__(self, application):
        super().__init__()
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLApplicationLogic(application)
        self._logic.SetMRMLScene(slicer.mrmlScene)

    def setSegmentationNode(self, node):
        settings = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentEditorNode")
        self._logic.SetSegmentEditorNode(settings or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
        self._logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        assert self._logic.GetSegmentationNode(), "Slicer ignores a source volume that comes before the segmentation"
        self._logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, segment_id):
        assert self._logic.GetSegmentation().GetSegment(segment_id), f"There is no segment {segment_id}"
        self._logic.SetCurrentSegmentID(segment_id)

    def _stroke(self, labelmap, erase):
        """As the Paint and Erase effects do."""
        logic = self._logic
        mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
        logic.ModifySegmentByLabelmap(
            logic.GetSegmentationNode(), logic.GetCurrentSegmentID(), labelmap, mode, False, False
        )


def editor_module(editor):
    """What `slicer.modules.segmenteditor` is."""
    widget = types.SimpleNamespace(editor=editor)
    return types.SimpleNamespace(widgetRepresentation=lambda: types.SimpleNamespace(self=lambda: widget))
