"""A case's reviews, saved in the folder of its result. Quick enough for Slicer's window.

Nothing is locked, and nobody writes to another's file. Each time that a case is opened and changed, it gets a new file,
which names the version that it started from. A version that no other started from is current. If two people work at
once, there are two current versions until someone chooses.

A file has two lines of JSON: a `ReviewVersion`, and the record's texts as `RecordCodec` gives them.
"""

import glob
import os
import uuid
from datetime import datetime
from pathlib import Path

import msgspec

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.imaging.identity import Place, ScanRecord
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec
from LungCancerSegLib.upgrades.reviews import place_in_saved_review

FORMAT_VERSION = 1
REVIEWS_FOLDER = "reviews"

_SUFFIX, _EXPORTED_SUFFIX = ".jsonl", ".exported"


class ReviewVersion(msgspec.Struct, frozen=True, kw_only=True):
    """A saved review's first line. `revision` counts the changes saved under `key`.

    `follows` has the marks of the versions that it replaces.
    """

    format_version: int = FORMAT_VERSION
    key: str
    revision: int
    follows: tuple[str, ...]
    scan_sha256: str
    reviewer: str
    time: datetime
    is_finished: bool
    scan_place_mm: Place = ()

    @property
    def mark(self) -> str:
        return f"{self.key}-{self.revision}"

    @property
    def label(self) -> str:
        return f"{self.reviewer or 'An unnamed reviewer'}, {self.time.astimezone():%Y-%m-%d %H:%M:%S}"


def all_versions(case_folder: Path) -> list[ReviewVersion]:
    """Every saved version of the case, newest first, of whichever scan."""
    versions = map(_version_in, (case_folder / REVIEWS_FOLDER).glob(f"[!.]*{_SUFFIX}"))
    return sorted(versions, key=lambda version: version.time.timestamp(), reverse=True)


def current_versions(case_folder: Path) -> list[ReviewVersion]:
    """The versions that no other has replaced, newest first, of whichever scan."""
    versions = all_versions(case_folder)
    replaced = {mark for version in versions for mark in version.follows}
    return [version for version in versions if version.mark not in replaced]


def current_versions_of(case_folder: Path, scan: ScanRecord) -> list[ReviewVersion]:
    """The current versions of that scan in that place, newest first. All of them if the record is empty."""
    versions = current_versions(case_folder)
    return [version for version in versions if not reviewed_scan(case_folder, version).contradicts(scan)]


def reviewed_scan(case_folder: Path, version: ReviewVersion) -> ScanRecord:
    """The scan that a version is a review of, and where it lay."""
    place_mm = version.scan_place_mm
    if not place_mm:
        file = review_file(case_folder, version)
        try:
            place_mm = place_in_saved_review(file.read_bytes())
        except (OSError, *codec.DAMAGE) as error:
            raise InputError(_messages(file).damaged) from error
    return ScanRecord((version.scan_sha256,), place_mm=place_mm)


def move_version(version: ReviewVersion, case_folder: Path, new_case_folder: Path) -> None:
    """Moves a version with its export markers. The later save wins if its author went on in the old folder."""
    file, moved = review_file(case_folder, version), review_file(new_case_folder, version)
    if moved.exists() and _version_in(moved).time >= version.time:
        return
    moved.parent.mkdir(parents=True, exist_ok=True)
    for marker in file.parent.glob(f"{glob.escape(version.key)}-*{_EXPORTED_SUFFIX}"):
        marker.replace(moved.with_name(marker.name))
    file.replace(moved)


def review_file(case_folder: Path, version: ReviewVersion) -> Path:
    return case_folder / REVIEWS_FOLDER / f"{version.key}{_SUFFIX}"


def read_review(file: Path, record_codec: RecordCodec) -> tuple[ReviewVersion, Record]:
    # In one read, since its author may save again at any moment.
    header, _, texts = file.read_bytes().partition(b"\n")
    version = _decoded(header, file)
    with codec.refusing_damage(_messages(file)):
        return version, record_codec.load(msgspec.json.decode(texts, type=dict[str, str]), _messages(file))


def is_exported(case_folder: Path, version: ReviewVersion) -> bool:
    return (case_folder / REVIEWS_FOLDER / f"{version.mark}{_EXPORTED_SUFFIX}").exists()


