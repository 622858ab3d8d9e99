"""Writing files so that a crash or a failure never leaves half of one."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STAGING_PREFIX = ".partial-"


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A new hidden folder, removed afterwards. Files from tempfile's would stay private to their owner on Windows."""
    staging = parent / f"{_STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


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


def remove_abandoned_staging(folder: Path) -> None:
    """Clears what a killed process left. Nothing else may be writing to the folder."""
    for staging in folder.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(staging, ignore_errors=True)
