"""Slicer's Segment Editor, made safe for a review's contours.

This loads with Slicer itself, since a saved review can be edited without the panel ever being opened.
"""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.repeats import drop_repeats
from LungCancerSegLib.slicer_ui.mrml.review_node import is_review_segmentation
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene

SETTINGS_CLASS = "vtkMRMLSegmentEditorNode"


def protect_contours(*_event: object) -> None:
    """Makes an editor allow overlap while it holds a review's segmentation, and restores the user's mode after."""
    if slicer.mrmlScene.IsBatchProcessing():
        return
    for settings in slicer.util.getNodesByClass(SETTINGS_CLASS):
        mode, users_mode = settings.GetOverwriteMode(), settings.GetAttribute(mrml_keys.USERS_OVERWRITE_MODE)
        if is_review_segmentation(settings.GetSegmentationNode()):
            if mode != settings.OverwriteNone:
                with slicer.util.NodeModify(settings):
                    settings.SetAttribute(mrml_keys.USERS_OVERWRITE_MODE, str(mode))
                    settings.SetOverwriteMode(settings.OverwriteNone)
        elif users_mode:
            with slicer.util.NodeModify(settings):
                settings.RemoveAttribute(mrml_keys.USERS_OVERWRITE_MODE)
                settings.SetOverwriteMode(int(users_mode))


def forget_undo_steps(segmentation: Node) -> None:
    """Empties the editor's history. Its undo restores all segments, and would take back the panel's changes."""
    for editor in _editors():
        if segmentation and editor.segmentationNode() is segmentation:
            editor.undoEnabled = True  # the only way from Python to empty its history


def move_on_from(segmentation: Node, segment_id: str, successor_id: str) -> None:
    """Selects the successor of a segment that is being replaced, or the next stroke would land on another contour."""
    forget_undo_steps(segmentation)
    for editor in _editors():
        settings = editor.mrmlSegmentEditorNode()
        if editor.segmentationNode() is segmentation and settings.GetSelectedSegmentID() == segment_id:
            editor.setCurrentSegmentID(successor_id)


def is_shown_on(segmentation: Node) -> bool:
    return any(editor.visible and editor.segmentationNode() is segmentation for editor in _editors())


def follow_review(segmentation: Node, ct_node: Node) -> None:
    """Turns editors from another review to this one, or they would paint on hidden contours of another scan.

    Left on none, Slicer's own editor would take the scene's first segmentation when it is next opened.
    """
    for editor in _editors():
        settings, held = editor.mrmlSegmentEditorNode(), editor.segmentationNode()
        is_vacant = held is None and is_in_scene(settings) and settings.GetSingletonTag() == "SegmentEditor"
        if held is not segmentation and (is_vacant or is_review_segmentation(held)):
            if held and not segmentation:
                editor.setSourceVolumeNode(None)  # or Slicer logs an error when that volume is deleted
            editor.setSegmentationNode(segmentation)
            if segmentation:
                editor.setSourceVolumeNode(ct_node)


def open_on(segmentation: Node, ct_node: Node, segment_id: str) -> None:
    if slicer.util.mainWindow() is None:
        raise InputError(_("Segment Editor needs Slicer's main window. Start Slicer with it."))
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(ct_node)
    editor.setCurrentSegmentID(segment_id)
    # Remove selects another contour, which the second half of a double click would remove too.
    drop_repeats(editor.findChild(qt.QWidget, "RemoveSegmentButton"))


def _editors() -> list[Node]:
    """All Segment Editor widgets, with those of other modules."""
    if not slicer.mrmlScene.GetFirstNodeByClass(SETTINGS_CLASS):
        return []
    return [widget for widget in slicer.app.allWidgets() if isinstance(widget, slicer.qMRMLSegmentEditorWidget)]
