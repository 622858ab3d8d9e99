"""Bringing each saved review of a batch to the case that has its scan, whatever that case is now called."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from LungCancerSegLib.cohort.batch.batch_folder import BatchCase, batch_cases
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.worklist.saved_reviews import (
    REVIEWS_FOLDER,
    ReviewVersion,
    all_versions,
    move_version,
    reviewed_scan,
)


def gather_reviews(batch: Path) -> None:
    """Moves the reviews whose scan has left their case and is now that of exactly one other.

    It can be stopped at any point and run again. What cannot be read or moved stays where it is.
    """
    folders = [reviews.parent for reviews in sorted(batch.absolute().glob(f"[!.]*/{REVIEWS_FOLDER}"))]
    by_sha256, undecided = defaultdict[str, list[BatchCase]](list), set[Path]()
    for case in batch_cases(batch) if folders else ():
        if sha256 := _settled_sha256(case):
            by_sha256[sha256].append(case)
        elif case.entry.status != "stale":
            undecided.add(case.folder)
    for folder in folders:
        if folder not in undecided:
            with suppress(InputError, OSError):
                for version in all_versions(folder):
                    if home := _new_home(folder, version, by_sha256[version.scan_sha256]):
                        move_version(version, folder, home.folder)


def _settled_sha256(case: BatchCase) -> str:
    """Of the case's scan. Empty unless `batch` has come to the case and could read it."""
    with suppress(InputError, OSError):
        if case.entry.status == "done" and (report := case.report()):
            return report.scan_sha256
    return case.entry.scan_sha256 if case.entry.status == "failed" else ""


def _new_home(folder: Path, version: ReviewVersion, with_its_voxels: list[BatchCase]) -> BatchCase | None:
    if all(case.folder == folder for case in with_its_voxels):
        return None
    scan = reviewed_scan(folder, version)
    homes = [case for case in with_its_voxels if not case.scan().contradicts(scan)]
    if len(homes) != 1 or homes[0].folder == folder or homes[0].state()[0] == "stale":
        return None
    return homes[0]
