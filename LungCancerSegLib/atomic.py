"""Writing files so that a crash or a failure never leaves half of one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STAGING_PREFIX = ".partial-"


@contextmanager
def staged_files(folder: Path, last: str = "") -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only if the block succeeds.

    The file named `last` vouches for the others: its old copy goes first and its new copy arrives last.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=folder) as staging:
        yield Path(staging)
        if last:
            (folder / last).unlink(missing_ok=True)
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == last):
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
