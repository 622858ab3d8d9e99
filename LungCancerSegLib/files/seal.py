"""What a result folder's report says of the contour files that were written with it."""

from pathlib import Path

import msgspec

from LungCancerSegLib.atomic import file_sha256
from LungCancerSegLib.files import codec

REPORT_FILE, SEGMENTATION_FILE = "report.json", "candidates.seg.nrrd"
CONTOUR_SUFFIX = ".seg.nrrd"


class Seal(msgspec.Struct):
    """The keys that the reports of all commands share. That of `segment` and `batch` has no `format`."""

    format_version: int
    software_version: str
    format: str | None = None
    files_sha256: dict[str, str] = {}
    segmentation_sha256: str = ""
    fingerprint: str = ""

    @property
    def contours(self) -> dict[str, str]:
        """The hash of each contour file as it was written, by name."""
        return self.files_sha256 if self.format else {SEGMENTATION_FILE: self.segmentation_sha256}


def seal_of(folder: Path) -> Seal | None:
    try:
        seal = msgspec.json.decode((folder / REPORT_FILE).read_bytes(), type=Seal)
    except (FileNotFoundError, NotADirectoryError, *codec.DAMAGE):
        return None
    return seal if seal.files_sha256 or seal.segmentation_sha256 else None


def changed_beside(file: Path) -> list[str]:
    """The contour files that were written with this one, and have been changed since, while it has not."""
    seal = seal_of(file.parent)
    written = seal.contours if seal else {}
    if file.name not in written:
        return []
    paths = (path for path in sorted(file.parent.glob(f"*{CONTOUR_SUFFIX}")) if path.name in written)
    changed = [path.name for path in paths if file_sha256(path) != written[path.name]]
    return [] if file.name in changed else changed
