"""A batch's saved reviews, as references for studies and as data for training."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.cautions import Warn
from LungCancerSegLib.cohort.batch.batch_folder import BatchCase, batch_cases, is_batch_folder
from LungCancerSegLib.cohort.batch.locations import read_location
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.contours import ContourSource
from LungCancerSegLib.cohort.finding import named_case
from LungCancerSegLib.cohort.scoring import CaseReference
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import placed_by_file
from LungCancerSegLib.files.contours.contour_set import wrong_scan
from LungCancerSegLib.files.contours.conventions import named_target
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.record import FIRST_IMAGE
from LungCancerSegLib.review.saved_reviews import (
    REVIEWS_FOLDER,
    current_versions_of,
    read_review,
    review_file,
    reviewed_scan,
)
from LungCancerSegLib.review.storage import RecordCodec

_UNDECIDED = "Its review is not fully decided: candidates are pending, or nothing is accepted without 'no tumour'."
_A_LESION_AFTER_ALL = ("not_target", "poor_contour", "duplicate")


@dataclass(frozen=True)
class ReviewedContours(ContourSource):
    """A reference whose `path` is a saved review. Its roles say what is tumour, so names choose nothing."""

    scan: ScanRecord = field(default_factory=ScanRecord)

    @property
    def is_dicom(self) -> bool:
        return False

    def choosing(self, names: Sequence[str], option: str) -> "ReviewedContours":
        return self

    def reference(self, scan: Scan | None, warn: Warn) -> CaseReference:
        listing = _listing_in(self.file)
        if scan and self.scan.contradicts(scan.identity.record):
            raise wrong_scan("the CT has changed or moved since it was reviewed")
        return reviewed_reference(listing)

    def check_same_scan(self, contour_file: Path) -> None:
        contours = read_segments(contour_file)
        records = [placed_by_file(record, contours.file_grid, self.scan.place_mm) for record in contours.scans]
        if any(map(self.scan.contradicts, records)):
            raise InputError("Its review and its prediction are of different scans.")


@dataclass(frozen=True)
class CaseReview:
    """A case's review. `listing` is None unless it is finished. `error` says why it cannot serve as a reference."""

    case: BatchCase
    error: str
    listing: Listing | None = None
    reviewer: str = ""
    contours: ReviewedContours | None = None

    def as_case(self) -> Case:
        """The case with its review as the reference, and with its CT if that is still where the batch found it."""
        name, location = self.case.name, read_location(self.case.batch, self.case.name)
        if self.contours is None or location is None or not location.exists():
            return Case(name, self.case.entry.source, patient=name, reference=self.contours)
        try:
            case = named_case(name, location.files[0] if location.selector is None else location.series())
        except InputError as error:
            case = Case(name, patient=name, error=str(error))
        return replace(case, source=self.case.entry.source, reference=self.contours)


def has_reviews(folder: Path) -> bool:
    return folder.is_dir() and is_batch_folder(folder) and any(folder.glob(f"*/{REVIEWS_FOLDER}/[!.]*"))


def case_reviews(batch: Path) -> list[CaseReview]:
    reviews = []
    for case in batch_cases(batch):
        try:
            reviews.append(_review_of(case))
        except InputError as error:
            reviews.append(CaseReview(case, str(error)))
    return reviews


def reviewed_reference(listing: Listing) -> CaseReference:
    """The accepted tumours. Nodes, margins and rejected candidates that are real lesions count neither way."""
    if not listing.is_decided:
        raise InputError(_UNDECIDED)
    accepted = listing.in_state("accepted")
    tumours = [entry for entry in accepted if entry.role != "node" and named_target(entry.name) in (None, "GTV")]
    dismissed = [
        entry
        for entry in listing.entries
        if entry.state in ("rejected", "deleted") and not any(overlaps(entry.mask, other.mask) for other in accepted)
    ]
    ignored = [entry for entry in accepted if entry not in tumours]
    ignored += [entry for entry in dismissed if entry.reason in _A_LESION_AFTER_ALL]
    return CaseReference(
        tumour=union([entry.mask for entry in tumours], listing.grid),
        ignored=union([entry.mask for entry in ignored], listing.grid),
        tumour_names=tuple(entry.label for entry in tumours),
        ignored_names=tuple(entry.label for entry in ignored),
        false_alarms=tuple(entry.mask for entry in dismissed if entry not in ignored and was_proposed(listing, entry)),
    )


def was_proposed(listing: Listing, entry: Entry) -> bool:
    """Whether a search found the contour, and not a click."""
    return listing.origin(entry) in ("search", "earlier search") and bool(entry.mask.array.any())


def _review_of(case: BatchCase) -> CaseReview:
    versions = current_versions_of(case.folder, case.scan())
    if len(versions) > 1:
        return CaseReview(case, "It has several reviews. Open it in the worklist, and choose one.")
    if not versions or not versions[0].is_finished:
        return CaseReview(case, _UNDECIDED if versions else "It has not been reviewed.")
    file = review_file(case.folder, versions[0])
    listing = _listing_in(file)
    if not listing.is_decided:
        return CaseReview(case, _UNDECIDED, listing, versions[0].reviewer)
    contours = ReviewedContours(file, scan=reviewed_scan(case.folder, versions[0]))
    return CaseReview(case, "", listing, versions[0].reviewer, contours)


def _listing_in(file: Path) -> Listing:
    return Listing.of(read_review(file, RecordCodec())[1], FIRST_IMAGE)
