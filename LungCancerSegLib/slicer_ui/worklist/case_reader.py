"""Reading a batch in a worker of its own, so that reading ahead never holds up a correction or an export."""

import time
from collections.abc import Callable

from LungCancerSegLib.review.worklist_case import WorklistCase, WorklistRow
from LungCancerSegLib.slicer_ui.state.job_runner import JobRunner
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job

_ROWS_STAY_FRESH_S = 60


class CaseReader:
    """Lists a batch and reads its cases. It holds at most one case that nobody has asked for yet."""

    def __init__(self, runner: JobRunner, batch: str) -> None:
        self._runner, self._batch = runner, batch
        self._ahead: jobs.CaseReading | None = None
        self._reading_ahead: tuple[str, Job] | None = None
        self._asked: Job | None = None
        self._listed_at = 0.0

    @property
    def are_rows_old(self) -> bool:
        return time.monotonic() - self._listed_at > _ROWS_STAY_FRESH_S

    def list_rows(
        self, on_done: Callable[[tuple[WorklistRow, ...]], object], on_failure: Callable[[str], object]
    ) -> None:
        self._listed_at = time.monotonic()
        self._runner.submit(Job(jobs.ListBatch(self._batch), on_done, on_failure))

    def read_ahead(self, name: str) -> None:
        """Reads the case before it is asked for. A failure is reported only if it then is."""

        def arrived(reading: jobs.CaseReading | None) -> None:
            self._ahead, self._reading_ahead = reading, None

        if self._name_ahead != name:
            self._drop_ahead()
            job = Job(jobs.ReadCase(self._batch, name), arrived, lambda _reason: arrived(None))
            self._reading_ahead = name, self._runner.submit(job)

    def read(self, name: str, on_done: Callable[[WorklistCase], object], on_failure: Callable[[str], object]) -> None:
        """Reads a case, in place of any earlier request. One that was read ahead is used if its files are unchanged."""

        def arrived(reading: jobs.CaseReading) -> None:
            self._asked = None
            on_done(reading.case)

        def stamped(stamp: str) -> None:
            ahead, self._ahead = self._ahead, None  # jobs run in order, so any reading ahead has ended
            if ahead and (ahead.case.name, ahead.stamp) == (name, stamp):
                arrived(ahead)
            else:
                self._asked = self._runner.submit(Job(jobs.ReadCase(self._batch, name), arrived, on_failure))

        self.withdraw()
        if self._name_ahead != name:
            self._drop_ahead()
        self._asked = self._runner.submit(Job(jobs.StampCase(self._batch, name), stamped, on_failure))

    def withdraw(self) -> None:
        if self._asked:
            self._runner.client.cancel(self._asked)
            self._asked = None

    @property
    def _name_ahead(self) -> str:
        return self._ahead.case.name if self._ahead else self._reading_ahead[0] if self._reading_ahead else ""

    def _drop_ahead(self) -> None:
        if self._reading_ahead:
            self._runner.client.cancel(self._reading_ahead[1])
        self._ahead = self._reading_ahead = None
