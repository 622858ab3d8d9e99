"""One worker process, seen from its parent."""

import contextlib
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from LungCancerSegLib.atomic import WORKER_EVENTS, WORKER_LOG, WORKER_PREFIX, open_locked, remove_leftovers
from LungCancerSegLib.worker import protocol
from LungCancerSegLib.worker.protocol import Command, Event

SCRIPT = Path(__file__).with_name("__main__.py")

_LOG_TAIL_CHARACTERS = 4000


class Process:
    def __init__(self, command: Sequence[str]) -> None:
        remove_leftovers()
        self.folder = Path(tempfile.mkdtemp(prefix=WORKER_PREFIX))
        self._events, self._log = self.folder / WORKER_EVENTS, self.folder / WORKER_LOG
        self._events_read = self._log_read = 0
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
            # The child inherits the lock, so the folder counts as abandoned only when both processes are gone.
            log = cleanup.enter_context(open_locked(self._log))
            self._events.touch()
            self._child = subprocess.Popen(
                [*command, str(self.folder)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            self._cleanup = cleanup.pop_all()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None and self._events.exists()

    def send(self, command: Command) -> None:
        assert self._child.stdin is not None
        with contextlib.suppress(OSError):  # its death is reported by `is_alive`
            self._child.stdin.write(protocol.as_line(command))

    def new_events(self) -> list[Event]:
        with self._events.open("rb") as file:
            file.seek(self._events_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._events_read += sum(map(len, lines))
        return [msgspec.json.decode(line, type=Event) for line in lines]

    def relay_log(self) -> None:
        """Logs what the worker has printed since the last call."""
        with contextlib.suppress(OSError):
            text = self._log.read_text(errors="replace")
            news, self._log_read = text[self._log_read :].strip(), len(text)
            if news:
                logging.getLogger(__name__).warning("The worker printed:\n%s", news[-_LOG_TAIL_CHARACTERS:])

    def stop(self) -> None:
        """Ends the worker and deletes its folder.

        Slicer's Python is a launcher, whose child outlives the kill but not the closing of the pipe.
        """
        assert self._child.stdin is not None
        with contextlib.suppress(OSError):
            self._child.stdin.close()
        self._child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(0.1)
        self._cleanup.close()
