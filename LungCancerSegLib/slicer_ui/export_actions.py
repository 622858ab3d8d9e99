"""Sending a review's results out."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui import dicom_source
from LungCancerSegLib.slicer_ui.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.signals import Signal
from LungCancerSegLib.worker import jobs


class ExportActions:
    def __init__(self, scene: SceneWatcher, runner: JobRunner) -> None:
        self.exported: Signal[[Path]] = Signal()
        self.would_lose: Signal[[str]] = Signal()
        self._scene = scene
        self._runner = runner

    def export(
        self, folder: Path, formats: Sequence[jobs.DicomFormat], dicom_folder: Path | None, accept_loss: bool
    ) -> bool:
        def start(opened: OpenReview) -> None:
            source = dicom_folder or dicom_source.dicom_folder(opened.ct_node)
            if formats and source is None:
                raise InputError(_("A DICOM export needs the folder of this CT's DICOM files."))
            references = opened.reference.segments()
            request = jobs.ExportReview(
                opened.listing, references, str(folder), tuple(formats), str(source or ""), accept_loss
            )
            self._runner.start(request, _("Exporting"), partial(self._written, opened, request), opened)

        return self._scene.change(start, thorough=True)

    def _written(self, opened: OpenReview, request: jobs.ExportReview, outcome: jobs.ExportOutcome) -> None:
        self._scene.synchronise()
        folder, warnings = outcome.folder, outcome.warnings
        if not folder:
            losses = " ".join(map(str, warnings))
            self._scene.say(_("Nothing was exported. {losses}").format(losses=losses), "error")
            self.would_lose.emit(losses)
            return
        opened.exported, pending = (request.listing, folder), len(request.listing.in_state("pending"))
        remarks = [_("Left out as still pending: {count}.").format(count=pending)] if pending else []
        remarks += [] if opened.export_folder else [_("Your changes during the export are not in it. Export again.")]
        remarks += map(str, warnings)
        text = "\n".join([_("Exported to {folder}").format(folder=Path(folder).as_posix()), *remarks])
        self._scene.say(text, "warning" if remarks else "good")
        self.exported.emit(Path(folder))
