"""A batch's folder as a list of patients to review. These read headers and voxels, so the worker calls them."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

from LungCancerSegLib.cohort.batch.batch_folder import BatchCase, batch_cases
from LungCancerSegLib.cohort.batch.locations import read_location
from LungCancerSegLib.cohort.fingerprint import stamp_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.structure_sets import contour_files_of
from LungCancerSegLib.outputs.case_folder import CASE_FILES, RESULT_FILE
from LungCancerSegLib.review.saved_reviews import (
    REVIEWS_FOLDER,
    ReviewVersion,
    all_versions,
    current_versions,
    current_versions_of,
    move_version,
    reviewed_scan,
)
from LungCancerSegLib.review.worklist_case import WorklistCase, WorklistRow, review_status


def worklist_rows(batch: str | PathLike[str]) -> tuple[WorklistRow, ...]:
    """A row for each case. First moves any review that lies under an earlier name of its scan to its case."""
    gather_reviews(Path(batch))
    return tuple(map(_row, batch_cases(batch)))


def read_case(batch: str | PathLike[str], name: str) -> WorklistCase:
    """Reads a case's CT and result. Without a current result, it must have failed or have a review of this scan."""
    case = _case_named(batch, name)
    status, reason = case.state()
    warning = "" if status == "done" else f"{name} has no current result. {reason}"
    if status not in ("done", "failed") and not current_versions(case.folder):
        raise InputError(warning)
    scan = case.read_ct()
    sha256 = scan.identity.sha256
    result = case.read_result() if status == "done" else None
    if result and not result.scan.is_same_scan(scan.identity):
        raise InputError(f"The result of {name} is not of the CT that was read. Open the case again.")
    if status not in ("done", "failed") and not current_versions_of(case.folder, scan.identity.record):
        raise InputError(warning)
    # Beside the batch's folder and not in it, since DICOM files name the patient.
    export_folder = str(Path(f"{case.batch.resolve()}.exports", name))
    read = WorklistCase(name, str(case.folder), scan.ct, sha256, scan.warnings, result, warning, export_folder)
    if scan.series is None:
        return read
    return replace(
        read,
        dicom_paths=tuple(map(str, scan.series.files)),
        dicom_folder=os.path.commonpath([file.parent for file in scan.series.files]),
        contour_files=contour_files_of(scan.series),
    )


def case_stamp(batch: str | PathLike[str], name: str) -> str:
    """A text that changes whenever the case's status, result or CT does. Take it before reading the case."""
    case = _case_named(batch, name)
    location = read_location(case.batch, name)
    result = stamp_of(case.folder / file for file in CASE_FILES)
    return " ".join([case.entry.status, result, stamp_of(location.files) if location else ""])


def _case_named(batch: str | PathLike[str], name: str) -> BatchCase:
    case = next((case for case in batch_cases(batch) if case.name == name), None)
    if case is None:
        raise InputError(f"The batch has no case {name}. Open it again.")
    return case


def _row(case: BatchCase) -> WorklistRow:
    try:
        (status, reason), report = case.state(), case.report()
    except InputError as error:
        return WorklistRow(case.name, "unavailable", str(error))
    has_reviews = (case.folder / REVIEWS_FOLDER).exists()
    reviewed, details = review_status(case.folder, case.scan()) if has_reviews else ("to review", "")
    if status == "done" and not (case.folder / RESULT_FILE).is_file():
        return WorklistRow(case.name, "unavailable", f"It has no {RESULT_FILE} to review from. Run 'batch' again.")
    if status == "done":
        return WorklistRow(case.name, reviewed, details, len(report.candidates) if report else None)
    if status == "failed":
        return WorklistRow(case.name, *(("failed", reason) if reviewed == "to review" else (reviewed, details)))
    return WorklistRow(case.name, "unavailable", reason)


def gather_reviews(batch: Path) -> None:
    """Moves the reviews whose scan has left their case and is now that of exactly one other.

    It can be stopped at any point and run again. What cannot be read or moved stays where it is.
    """
    folders = [reviews.parent for reviews in sorted(batch.absolute().glob(f"[!.]*/{REVIEWS_FOLDER}"))]
    if not folders:
        return
    by_sha256, undecided = defaultdict[str, list[BatchCase]](list), set[Path]()
    for case in batch_cases(batch):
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
    """The hash of the case's scan. Empty unless `batch` has come to the case and could read it."""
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
