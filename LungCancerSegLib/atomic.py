"""Writing files so that a crash never leaves half of one, and clearing what a killed process left.

A process holds a file open and locked in each folder that it works in. The system lets go of it however the process
ends, so a folder whose file can be locked has been abandoned.

No system replaces several files in one step. `move_together` first lists its moves in the staging folder, and whoever
finds that folder abandoned takes back those of an unfinished list.
"""

import errno
import hashlib
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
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
_TURN, _MOVES = "turn", "moves.json"
_TRIES_FOR_A_TURN, _LONGEST_PAUSE_S = 100, 0.2


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A new hidden folder in `parent`, removed afterwards. On Windows, `tempfile`'s files would stay private."""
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
def sole_staging_folder(parent: Path) -> Iterator[Path]:
    """A staging folder that only one process at a time has in `parent`. Waits some seconds for another to finish."""
    with staging_folder(parent) as staging:
        turn = staging.parent / _TURN
        for _ in range(_TRIES_FOR_A_TURN):
            turn.touch()
            others = [file.parent for file in parent.glob(f"{_STAGING_PREFIX}*/{_TURN}") if file != turn]
            if not any(map(_remove_staging, others)):
                break
            turn.unlink()
            time.sleep(random.uniform(0, _LONGEST_PAUSE_S))
        else:
            raise OSError(errno.EBUSY, "Another run is writing to the folder", str(parent))
        yield staging


def move_together(staging: Path, moves: Sequence[tuple[Path, Path]]) -> None:
    """Makes all the (source, target) moves in turn, or none, even if the process is killed. Overwrites nothing.

    All paths are inside the folder that `staging` was made in. Every source must exist at the start, and nothing may
    take the place of the last one, whose absence shows that the moves are done. A file that is in the way of the
    last move must be the first to leave.
    """
    held = staging.parent
    listed = [
        (str(source.relative_to(held.parent)), str(target.relative_to(held.parent)), _staged_sha256(source, staging))
        for source, target in moves
    ]
    draft = held / f"{_MOVES}.draft"
    draft.write_text(json.dumps(listed), encoding="ascii")
    try:
        draft.rename(held / _MOVES)
        for source, target in moves:
            if os.path.lexists(target):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
            source.rename(target)
    finally:
        _undo_unfinished_moves(held)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that only the user can read."""
    with _held_folder(Path(tempfile.gettempdir()), 0o700) as folder:
        yield folder


@contextmanager
def staged_files(folder: Path, last: str = "") -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only if the block succeeds.

    The file named `last` marks the others as complete: its old copy goes first and its new copy arrives last.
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
    """Opens a file for appending and locks it, until every process that has inherited it has closed it."""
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
    """Clears what killed processes left in the folder, and puts back the files that they had begun to replace."""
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


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _held_folder(parent: Path, mode: int) -> Iterator[Path]:
    with ExitStack() as stack:
        for _ in range(_ATTEMPTS):
            folder = parent / f"{_STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
            folder.mkdir(mode)
            stack.callback(_remove_own, folder)
            # Until it is locked, another process may take it for abandoned.
            with suppress(FileNotFoundError, BlockingIOError):
                stack.enter_context(open_locked(folder / _LOCK))
                (folder / _LOCK).stat()
                (folder / _CONTENTS).mkdir()
                break
        else:
            raise OSError("A folder to work in could not be locked")
        yield folder / _CONTENTS


def _remove_own(folder: Path) -> None:
    """Removes this process's folder, unless it holds files that a later process must still put back."""
    if not (folder / _MOVES).exists():
        shutil.rmtree(folder, ignore_errors=True)


def _remove_staging(folder: Path) -> bool:
    """Removes a staging folder if it is abandoned. Returns whether it is still in use."""
    try:
        if _STAGING_NAME.fullmatch(folder.name):
            _remove_if_abandoned(folder, _LOCK)
    except OSError as error:
        return isinstance(error, BlockingIOError | PermissionError)
    return False


def _remove_if_abandoned(folder: Path, lock_name: str) -> None:
    """Undoes the folder's unfinished moves and removes it. Raises OSError if a process holds it."""
    if folder.is_symlink():
        return
    if sys.platform == "win32":
        (folder / lock_name).unlink(missing_ok=True)  # an open file cannot be deleted there
        _undo_unfinished_moves(folder)
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.stat().st_uid == os.getuid():
        with (folder / lock_name).open("ab") as file:
            _lock(file)
            _undo_unfinished_moves(folder)
            shutil.rmtree(folder, ignore_errors=True)


def _undo_unfinished_moves(held: Path) -> None:
    """Takes back the moves of a list that was not finished. Safe to kill and run again.

    A file that someone has saved since then stays where it is.
    """
    if not (held / _MOVES).exists():
        return
    moves = _listed_moves(held)
    # A file in the last target's place means that nothing had been moved yet, or that a later run has written there.
    if moves and os.path.lexists(moves[-1][0]) and not moves[-1][1].is_file():
        for source, target, sha256 in reversed(moves):
            was_moved = os.path.lexists(target) and not os.path.lexists(source)
            if was_moved and (not sha256 or sha256 == file_sha256(target)):
                target.rename(source)
    (held / _MOVES).unlink()


def _listed_moves(held: Path) -> list[tuple[Path, Path, str]]:
    """The listed (source, target, hash) moves. Empty if the list is damaged, or leads out of its folder."""
    try:
        moves = [(Path(one), Path(other), sha256) for one, other, sha256 in json.loads((held / _MOVES).read_bytes())]
    except (ValueError, TypeError):
        return []
    if any(path.anchor or ".." in path.parts for move in moves for path in move[:2]):
        return []
    return [(held.parent / source, held.parent / target, sha256) for source, target, sha256 in moves]


def _staged_sha256(source: Path, staging: Path) -> str:
    """The hash of a new file, which is deleted if its move is taken back. Empty for any other."""
    return file_sha256(source) if source.parent == staging and source.is_file() else ""


def _lock(file: BinaryIO) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