class SavedReview:
    """One person's work on one case, from opening it to moving on. `version` is what they see, once there is one."""

    def __init__(self, case_folder: Path, scan: ScanRecord) -> None:
        self._case_folder, self._scan = case_folder, scan
        self._folder = case_folder / REVIEWS_FOLDER
        self._key = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
        self._codec = RecordCodec()
        self._saved: Record | None = None
        self.version: ReviewVersion | None = None

    def load(self, key: str = "") -> Record | None:
        """The current version with that key, or else the newest. None if this scan has no review."""
        current = current_versions_of(self._case_folder, self._scan)
        if not current:
            return None
        chosen = next((version for version in current if version.key == key), current[0])
        self.version, self._saved = read_review(review_file(self._case_folder, chosen), self._codec)
        return self._saved

    def start_from(self, record: Record) -> None:
        """Sets the starting point. Nothing is saved until the record differs from this one."""
        self._saved = record

    def save(self, review: Review) -> None:
        """Saves the review if it has changed. Call it after every step, and before moving on."""
        review.record_time()
        if self._saved is None or not _same_work(self._saved, review.record):
            self._write(review, is_change=True)
        elif self._is_own and review.record is not self._saved:
            self._write(review, is_change=False)

    def conflicting_versions(self) -> list[ReviewVersion]:
        """The versions that others have saved, and that this one does not build on."""
        current = current_versions_of(self._case_folder, self._scan)
        return [version for version in current if not self.version or version.mark != self.version.mark]

    def prefer(self, review: Review, over: list[ReviewVersion]) -> None:
        """Makes this the current version in place of those in `over`. Their files stay."""
        self._write(review, is_change=True, replacing=tuple(version.mark for version in over))

    def note_export(self, version: ReviewVersion | None) -> None:
        """Marks `version`, which was current when the export began, as exported. Raises OSError if it cannot."""
        if version:
            (self._folder / f"{version.mark}{_EXPORTED_SUFFIX}").touch()

    @property
    def _is_own(self) -> bool:
        return self.version is not None and self.version.key == self._key

    def _write(self, review: Review, is_change: bool, replacing: tuple[str, ...] = ()) -> None:
        before, listing = self.version, review.listing
        if before and self._is_own:
            follows, revision = before.follows, before.revision + 1 if is_change else before.revision
        else:
            follows, revision = (before.mark,) if before else (), 1
        version = ReviewVersion(
            key=self._key,
            revision=revision,
            follows=(*follows, *replacing),
            scan_sha256=self._scan.sha256s[0],
            scan_place_mm=self._scan.place_mm,
            reviewer=review.reviewer,
            time=datetime.now().astimezone(),
            is_finished=listing.is_decided or bool(listing.image.rating and not listing.in_state("pending")),
        )
        lines = map(msgspec.json.encode, (version, self._codec.dump(review.record)))
        try:
            with staged_file(review_file(self._case_folder, version)) as staged, staged.open("wb") as file:
                file.write(b"\n".join(lines) + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"The review could not be saved in the batch's folder: {error.strerror or error}. "
                "Check its permissions and the free space."
            ) from error
        self.version, self._saved = version, review.record


def _same_work(one: Record, other: Record) -> bool:
    """Whether two records are equal, ignoring review time."""
    work = [[(image.runs, image.rating, image.no_tumour) for image in each.images.values()] for each in (one, other)]
    return one.lesions == other.lesions and work[0] == work[1]


def _version_in(file: Path) -> ReviewVersion:
    try:
        with file.open("rb") as lines:
            return _decoded(lines.readline(), file)
    except OSError as error:
        raise InputError(f"{_shown(file)} cannot be read: {error.strerror}. Check its permissions.") from error


def _shown(file: Path) -> str:
    return "/".join(file.parts[-3:])


def _decoded(header: bytes, file: Path) -> ReviewVersion:
    version = codec.decode_versioned(header, ReviewVersion, FORMAT_VERSION, _messages(file))
    # By its file's name, so that a copy that a backup has made under another name can be opened too.
    return msgspec.structs.replace(version, key=file.stem)


def _messages(file: Path) -> codec.ErrorMessages:
    return codec.ErrorMessages(
        newer=f"{_shown(file)} was saved by a newer LungCancerSeg. Update it to open this review.",
        damaged=f"{_shown(file)} is damaged. Restore it, or move it away to go on from the version before it.",
    )
