"""Writing files so that a crash never leaves half of one, and clearing what a killed process left.

A process holds a file open and locked in each folder that it works in. The system lets go of it however the process
ends, so a folder whose file can be locked has been abandoned.
"""

import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

WORKER_PREFIX = "lungcancerseg-"
WORKER_LOG = "log.txt"
WORKER_EVENTS = "events.jsonl"

_STAGING_PREFIX = ".partial-"
_STAGING_NAME = re.compile(re.escape(_STAGING_PREFIX) + r"[0-9a-f]+")
_ATTEMPTS = 10
_LOCK, _CONTENTS, _POINTER = "lock", "files", "staging-path"


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A new hidden folder, removed afterwards. Files from tempfile's would stay private to their owner on Windows."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_staging(parent)
    with ExitStack() as stack:
        staging = stack.enter_context(_held_folder(parent, 0o777))
        # So that the next start finds it, wherever that one writes.
        with suppress(OSError):
            pointer = stack.enter_context(scratch_folder()) / _POINTER
            pointer.write_bytes(os.fsencode(staging.parent.absolute()))
        yield staging


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that only the user can read."""
    with _held_folder(Path(tempfile.gettempdir()), 0o700) as folder:
        yield folder


@contextmanager
def staged_files(folder: Path, last: str = "") -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only if the block succeeds.

    The file named `last` vouches for the others: its old copy goes first and its new copy arrives last.
    """
    with staging_folder(folder) as staging:
        yield staging
        if last:
            (folder / last).unlink(missing_ok=True)
        for file in sorted(staging.iterdir(), key=lambda file: file.name == last):
            file.replace(folder / file.name)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a path of the same name, which replaces `path` only if the block succeeds."""
    with staged_files(path.parent) as staging:
        yield staging / path.name


def open_locked(path: Path) -> BinaryIO:
    """For appending. The lock lasts until every process that has inherited the file has closed it."""
    file = path.open("ab")
    try:
        _lock(file)
    except BlockingIOError:
        file.close()
        raise
    except OSError:
        pass  # Some network drives have no locks. Nothing on them is ever taken for abandoned.
    return file


def remove_abandoned_staging(folder: Path) -> None:
    """Clears what killed processes left in the folder."""
    for staging in folder.glob(f"{_STAGING_PREFIX}*"):
        _remove_staging(staging)


def remove_leftovers() -> None:
    """Clears the scans and half-written exports that this user's killed processes left anywhere. Call at start-up."""
    with suppress(OSError):
        temporary = Path(tempfile.gettempdir())
        for scratch in temporary.glob(f"{_STAGING_PREFIX}*"):
            with suppress(OSError):
                _remove_staging(Path(os.fsdecode((scratch / _CONTENTS / _POINTER).read_bytes())))
            _remove_staging(scratch)
        for folder in temporary.glob(f"{WORKER_PREFIX}*"):
            with suppress(OSError):
                if (folder / WORKER_EVENTS).is_file():
                    _remove_if_abandoned(folder, WORKER_LOG)


@contextmanager
def _held_folder(parent: Path, mode: int) -> Iterator[Path]:
    with ExitStack() as stack:
        for _ in range(_ATTEMPTS):
            folder = parent / f"{_STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
            folder.mkdir(mode)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            # Until it is locked, another process may take it for abandoned.
            with suppress(FileNotFoundError, BlockingIOError):
                stack.enter_context(open_locked(folder / _LOCK))
                (folder / _LOCK).stat()
                (folder / _CONTENTS).mkdir()
                break
        else:
            raise OSError("A folder to work in could not be locked")
        yield folder / _CONTENTS


def _remove_staging(folder: Path) -> None:
    if _STAGING_NAME.fullmatch(folder.name):
        with suppress(OSError):
            _remove_if_abandoned(folder, _LOCK)


def _remove_if_abandoned(folder: Path, lock_name: str) -> None:
    """Raises OSError if a process holds it."""
    if folder.is_symlink():
        return
    if sys.platform == "win32":
        (folder / lock_name).unlink(missing_ok=True)  # an open file cannot be deleted there
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.stat().st_uid == os.getuid():
        with (folder / lock_name).open("ab") as file:
            _lock(file)
            shutil.rmtree(folder, ignore_errors=True)


def _lock(file: BinaryIO) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
