"""One case of a batch while it is in the scene: its nodes, and the saving of its review."""

from contextlib import suppress
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.tags import SCAN_TAG, scan_tags
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.review.saved_reviews import ReviewVersion
from LungCancerSegLib.review.worklist_case import ReviewStatus, WorklistCase, review_status, start_review
from LungCancerSegLib.slicer_ui.mrml import dicom_source, geometry, reference_nodes, segments, views
from LungCancerSegLib.slicer_ui.mrml.reference_nodes import is_drawn_on, is_untouched_copy_for
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene, remove_node
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher


class ShownCase:
    """A case in the scene. `unsaved` says why the last save failed, and `rivals` are the conflicting versions then."""

    def __init__(self, scene: SceneWatcher, case: WorklistCase, version_key: str = "") -> None:
        """Adds the case to the scene. Raises InputError, and adds nothing, if its saved review cannot be read."""
        try:
            started = start_review(case, version_key=version_key)
            self.rivals: list[ReviewVersion] = started.saved.conflicting_versions()
        except OSError as error:
            raise InputError(_("Its saved review cannot be read: {reason}.").format(reason=error.strerror)) from error
        self.name, self.export_folder, self.dicom_folder = case.name, case.export_folder, case.dicom_folder
        self.newer_result = started.newer_result
        self.unsaved = ""
        self._folder, self._scan, self._saved = Path(case.folder), case.scan, started.saved

        ct_node = geometry.add_ct(case.ct, case.name, LUNG_WINDOW)
        ct_node.SetName(case.name)
        dicom_source.remember_files(ct_node, case.dicom_paths)
        views.show_alone(ct_node)
        scene.choose(ct_node)
        assert scene.current is not None
        self.opened: OpenReview = scene.current
        self.opened.contour_files = case.contour_files
        self.opened.review.history = started.review.history
        unlisted = () if self.opened.listing.runs else case.warnings
        self.warnings = [*started.warnings, *map(str, unlisted), *filter(None, [self.opened.warning])]
        self._saved_contents = self.opened.contents
        self._contents_when_emptied: object = None
        self.opened.publish()
        self._had_contours = self.opened.segmentation_node is not None
        scene.change(_show_first, self.opened)

    @property
    def is_in_scene(self) -> bool:
        return is_in_scene(self.opened.ct_node)

    @property
    def status(self) -> tuple[ReviewStatus, str]:
        return review_status(self._folder, self._scan)

    def has_work_to_save(self) -> bool:
        """Whether there is work to save. Deleting the whole segmentation only tidies the scene, and is not saved."""
        has_contours = self.opened.segmentation_node is not None
        if self._had_contours and not has_contours and not self.opened.listing.listed:
            self._contents_when_emptied = self.opened.contents
        self._had_contours = has_contours
        return self.opened.contents not in (self._saved_contents, self._contents_when_emptied)

    def save(self) -> bool:
        self.has_work_to_save()
        if self.opened.contents == self._contents_when_emptied:
            return not self.unsaved
        self._saved_contents = self.opened.contents
        try:
            self._saved.save(self.opened.review)
        except InputError as error:
            self.unsaved = str(error)
            return False
        self.unsaved = ""
        with suppress(InputError, OSError):  # the status says so
            self.rivals = self._saved.conflicting_versions()
        return True

    def prefer(self) -> None:
        """Makes this review count in place of the conflicting versions that the user has been shown."""
        self._saved.prefer(self.opened.review, self.rivals)
        self.save()

    def note_export(self) -> None:
        if self.save() and self.opened.export_folder:
            try:
                self._saved.note_export(self._saved.version)
            except OSError as error:
                text = _("The batch's folder could not note this export: {reason}.")
                raise InputError(text.format(reason=error.strerror)) from error

    def remove(self) -> None:
        """Removes what the worklist added. A volume whose voxels or position the user has changed is theirs by now."""
        ct_node, stored = self.opened.ct_node, self.opened.stored
        if self.is_in_scene and not self.opened.reload_ct():
            return
        own = [stored.linked("table"), stored.linked("segmentation")]
        segmentations = list(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) if self.is_in_scene else []
        for node in segmentations:
            if is_untouched_copy_for(node, ct_node):
                own.append(node)
            elif node not in own and (node is self.opened.reference.node or is_drawn_on(node, ct_node)):
                self._set_aside(node, ct_node)
        for node in [stored.node, *own, ct_node]:
            remove_node(node)

    def _set_aside(self, node: Node, ct_node: Node) -> None:
        """Hides the user's own segmentation and tags its scan, which keeps it from another patient's scores."""
        reference_nodes.restore_look(node)
        node.SetDisplayVisibility(False)
        if not is_drawn_on(node, ct_node):
            return
        for key in node.GetSegmentation().GetSegmentIDs():
            if not segments.tags_of(node, key).get(SCAN_TAG):
                for tag, value in scan_tags(self._scan).items():
                    node.GetSegmentation().GetSegment(key).SetTag(tag, value)


def _show_first(opened: OpenReview) -> None:
    if first := opened.listing.first_to_review:
        opened.show([first.key])
