"""Sending a review's results out, once the reviewer has seen what the check has found."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.checklist import Concern
from LungCancerSegLib.slicer_ui import dicom_source
from LungCancerSegLib.slicer_ui.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.signals import Signal
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


@dataclass
class _Check:
    """`work` is what the review held when the concerns were found."""

    opened: OpenReview
    work: object
    concerns: tuple[Concern, ...]


class ExportActions:
    def __init__(self, scene: SceneWatcher, runner: JobRunner) -> None:
        self.exported: Signal[[Path]] = Signal()
        self.review_exported: Signal[[OpenReview]] = Signal()
        self.would_lose: Signal[[str]] = Signal()
        self._scene = scene
        self._runner = runner
        self._check: _Check | None = None

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return self._check.concerns if self._check and self._check.opened is self._scene.current else ()

    def export(
        self,
        folder: Path,
        formats: Sequence[jobs.DicomFormat],
        dicom_folder: Path | None,
        accept_loss: bool,
        into: Path | None,
        acknowledged: Collection[Concern] | None,
    ) -> bool:
        def start(opened: OpenReview) -> None:
            source = dicom_folder or dicom_source.dicom_folder(opened.ct_node)
            if (formats or into) and source is None:
                raise InputError(_("A DICOM export needs the folder of this CT's DICOM files."))
            request = jobs.ExportReview(
                listing=opened.listing,
                references=opened.reference.segments(),
                reference_use=opened.reference.use,
                parent_folder=str(folder),
                dicom_formats=tuple(formats),
                dicom_folder=str(source or ""),
                into=str(into or ""),
                accept_loss=accept_loss,
                acknowledged=None if acknowledged is None else tuple(acknowledged),
            )
            self._runner.start(request, _("Exporting"), partial(self._written, opened, opened.work, request), opened)

        if self._scene.current:
            self._scene.current.review.record_time()
        return self._scene.change(start, thorough=True)

    def dismiss_concerns(self) -> None:
        self._check = None
        self._scene.say("")

    def check_again_if_due(self) -> None:
        """The concerns follow the review, so that each one leaves the list when it has been put right."""
        check = self._check
        if check is None or check.opened is not self._scene.current or not check.concerns:
            self._check = None
        elif check.work != check.opened.work and not self._runner.client.has_job(jobs.FindConcerns):

            def arrived(concerns: tuple[Concern, ...]) -> None:
                check.concerns = concerns
                self._scene.changed.emit()

            check.work = check.opened.work
            self._runner.quietly(Job(jobs.FindConcerns(check.opened.listing), arrived), check.opened)

    def _written(
        self, opened: OpenReview, work: object, request: jobs.ExportReview, outcome: jobs.ExportOutcome
    ) -> None:
        self._scene.synchronise()
        if outcome.concerns:
            self._check = _Check(opened, work, outcome.concerns)
            self._scene.say(_("Nothing was exported yet. See what the check found."), "error")
            return
        folder, warnings, self._check = outcome.folder, outcome.warnings, None
        if not folder:
            losses = " ".join(map(str, warnings))
            self._scene.say(_("Nothing was exported. {losses}").format(losses=losses), "error")
            self.would_lose.emit(losses)
            return
        opened.exported, pending = (work, folder), len(request.listing.in_state("pending"))
        remarks = [_("Left out as still pending: {count}.").format(count=pending)] if pending else []
        remarks += [] if opened.export_folder else [_("Your changes during the export are not in it. Export again.")]
        remarks += map(str, warnings)
        text = "\n".join([_("Exported to {folder}").format(folder=Path(folder).as_posix()), *remarks])
        self._scene.say(text, "warning" if remarks else "good")
        self.review_exported.emit(opened)
        self.exported.emit(Path(folder))
