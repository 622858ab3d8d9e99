"""The worker's loop: one job at a time, until its parent goes."""

import functools
import operator
import os
import queue
import shutil
import threading
import traceback
from pathlib import Path
from typing import BinaryIO

import msgspec

from LungCancerSegLib.atomic import WORKER_EVENTS
from LungCancerSegLib.errors import OUT_OF_MEMORY, InputError
from LungCancerSegLib.worker import protocol
from LungCancerSegLib.worker.jobs import LoadedCt
from LungCancerSegLib.worker.protocol import Command, Event
from LungCancerSegLib.worker.tasks import JOBS, Worker

IDLE_SECONDS = 60.0

_ANY_REQUEST = functools.reduce(operator.or_, JOBS)


class _Cancelled(BaseException):
    """Ends a cancelled job. It is no Exception, so that no fallback inside the job catches it."""


class Server:
    def __init__(self, folder: Path, idle_seconds: float = IDLE_SECONDS) -> None:
        self._folder = folder
        self._idle_seconds = idle_seconds
        self._jobs: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._cancelled: set[int] = set()

    def serve(self, worker: Worker) -> None:
        threading.Thread(target=self._listen, args=[_take_stdin()], daemon=True).start()
        while True:
            try:
                job = self._jobs.get(timeout=self._idle_seconds)
            except queue.Empty:
                worker.release_gpu()
            else:
                self._send(self._run(job, worker))

    def _listen(self, commands: BinaryIO) -> None:
        """Reads commands until the pipe closes, as it does however the parent ends. Then deletes all scans on disk."""
        try:
            for line in commands:
                command = msgspec.json.decode(line, type=Command)
                (self._jobs.put if command.kind == "start" else self._cancelled.add)(command.job)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
            os._exit(0)

    def _run(self, job: int, worker: Worker) -> Event:
        def progress(stage: str, share: float) -> None:
            if job in self._cancelled:
                raise _Cancelled
            self._send(Event(job, "progress", stage, float(share)))

        folder = self._folder / str(job)
        try:
            if protocol.exists(folder, protocol.CT):
                worker.hold(None)  # never two scans in memory
                worker.hold(protocol.take(folder, protocol.CT, LoadedCt))
            reply = worker.answer(protocol.take(folder, protocol.REQUEST, _ANY_REQUEST), progress)
            protocol.write(folder, protocol.REPLY, reply)
        except _Cancelled:
            return Event(job, "cancelled")
        except InputError as error:
            return Event(job, "input_error", str(error))
        except Exception as error:
            return Event(job, "failed", _error_message(error))
        return Event(job, "done")

    def _send(self, event: Event) -> None:
        with (self._folder / WORKER_EVENTS).open("ab") as events:
            events.write(protocol.as_line(event))


def _take_stdin() -> BinaryIO:
    """Returns a copy of standard input. On Windows, loading a DLL hangs while a thread waits on the original."""
    commands = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return commands


def _error_message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if isinstance(error, OSError):
        return f"{error.strerror or error}. Check the folder, its permissions and the free space."
    traceback.print_exception(error)
    return f"The job failed unexpectedly ({type(error).__name__}: {error}). Slicer's error log has the details."
