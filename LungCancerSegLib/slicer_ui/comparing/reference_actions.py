"""The department's own contours: finding them, scoring the review against them, and copying one to correct."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.contours.conventions import target_of
from LungCancerSegLib.files.contours.tags import with_details
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.review.comparison import Comparison, ReferenceUse
from LungCancerSegLib.slicer_ui.mrml import dicom_source, reference_nodes
from LungCancerSegLib.slicer_ui.mrml.geometry import mask_of
from LungCancerSegLib.slicer_ui.mrml.patients import check_belongs_with, unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene, remove_node
from LungCancerSegLib.slicer_ui.mrml.segments import tags_of
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, no_job, open_review
from LungCancerSegLib.slicer_ui.state.events import INTERACTION, Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.straightening import after_straightening
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job

_DONE = object()


class ReferenceActions(Feature):
    """The actions on reference contours: `logic.references`.

    It looks for each CT's structure sets and SEGs, beside its files and in Slicer's DICOM database. They follow in
    `current.contour_files`. A CT that cannot be read has none, and Run says why.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._additions: deque[Iterator[None]] = deque()
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._add_more)
        due = Changed.REVIEW | Changed.SCENE | Changed.JOB | Changed.PHASES | Changed.REFERENCE
        self._events.on(due, self._find_files_if_due)
        self._events.on(Changed.REVIEW | Changed.REFERENCE | INTERACTION, self._compare_if_due)

    @property
    def is_busy(self) -> bool:
        """Whether contours that have been read are still being put into the scene."""
        return bool(self._additions)

    def find_files_again(self) -> None:
        """Searches again, for files that have been written or imported since the CT was chosen."""
        if self._scene.current:
            self._scene.current.were_files_sought = False
            self._scene.synchronise_soon()

    @action(
        _("Open…"),
        _("Reads an RTSTRUCT, a DICOM SEG, a .seg.nrrd or label volumes. Choose several for several observers."),
        needs=[open_review, no_job],
        after_corrections=True,
    )
    def open_files(self, paths: Sequence[str | PathLike[str]]) -> bool:
        """Makes their contours the reference: RTSTRUCT, SEG, .seg.nrrd or label volumes. The files are only read."""
        request = jobs.ReadContours(tuple(str(Path(path).absolute()) for path in paths))

        def start(opened: OpenReview) -> None:
            self._runner.start(request, _("Reading"), partial(self._arrived, opened, " ".join(request.paths)), opened)

        return after_straightening(self._session, start)

    @action(needs=[open_review], after_corrections=True)
    def take_up(self, segmentation: Node, segment_id: str) -> bool:
        """Lists a copy of the segment as a pending contour."""

        def adopt(opened: OpenReview) -> None:
            check_belongs_with(segmentation, [segment_id], opened.ct_node, opened.scan_sha256)
            reference_nodes.follow_ct(segmentation, opened.ct_node)
            segment = segmentation.GetSegmentation().GetSegment(segment_id)
            mask = mask_of(segmentation, segment_id, opened.ct_node)
            contour = with_details(Segment(segment.GetName() or segment_id, mask), tags_of(segmentation, segment_id))
            name = reference_nodes.name_for_reports(segmentation, segment_id)
            opened.show([opened.review.adopt(name, mask, contour)])
            text = _("{title} is a copy of {name}, for you to correct.")
            self._scene.say(text.format(title=opened.selected_entries[0].title, name=segment.GetName()))

        return after_straightening(self._session, adopt)

    @action(needs=[open_review])
    def set_use(self, use: ReferenceUse) -> bool:
        """Sets whether several references are observers or separate lesions, and how observers are combined."""
        return self._scene.change(lambda opened: opened.reference.set_use(use))

    def close(self) -> None:
        self._timer.stop()
        self._additions.clear()

    def _compare_if_due(self) -> None:
        """Asks for new scores, unless a prompt would have to wait for them. Outdated ones are asked for again."""
        review = self._scene.current
        if review is None or not review.reference.is_due:
            return
        if self._session.is_interactive() or self._runner.client.has_job(jobs.Compare):
            return
        inputs = review.reference.inputs

        def arrived(comparison: Comparison | None, failure: str = "") -> None:
            if review is self._scene.current and review.reference.inputs is inputs and is_in_scene(review.ct_node):
                review.reference.show(comparison, failure)
            self._events.send(Changed.REFERENCE)

        request = jobs.Compare(review.listing, review.reference.segments(), review.reference.use)
        self._runner.submit(Job(request, arrived, lambda reason: arrived(None, reason)))

    def _find_files_if_due(self) -> None:
        """Looks for contour files, but not while phases are played, since each search sends its CT to the worker."""
        for opened in (self._scene.planning, self._scene.current):
            if opened and is_in_scene(opened.ct_node) and not self._session.is_playing():
                self._find_files(opened)

    def _find_files(self, opened: OpenReview) -> None:
        if opened.were_files_sought or self._runner.client.has_job(jobs.FindContourFiles):
            return
        if not dicom_source.dicom_folder(opened.dicom_node):
            return
        opened.were_files_sought = True

        def arrived(found: tuple[ContourFileChoice, ...]) -> None:
            opened.contour_files = _joined(found, [file for file in opened.contour_files if Path(file.path).exists()])
            self._events.send(Changed.REFERENCE)

        candidate_paths = dicom_source.patients_contour_files(unstraightened(opened.dicom_node))
        self._runner.submit(Job(jobs.FindContourFiles(candidate_paths), arrived, lambda _error: arrived(())), opened)

    def _arrived(self, opened: OpenReview, source: str, read: jobs.ContoursRead) -> None:
        self._additions.append(self._add(opened, source, read))
        self._timer.start(0)

    def _add_more(self) -> None:
        if not self._additions:
            self._timer.stop()
        elif next(self._additions[0], _DONE) is _DONE:
            self._additions.popleft()
            self._events.send(Changed.REFERENCE)

    def _add(self, opened: OpenReview, source: str, read: jobs.ContoursRead) -> Iterator[None]:
        def choose(_opened: OpenReview) -> None:
            keys = node.GetSegmentation().GetSegmentIDs()
            targets = [key for key, each in zip(keys, read.segments, strict=True) if target_of(each) == "GTV"]
            if not read.has_one_contour_per_file:
                keys = targets if len(targets) == 1 else ()
            opened.reference.choose(node, keys)
            opened.contour_files = _joined(opened.contour_files, read.files)
            self._scene.say(" ".join(map(str, read.warnings)), "warning")

        if not is_in_scene(opened.ct_node):
            return
        node = reference_nodes.add_copy(read.title, source, opened.ct_node)
        for _step in reference_nodes.add_contours(node, read.segments, opened.ct_node, opened.review.ct.grid):
            yield
            if not (is_in_scene(node) and is_in_scene(opened.ct_node)):
                remove_node(node)
                return
        self._scene.change(choose, opened)


def _joined(*groups: Sequence[ContourFileChoice]) -> tuple[ContourFileChoice, ...]:
    """Lists each file once, as the first group describes it."""
    by_path: dict[str, ContourFileChoice] = {}
    for file in (file for group in groups for file in group):
        by_path.setdefault(file.path, file)
    return tuple(by_path.values())
