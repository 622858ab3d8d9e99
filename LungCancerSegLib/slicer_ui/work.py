"""The worker, driven by Qt's event loop. At most one job that the user is waiting for runs at a time."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.dicom_source import dicom_paths
from LungCancerSegLib.slicer_ui.geometry import is_in_scene
from LungCancerSegLib.slicer_ui.session import Session
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Client, Job
from LungCancerSegLib.worker.process import SCRIPT

_POLL_MS = 15


@dataclass
class Activity:
    """`case` is the one that waits for the result."""

    job: Job
    case: Case | None
    stage: str
    share: float = 0.0

    @property
    def can_cancel(self) -> bool:
        return not isinstance(self.job.request, jobs.ExportReview)


class Work:
    def __init__(self, session: Session) -> None:
        self.client = Client([shutil.which("PythonSlicer") or sys.executable, str(SCRIPT)])
        self.activity: Activity | None = None
        self._session = session
        self._scoring: Job | None = None
        self._ct_owner: Case | None = None
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)
        session.listeners += [self._drop_orphans, self._score]

    def start(
        self, request: jobs.AnyRequest, stage: str, on_done: Callable[[Any], object], case: Case | None = None
    ) -> None:
        """Sends the case's CT along. A failure is shown as it is."""

        def done(reply: Any) -> None:
            self.activity = None
            self._session.settle()
            self._session.schedule()
            on_done(reply)

        if self.activity:
            self._session.say(_("Another job is still running. Try again when it is done."), "warning")
            return
        job = Job(request, done, self._failed, self._progressed)
        if case:
            job.ct = jobs.LoadedCt(case.review.ct, dicom_paths(case.ct_node))
            job.ct_key, self._ct_owner = case.ct_key, case
        self.activity = Activity(self.quietly(job), case, stage)
        self._session.say("")

    def quietly(self, job: Job) -> Job:
        self._timer.start(_POLL_MS)
        return self.client.submit(job)

    def cancel(self, reason: str = "") -> None:
        if self.activity and self.activity.can_cancel:
            self.client.cancel(self.activity.job)
            self.activity = None
            self._session.say(reason or _("Cancelled. The review is unchanged."), "warning")

    def stop(self) -> None:
        """The next job starts a new worker, which finds newly installed packages."""
        self._timer.stop()
        self.client.close()
        self.activity = self._scoring = self._ct_owner = None

    def _poll(self) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():  # Slicer runs timers while it loads a scene
            self.client.poll()
        if not self.client.is_busy:
            self._timer.stop()

    def _progressed(self, stage: str, share: float) -> None:
        if self.activity:
            self.activity.stage, self.activity.share = stage, share
            self._session.schedule()

    def _failed(self, reason: str) -> None:
        self.activity = None
        self._session.settle()
        self._session.say(reason, "error")

    def _drop_orphans(self) -> None:
        if self._ct_owner and not is_in_scene(self._ct_owner.ct_node):
            if self.activity and self.activity.case is self._ct_owner:
                self.cancel(_("The run was stopped, because its CT is no longer in the scene."))
            self._ct_owner = None
            self.client.forget_ct()
            self._timer.start(_POLL_MS)

    def _score(self) -> None:
        """One comparison at a time. One that is out of date when it arrives is dropped, and asked for again."""
        case = self._session.case
        if case is None or self._scoring or not case.scoring.is_due:
            return
        inputs = case.scoring.inputs

        def arrived(comparison: Any, failure: str = "") -> None:
            self._scoring = None
            if case is self._session.case and case.scoring.inputs is inputs and is_in_scene(case.ct_node):
                case.scoring.show(comparison, failure)
            self._session.schedule()

        request = jobs.Compare(case.listing, case.scoring.references())
        self._scoring = self.quietly(Job(request, arrived, lambda reason: arrived(None, reason)))
