"""The worklist's values, which pass from the worker to Slicer's window, and starting a review from them."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.contours.conventions import Conventions
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import ScanIdentity, ScanRecord, place_of
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.record import Fingerprint, Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.saved_reviews import SavedReview, current_versions, current_versions_of, is_exported

ReviewStatus = Literal["to review", "in progress", "reviewed", "exported", "conflict", "failed", "unavailable"]

_OF_ANOTHER_SCAN = "An earlier review of this case is of another scan or position. It is kept, and is not shown."


@dataclass(frozen=True)
class WorklistRow:
    """A case in the list. `details` explains the status, or names the reviewer. A failed case has no candidates."""

    name: str
    status: ReviewStatus
    details: str = ""
    candidates: int | None = None


@dataclass(frozen=True, eq=False)
class WorklistCase:
    """All of a case that is slow to read. Without a current `result`, `warning` says why.

    `dicom_paths` are the CT's files, and `dicom_folder` holds them; both are empty for a volume file. Exports go under
    `export_folder`. `contour_files` are the RTSTRUCTs and SEGs that were drawn on the CT.
    """

    name: str
    folder: str
    ct: Volume
    scan_sha256: str
    warnings: tuple[Caution, ...]
    result: Result | None
    warning: str
    export_folder: str
    dicom_paths: tuple[str, ...] = field(default=(), repr=False)
    dicom_folder: str = field(default="", repr=False)
    contour_files: tuple[ContourFileChoice, ...] = ()

    @property
    def scan(self) -> ScanRecord:
        return ScanRecord((self.scan_sha256,), place_mm=place_of(self.ct.grid))


@dataclass(frozen=True)
class StartedReview:
    """A review that is ready to show. `newer_result` is the batch's, if the review began from an earlier one."""

    review: Review
    saved: SavedReview
    warnings: tuple[str, ...]
    newer_result: Result | None


def start_review(
    case: WorklistCase, reviewer: str = "", conventions: Conventions | None = None, version_key: str = ""
) -> StartedReview:
    """The saved review as it is at this moment, or else a new one with the batch's candidates. Writes nothing."""
    saved = SavedReview(Path(case.folder), case.scan)
    record = saved.load(version_key)
    record = record and on_voxels_of(record, case.ct)
    review = Review(case.ct, record, reviewer, conventions)
    warnings, newer = [case.warning] if case.warning else [], None
    if record is None:
        if case.result:
            review.add_run(case.result)
        if current_versions(Path(case.folder)):
            warnings.append(_OF_ANOTHER_SCAN)
    elif case.result and case.result.model_sha256 not in (run.model_sha256 for run in review.listing.runs):
        newer = case.result
        warnings.append("The batch has run again with another model. This review still shows the earlier candidates.")
    saved.start_from(review.record)
    return StartedReview(review, saved, tuple(warnings), newer)


def review_status(case_folder: Path, scan: ScanRecord) -> tuple[ReviewStatus, str]:
    """A case's status and its details. Only reviews of that scan count, unless its record is empty."""
    try:
        versions = current_versions_of(case_folder, scan)
    except InputError as error:
        return "unavailable", str(error)
    if len(versions) != 1:
        return "conflict" if versions else "to review", "; ".join(version.label for version in versions)
    if not versions[0].is_finished:
        return "in progress", versions[0].label
    return "exported" if is_exported(case_folder, versions[0]) else "reviewed", versions[0].label


def on_voxels_of(record: Record, ct: Volume) -> Record:
    """The record with its masks moved onto the CT's voxels, after another program has rounded the CT's position."""
    fingerprint = Fingerprint.of(ct)
    key = record.image_matching(fingerprint)
    if key is None or record.images[key].fingerprint.grid.matches(fingerprint.grid):
        return record
    old_to_new_lps = fingerprint.grid.affine @ np.linalg.inv(record.images[key].fingerprint.grid.affine)

    def moved(value: Any) -> Any:
        if isinstance(value, Grid):
            return Grid(value.shape, old_to_new_lps @ value.affine)
        if isinstance(value, ScanIdentity):
            return replace(value, place_mm=place_of(ct.grid))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: moved(getattr(value, field.name)) for field in fields(value)})
        return tuple(map(moved, value)) if isinstance(value, tuple) else value

    lesions = [
        replace(lesion, contours=lesion.contours | {key: moved(lesion.contours[key])})
        for lesion in record.lesions
        if key in lesion.contours
    ]
    return replace(record, images=record.images | {key: moved(record.images[key])}).with_lesions(*lesions)
