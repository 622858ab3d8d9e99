"""Handing jobs to the worker without ever waiting for it. Call `poll` from a timer while `is_busy`."""

import itertools
import shutil
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCancerSegLib.worker import protocol
from LungCancerSegLib.worker.jobs import ForgetCt, LoadedCt, Request
from LungCancerSegLib.worker.process import Process
from LungCancerSegLib.worker.protocol import Command, Event

_CRASHED = "The background process stopped, perhaps for lack of memory. Your review is unchanged; try again."

_WRITING_SECONDS_PER_POLL = 0.03
_CANCEL_GRACE_SECONDS = 3.0

_job_numbers = itertools.count(1)


def _ignore(*_: object) -> None:
    pass


@dataclass(eq=False)
class Job:
    """A request for the worker, with the callbacks for its outcome.

    `ct` is sent only if the worker does not already hold the one with this `ct_key`. An urgent job goes before all
    waiting jobs that are not. If the worker stops during the job, any `on_crash` is called in place of `on_failure`.
    """

    request: Request
    on_done: Callable[[Any], object] = _ignore
    on_failure: Callable[[str], object] = _ignore
    on_progress: Callable[[str, float], None] = _ignore
    on_crash: Callable[[str], object] | None = None
    ct: LoadedCt | None = None
    ct_key: Hashable = None
    is_urgent: bool = False


@dataclass
class _ActiveJob:
    """The job under way. `sending` writes the rest of its request, and is None once the worker has it."""

    job: Job
    number: int
    folder: Path
    sending: Iterator[None] | None = None
    cancelled_at: float | None = None


class Client:
    """The queue of jobs for one worker. It starts the worker with the first job, and again after it has died."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = command
        self._process: Process | None = None
        self._waiting: deque[Job] = deque()
        self._active: _ActiveJob | None = None
        self._held_ct_key: Hashable = None

    @property
    def is_busy(self) -> bool:
        return bool(self._active or self._waiting)

    @property
    def has_urgent_job(self) -> bool:
        return any(job.is_urgent for job in self._unfinished)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def has_job(self, kind: type[Request]) -> bool:
        """Whether a job of this kind is waiting or under way."""
        return any(isinstance(job.request, kind) for job in self._unfinished)

    def submit(self, job: Job) -> Job:
        if job.is_urgent:
            self._waiting.insert(sum(other.is_urgent for other in self._waiting), job)
        else:
            self._waiting.append(job)
        return job

    def cancel(self, job: Job) -> None:
        """Cancels the job, so that none of its callbacks is called. A worker that does not stop soon is replaced."""
        if job in self._waiting:
            self._waiting.remove(job)
        elif self._process and self._active and self._active.job is job and self._active.cancelled_at is None:
            if self._active.sending:
                self._end_active()
            else:
                self._active.cancelled_at = time.monotonic()
                self._process.send(Command(self._active.number, "cancel"))

    def forget_ct(self) -> None:
        if self._process:
            self.submit(Job(ForgetCt()))

    def poll(self) -> None:
        """Moves the first job on without blocking, and calls any callback that is due."""
        if not self.is_busy:
            return
        job = self._active.job if self._active else self._waiting[0]
        try:
            callback = self._advance(self._active or self._start(self._waiting.popleft()))
        except OSError as error:
            reason = f"The background process could not be used ({error.strerror}). Check the free disk space."
            callback = self._abandon(job, reason)
        if callback:
            callback()

    def close(self) -> None:
        """Drops every job and stops the worker. The next job starts a new one."""
        self._waiting.clear()
        self._stop()

    @property
    def _unfinished(self) -> list[Job]:
        return [*self._waiting, self._active.job] if self._active else list(self._waiting)

    def _start(self, job: Job) -> _ActiveJob:
        if not (self._process and self._process.is_alive):
            self._stop()
            self._process = Process(self.command)
        number = next(_job_numbers)
        active = self._active = _ActiveJob(job, number, self._process.folder / str(number))
        active.folder.mkdir()
        active.sending = protocol.writing(active.folder, protocol.REQUEST, job.request)
        if job.ct is not None and (job.ct_key is None or job.ct_key != self._held_ct_key):
            self._held_ct_key = None
            active.sending = itertools.chain(active.sending, protocol.writing(active.folder, protocol.CT, job.ct))
        elif isinstance(job.request, ForgetCt):
            self._held_ct_key = None
        return active

    def _advance(self, active: _ActiveJob) -> Callable[[], object] | None:
        """Sends more of the request, or reads events. Returns any due callback uncalled, as it may change the queue."""
        assert self._process is not None
        overdue = active.cancelled_at is not None and time.monotonic() - active.cancelled_at > _CANCEL_GRACE_SECONDS
        if overdue or not self._process.is_alive:
            return self._abandon(active.job, _CRASHED, active.job.on_crash)
        if active.sending:
            deadline = time.monotonic() + _WRITING_SECONDS_PER_POLL
            if not any(time.monotonic() > deadline for _ in active.sending):
                active.sending = None
                self._process.send(Command(active.number, "start"))
            return None
        events = [event for event in self._process.new_events() if event.job == active.number]
        return self._callback_for(active, events[-1]) if events else None

    def _callback_for(self, active: _ActiveJob, event: Event) -> Callable[[], object] | None:
        job, wanted = active.job, active.cancelled_at is None
        if event.kind == "progress":
            return (lambda: job.on_progress(event.text, event.share)) if wanted else None
        if job.ct is not None:
            self._held_ct_key = None if event.kind == "failed" else job.ct_key
        reply = protocol.read(active.folder, protocol.REPLY, job.request.reply) if event.kind == "done" else None
        self._end_active()
        if not wanted:
            return None
        if event.kind == "done":
            return lambda: job.on_done(reply)
        assert self._process is not None
        self._process.relay_log()
        return lambda: job.on_failure(event.text)

    def _abandon(
        self, job: Job, reason: str, report: Callable[[str], object] | None = None
    ) -> Callable[[], object] | None:
        wanted = self._active is None or self._active.cancelled_at is None
        if wanted and self._process:
            self._process.relay_log()
        self._stop()
        return (lambda: (report or job.on_failure)(reason)) if wanted else None

    def _end_active(self) -> None:
        if self._active:
            self._active.sending = None  # closes its file, which Windows would not delete
            shutil.rmtree(self._active.folder, ignore_errors=True)
            self._active = None

    def _stop(self) -> None:
        self._end_active()
        if self._process:
            self._process.stop()
        self._process = self._held_ct_key = None
