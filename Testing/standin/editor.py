"""Segment Editor without its widgets: its real logic does the editing, and the habits of its widgets are copied."""

import types

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

_SETTINGS_CLASS = "vtkMRMLSegmentEditorNode"


class qMRMLSegmentEditorWidget(QtWidgets.QWidget):
    def __init__(self, application):
        super().__init__()
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLApplicationLogic(application)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetMaximumNumberOfUndoStates(10)
        self.setAttribute(QtCore.Qt.WidgetAttribute.WA_DontShowOnScreen)
        self._table = _SegmentTable()
        QtWidgets.QPushButton(self, objectName="RemoveSegmentButton").clicked.connect(self._remove_segment)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeRemovedEvent, self._on_removal)

    undoEnabled = QtCore.Property(bool, lambda _self: True, lambda self, _on: self._logic.ClearUndoState())

    def mrmlSegmentEditorNode(self):
        return self._logic.GetSegmentEditorNode()

    def segmentationNode(self):
        return self._logic.GetSegmentationNode()

    def sourceVolumeNode(self):
        return self._logic.GetSourceVolumeNode()

    def setSegmentationNode(self, node):
        """As in Slicer, the volume that it was drawn on becomes the source, and is put on the screen."""
        if node is self.segmentationNode():
            return
        self._logic.SetSegmentationNode(node)
        self._table.show(node)
        if volume := node and node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()):
            self.setSourceVolumeNode(volume)

    def setSourceVolumeNode(self, node):
        assert self.segmentationNode(), "Slicer ignores a source volume that comes before the segmentation"
        if node is not self.sourceVolumeNode():
            self._logic.SetSourceVolumeNode(node)
            if node:
                slicer.util.setSliceViewerLayers(background=node)

    def setCurrentSegmentID(self, segment_id):
        assert self._logic.GetSegmentation().GetSegment(segment_id), f"There is no segment {segment_id}"
        self._logic.SetCurrentSegmentID(segment_id)

    def _remove_segment(self):
        """It goes on to another segment."""
        segmentation = self._logic.GetSegmentation()
        segmentation.RemoveSegment(self.mrmlSegmentEditorNode().GetSelectedSegmentID())
        self._logic.SetCurrentSegmentID(next(iter(segmentation.GetSegmentIDs()), ""))

    def _enter(self):
        settings = slicer.mrmlScene.GetSingletonNode("SegmentEditor", _SETTINGS_CLASS)
        if settings is None:
            settings = slicer.vtkMRMLSegmentEditorNode()
            settings.SetSingletonTag("SegmentEditor")
            slicer.mrmlScene.AddNode(settings)
        self._logic.SetSegmentEditorNode(settings)
        self._table.show(self.segmentationNode())
        if not self.segmentationNode():
            self.setSegmentationNode(slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentationNode"))

    def _reset(self):
        self.hide()
        self._table.show(None)
        if settings := self.mrmlSegmentEditorNode():
            self._logic.SetSegmentEditorNode(None)
            slicer.mrmlScene.RemoveNode(settings)

    def _on_removal(self, *_event):
        """Its selector moves on to another segmentation."""
        scene, node = slicer.mrmlScene, self._table.node
        if node and not scene.IsBatchProcessing() and not scene.IsNodePresent(node):
            self._table.show(held := self.segmentationNode())  # a scene that was loaded since may have brought one
            self.setSegmentationNode(held or scene.GetFirstNodeByClass("vtkMRMLSegmentationNode"))

    def _stroke(self, labelmap, erase):
        """As the Paint and Erase effects do."""
        logic = self._logic
        logic.SaveStateForUndo()
        mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
        logic.ModifySegmentByLabelmap(
            logic.GetSegmentationNode(), logic.GetCurrentSegmentID(), labelmap, mode, False, False
        )

    def _press(self, button):
        enabled = getattr(self._logic, f"Can{button.capitalize()}")()
        if enabled:
            getattr(self._logic, button.capitalize())()
        return enabled


class _SegmentTable:
    """Told of a new name and a new colour at once, Slicer's table writes the old colour and terminology back."""

    def __init__(self):
        self.node, self._rows, self._tag = None, {}, None

    def show(self, node):
        if self.node:
            self.node.RemoveObserver(self._tag)
        self.node, self._rows = node, {}
        if node:
            self._tag = node.AddObserver(slicer.vtkSegmentation.SegmentModified, self._on_change)
            self._on_change()

    @vtk.calldata_type(vtk.VTK_STRING)
    def _on_change(self, _node=None, _event=None, changed_id=None):
        segmentation = self.node.GetSegmentation()
        for key in segmentation.GetSegmentIDs():
            segment = segmentation.GetSegment(key)
            name, colour, terminology = self._rows.get(key) or _row(segment)
            self._rows[key] = _row(segment)
            if changed_id is None and name != segment.GetName():
                segment.SetColor(colour)
                segment.SetTerminology(terminology)


def _row(segment):
    return segment.GetName(), segment.GetColor(), segment.GetTerminology()


def editor_module(editor):
    """What `slicer.modules.segmenteditor` is."""
    widget = types.SimpleNamespace(editor=editor)
    return types.SimpleNamespace(widgetRepresentation=lambda: types.SimpleNamespace(self=lambda: widget))
