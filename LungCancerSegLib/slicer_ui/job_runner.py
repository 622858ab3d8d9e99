"""The worker, driven by Qt's event loop. At most one job that the user is waiting for runs at a time."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.dicom_source import dicom_paths
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.scene import is_in_scene
from LungCancerSegLib.slicer_ui.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.signals import Signal
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Client, Job
from LungCancerSegLib.worker.process import SCRIPT

_POLL_MS, _URGENT_POLL_MS = 15, 2


@dataclass
class Activity:
    """`review` is the one that waits for the result. `share` is how much is done, from 0 to 1."""

    job: Job
    review: OpenReview | None
    stage: str
    share: float = 0.0

    @property
    def can_cancel(self) -> bool:
        return not isinstance(self.job.request, jobs.ExportReview)


class JobRunner:
    def __init__(self, scene: SceneWatcher) -> None:
        self.client = Client([shutil.which("PythonSlicer") or sys.executable, str(SCRIPT)])
        self.activity: Activity | None = None
        self.progressed: Signal[[str, float]] = Signal()
        self.failed: Signal[[str]] = Signal()
        self._scene = scene
        self._ct_owner: OpenReview | None = None
        self._dicom_paths: tuple[str, ...] = ()
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self.poll)

    def start(
        self, request: jobs.AnyRequest, stage: str, on_done: Callable[[Any], object], review: OpenReview | None = None
    ) -> None:
        """Sends the review's CT along. A failure is shown as it is."""

        def done(reply: Any) -> None:
            self.activity = None
            on_done(reply)
            self._scene.changed.emit()

        if self.activity:
            raise InputError(_("Another job is still running. Try again when it is done."))
        job = Job(request, done, self._failed, self._progressed)
        self.activity = Activity(self.quietly(job, review), review, stage)

    def quietly(self, job: Job, review: OpenReview | None = None) -> Job:
        """For a job that shows no progress. Sends the review's CT along."""
        if review:
            if not (job.is_urgent and review is self._ct_owner):  # the DICOM database is asked for each slice
                self._dicom_paths = dicom_paths(review.ct_node)
            job.ct = jobs.LoadedCt(review.review.ct, self._dicom_paths)
            job.ct_key, self._ct_owner = review.ct_key, review
        self.client.submit(job)
        self._poll_again()
        return job

    def poll(self) -> None:
        """The timer calls this. Call it to send a job sooner, but never from inside a change of the review."""
        if not slicer.mrmlScene.IsBatchProcessing():  # Slicer runs timers while it loads a scene
            self.client.poll()
        self._poll_again()

    def cancel(self, reason: str) -> None:
        if self.activity and self.activity.can_cancel:
            self.client.cancel(self.activity.job)
            self.activity = None
            self._scene.say(reason, "warning")

    def release_deleted_ct(self) -> None:
        owner = self._ct_owner
        if owner and not is_in_scene(owner.ct_node):
            self._ct_owner = None
            if self.activity and self.activity.review is owner:
                self.cancel(_("The run was stopped, because its CT is no longer in the scene."))
            self.client.forget_ct()
            self._timer.start(_POLL_MS)

    def stop(self) -> None:
        """The next job starts a new worker, which finds newly installed packages."""
        self._timer.stop()
        self.client.close()
        self.activity = self._ct_owner = None

    def _poll_again(self) -> None:
        if self.client.is_busy:
            self._timer.start(_URGENT_POLL_MS if self.client.has_urgent_job else _POLL_MS)
        else:
            self._timer.stop()

    def _progressed(self, stage: str, share: float) -> None:
        if self.activity:
            self.activity.stage, self.activity.share = stage, share
            self.progressed.emit(stage, share)

    def _failed(self, reason: str) -> None:
        self.activity = None
        self._scene.say(reason, "error")
        self.failed.emit(reason)
