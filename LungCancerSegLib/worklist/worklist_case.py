"""The worklist's values, which pass from the worker to Slicer's window, and starting a review from them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.contours.conventions import Conventions
from LungCancerSegLib.imaging.identity import ScanRecord, place_of
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.worklist.regridding import on_voxels_of
from LungCancerSegLib.worklist.saved_reviews import SavedReview, current_versions, current_versions_of, is_exported

ReviewStatus = Literal["to review", "in progress", "reviewed", "exported", "conflict", "failed", "unavailable"]

_OF_ANOTHER_SCAN = "An earlier review of this case is of another scan or position. It is kept, and is not shown."


@dataclass(frozen=True)
class WorklistRow:
    """`note` explains the status, or names the reviewer. A failed case may open, but with no candidates."""

    name: str
    status: ReviewStatus
    note: str = ""
    candidates: int | None = None


@dataclass(frozen=True, eq=False)
class WorklistCase:
    """All that is slow to read. Without a current `result`, `remark` says why.

    `dicom_paths` are the CT's files, and `dicom_folder` holds them; both are empty for a volume file. Exports go under
    `export_folder`. `contour_files` are the RTSTRUCTs and SEGs that were drawn on the CT.
    """

    name: str
    folder: str
    ct: Volume
    scan_sha256: str
    warnings: tuple[Caution, ...]
    result: Result | None
    remark: str
    export_folder: str
    dicom_paths: tuple[str, ...] = field(default=(), repr=False)
    dicom_folder: str = field(default="", repr=False)
    contour_files: tuple[ContourFileChoice, ...] = ()

    @property
    def scan(self) -> ScanRecord:
        return ScanRecord((self.scan_sha256,), place_mm=place_of(self.ct.grid))


@dataclass(frozen=True)
class StartedReview:
    """`notes` are for the reviewer. `newer_result` is the batch's, if the review began from an earlier one."""

    review: Review
    saved: SavedReview
    notes: tuple[str, ...]
    newer_result: Result | None


def start_review(
    case: WorklistCase, reviewer: str = "", conventions: Conventions | None = None, version_key: str = ""
) -> StartedReview:
    """The saved review as it is at this moment, or else a new one with the batch's candidates. Writes nothing."""
    saved = SavedReview(Path(case.folder), case.scan)
    record = saved.load(version_key)
    record = record and on_voxels_of(record, case.ct)
    review = Review(case.ct, record, reviewer, conventions)
    notes, newer = [case.remark] if case.remark else [], None
    if record is None:
        if case.result:
            review.add_run(case.result)
        if current_versions(Path(case.folder)):
            notes.append(_OF_ANOTHER_SCAN)
    elif case.result and case.result.model_sha256 not in (run.model_sha256 for run in review.listing.runs):
        newer = case.result
        notes.append("The batch has run again with another model. This review still shows the earlier candidates.")
    saved.start_from(review.record)
    return StartedReview(review, saved, tuple(notes), newer)


def review_status(case_folder: Path, scan: ScanRecord) -> tuple[ReviewStatus, str]:
    """With a note. Only reviews of that scan count, unless its record is empty."""
    try:
        versions = current_versions_of(case_folder, scan)
    except InputError as error:
        return "unavailable", str(error)
    if len(versions) != 1:
        return "conflict" if versions else "to review", "; ".join(version.label for version in versions)
    if not versions[0].is_finished:
        return "in progress", versions[0].label
    return "exported" if is_exported(case_folder, versions[0]) else "reviewed", versions[0].label
