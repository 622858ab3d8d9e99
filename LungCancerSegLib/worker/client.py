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

DIED = "The background process stopped, perhaps for lack of memory. Your review is unchanged; try again."

_WRITING_SECONDS_PER_POLL = 0.03
_CANCEL_GRACE_SECONDS = 3.0

_job_numbers = itertools.count(1)


def _ignore(*_: object) -> None:
    pass


@dataclass(eq=False)
class Job:
    """`ct` is sent only if the worker does not already hold the one with this `ct_key`.

    An urgent job goes before all waiting jobs that are not.
    """

    request: Request
    on_done: Callable[[Any], object] = _ignore
    on_failure: Callable[[str], object] = _ignore
    on_progress: Callable[[str, float], None] = _ignore
    ct: LoadedCt | None = None
    ct_key: Hashable = None
    is_urgent: bool = False


@dataclass
class _Turn:
    job: Job
    number: int
    folder: Path
    sending: Iterator[None] | None = None
    cancelled_at: float | None = None


class Client:
    """Starts the worker with the first job, and again after it has died."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = command
        self._process: Process | None = None
        self._waiting: deque[Job] = deque()
        self._turn: _Turn | None = None
        self._held_ct_key: Hashable = None

    @property
    def is_busy(self) -> bool:
        return bool(self._turn or self._waiting)

    @property
    def has_urgent_job(self) -> bool:
        return any(job.is_urgent for job in self._unfinished)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def has_job(self, kind: type[Request]) -> bool:
        """Whether one of this kind is waiting or under way."""
        return any(isinstance(job.request, kind) for job in self._unfinished)

    def submit(self, job: Job) -> Job:
        self._waiting.insert(sum(other.is_urgent or not job.is_urgent for other in self._waiting), job)
        return job

    def cancel(self, job: Job) -> None:
        """None of its callbacks is called after this. A worker that does not stop soon is replaced."""
        if job in self._waiting:
            self._waiting.remove(job)
        elif self._process and self._turn and self._turn.job is job and self._turn.cancelled_at is None:
            if self._turn.sending:
                self._end_turn()
            else:
                self._turn.cancelled_at = time.monotonic()
                self._process.send(Command(self._turn.number, "cancel"))

    def forget_ct(self) -> None:
        if self._process:
            self.submit(Job(ForgetCt()))

    def poll(self) -> None:
        job = self._turn.job if self._turn else self._waiting[0] if self._waiting else None
        if job is None:
            return
        try:
            outcome = self._advance(self._turn or self._begin_turn(self._waiting.popleft()))
        except OSError as error:
            reason = f"The background process could not be used ({error.strerror}). Check the free disk space."
            outcome = self._abandon(job, reason)
        if outcome:
            outcome()

    def close(self) -> None:
        """Drops every job. The next one starts a new worker."""
        self._waiting.clear()
        self._stop()

    @property
    def _unfinished(self) -> list[Job]:
        return [*self._waiting, *([self._turn.job] if self._turn else [])]

    def _begin_turn(self, job: Job) -> _Turn:
        if not (self._process and self._process.is_alive):
            self._stop()
            self._process = Process(self.command)
        number = next(_job_numbers)
        turn = self._turn = _Turn(job, number, self._process.folder / str(number))
        turn.folder.mkdir()
        turn.sending = protocol.writing(turn.folder, protocol.REQUEST, job.request)
        if job.ct is not None and (job.ct_key is None or job.ct_key != self._held_ct_key):
            self._held_ct_key = None
            turn.sending = itertools.chain(turn.sending, protocol.writing(turn.folder, protocol.CT, job.ct))
        elif isinstance(job.request, ForgetCt):
            self._held_ct_key = None
        return turn

    def _advance(self, turn: _Turn) -> Callable[[], object] | None:
        """Returns the callback that is due, to be called once the client is ready for new jobs."""
        assert self._process is not None
        overdue = turn.cancelled_at is not None and time.monotonic() - turn.cancelled_at > _CANCEL_GRACE_SECONDS
        if overdue or not self._process.is_alive:
            return self._abandon(turn.job, DIED)
        if turn.sending:
            deadline = time.monotonic() + _WRITING_SECONDS_PER_POLL
            if not any(time.monotonic() > deadline for _ in turn.sending):
                turn.sending = None
                self._process.send(Command(turn.number, "start"))
            return None
        events = [event for event in self._process.new_events() if event.job == turn.number]
        return self._outcome(turn, events[-1]) if events else None

    def _outcome(self, turn: _Turn, event: Event) -> Callable[[], object] | None:
        job, wanted = turn.job, turn.cancelled_at is None
        if event.kind == "progress":
            return (lambda: job.on_progress(event.text, event.share)) if wanted else None
        if job.ct is not None:
            self._held_ct_key = None if event.kind == "failed" else job.ct_key
        reply = protocol.read(turn.folder, protocol.REPLY, job.request.reply) if event.kind == "done" else None
        self._end_turn()
        if not wanted:
            return None
        if event.kind == "done":
            return lambda: job.on_done(reply)
        assert self._process is not None
        self._process.relay_log()
        return lambda: job.on_failure(event.text)

    def _abandon(self, job: Job, reason: str) -> Callable[[], object] | None:
        wanted = self._turn is None or self._turn.cancelled_at is None
        if wanted and self._process:
            self._process.relay_log()
        self._stop()
        return (lambda: job.on_failure(reason)) if wanted else None

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.sending = None  # closes its file, which Windows would not delete
            shutil.rmtree(self._turn.folder, ignore_errors=True)
            self._turn = None

    def _stop(self) -> None:
        self._end_turn()
        if self._process:
            self._process.stop()
        self._process = self._held_ct_key = None
