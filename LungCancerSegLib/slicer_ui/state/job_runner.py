"""The worker, driven by Qt's event loop. At most one job that the user is waiting for runs at a time."""

import shutil
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_paths
from LungCancerSegLib.slicer_ui.mrml.scene import is_in_scene
from LungCancerSegLib.slicer_ui.state.events import Changed, Signal
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Client, Job
from LungCancerSegLib.worker.process import SCRIPT

_POLL_MS, _URGENT_POLL_MS = 15, 2

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    """One part of a longer task: a request for the worker, or without one a pause in which the window answers.

    `shares` say how much of the task is done before and after it. `image` is the CT that goes with the request.
    """

    stage: str
    shares: tuple[float, float]
    request: jobs.Request | None = None
    image: OpenReview | Volume | None = None


Steps = Generator[Step, Any, T]
"""A longer task: a generator of steps, which is sent the reply to each."""


@dataclass
class Activity:
    """The job that the user waits for. Its result is for `review`, and `share` is how much is done, from 0 to 1."""

    job: Job | None
    review: OpenReview | None
    stage: str
    share: float = 0.0
    go_on: Callable[[], None] | None = None

    @property
    def can_cancel(self) -> bool:
        return not (self.job and isinstance(self.job.request, jobs.ExportReview))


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
        scene.events.on(Changed.REVIEW | Changed.SCENE, self._release_deleted_ct)

    def start(
        self, request: jobs.Request, stage: str, on_done: Callable[[Any], object], review: OpenReview | None = None
    ) -> None:
        """Starts a job that the user waits for, and sends the review's CT along. A failure becomes the status."""

        def done(reply: Any) -> None:
            self._end_activity()
            on_done(reply)
            self._scene.events.send()

        self.require_idle()
        job = Job(request, done, self._failed, self._progressed)
        self.activity = Activity(self.submit(job, review), review, stage)
        self._scene.events.send(Changed.JOB)

    def start_steps(
        self, steps: Steps[T], stage: str, on_done: Callable[[T], object], review: OpenReview | None
    ) -> None:
        """Runs the steps as one activity. An InputError from them fails it, and cancelling drops the rest."""
        self.require_idle()
        self.activity = Activity(None, review, stage, go_on=partial(self._take_step, steps, on_done, None))
        self._poll_again()
        self._scene.events.send(Changed.JOB)

    def submit(self, job: Job, review: OpenReview | None = None) -> Job:
        """Queues a background job, which shows no progress, and sends the review's CT along."""
        if review:
            if not (job.is_urgent and review is self._ct_owner):  # the DICOM database is asked for each slice
                self._dicom_paths = dicom_paths(review.dicom_node)
            job.ct = jobs.LoadedCt(review.review.ct, self._dicom_paths)
            job.ct_key, self._ct_owner = review.ct_key, review
        self.client.submit(job)
        self._poll_again()
        return job

    def poll(self) -> None:
        """Takes the next step, or the worker's replies. Call it to send a job sooner, but never inside a change."""
        if not slicer.mrmlScene.IsBatchProcessing():  # Slicer runs timers while it loads a scene
            if self.activity and (go_on := self.activity.go_on):
                self.activity.go_on = None
                go_on()
            else:
                self.client.poll()
        self._poll_again()

    def cancel(self, reason: str) -> None:
        if self.activity and self.activity.can_cancel:
            if self.activity.job:
                self.client.cancel(self.activity.job)
            self._end_activity()
            self._scene.say(reason, "warning")

    def stop(self) -> None:
        """Ends the worker. The next job starts a new one, which finds newly installed packages."""
        self._timer.stop()
        self.client.close()
        self._ct_owner = None
        self._end_activity()

    def require_idle(self) -> None:
        if self.activity:
            raise InputError(_("Another job is still running. Try again when it is done."))

    def _release_deleted_ct(self) -> None:
        owner = self._ct_owner
        if owner and not is_in_scene(owner.ct_node):
            self._ct_owner = None
            if self.activity and self.activity.review is owner:
                self.cancel(_("The run was stopped, because its CT is no longer in the scene."))
            self.client.forget_ct()
            self._timer.start(_POLL_MS)

    def _end_activity(self) -> None:
        self.activity = None
        self._scene.events.add(Changed.JOB)

    def _take_step(self, steps: Steps[T], on_done: Callable[[T], object], reply: object) -> None:
        activity, self.activity = self.activity, None
        assert activity is not None
        try:
            require_unchanged(activity.review)
            step = steps.send(reply)
            require_unchanged(step.image)
        except StopIteration as end:
            self._end_activity()
            with self._scene.events.drawn_once():
                on_done(end.value)
            return
        except InputError as error:
            self._failed(str(error))
            return
        self.activity, (first, last) = activity, step.shares
        activity.job, go_on = None, partial(self._take_step, steps, on_done)
        self._progressed(step.stage, first)
        if step.request is None:
            activity.go_on = partial(go_on, None)
            return
        job = Job(
            step.request, go_on, self._failed, lambda _, s: self._progressed(step.stage, first + s * (last - first))
        )
        if isinstance(step.image, Volume):
            job.ct = jobs.LoadedCt(step.image)
        activity.job = self.submit(job, step.image if isinstance(step.image, OpenReview) else None)
        if not activity.can_cancel:
            self._scene.events.send(Changed.JOB)

    def _poll_again(self) -> None:
        if self.activity and self.activity.go_on:
            self._timer.start(0)
        elif self.client.is_busy:
            self._timer.start(_URGENT_POLL_MS if self.client.has_urgent_job else _POLL_MS)
        else:
            self._timer.stop()

    def _progressed(self, stage: str, share: float) -> None:
        if self.activity:
            self.activity.stage, self.activity.share = stage, share
            self.progressed.emit(stage, share)

    def _failed(self, reason: str) -> None:
        self._end_activity()
        self._scene.say(reason, "error")
        self.failed.emit(reason)


def require_unchanged(image: OpenReview | Volume | None) -> None:
    if isinstance(image, OpenReview) and not image.reload_ct():
        raise InputError(_("One of the volumes was changed or deleted meanwhile, so nothing was done."))
