"""Where each case's CT lies. Paths can hold patients' names, so this is kept beside the batch's folder, not in it."""

from pathlib import Path

import msgspec

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.files.ct import Scan, read_ct, read_series
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.images.tree import scan_tree

FORMAT_VERSION = 1


class CtLocation(msgspec.Struct, frozen=True):
    """The files of a case's CT. While they keep this `stamp`, they have this `fingerprint`.

    `selector` is None for a volume file.
    """

    paths: tuple[str, ...]
    selector: str | None
    stamp: str
    fingerprint: str
    format_version: int = FORMAT_VERSION

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.paths))

    def exists(self) -> bool:
        return any(map(Path.exists, self.files))

    def read(self) -> Scan:
        return read_ct(self.files[0]) if self.selector is None else read_series(self.series())

    def series(self) -> ImageSeries:
        found = scan_tree(*self.files).series
        chosen = [series for series in found if len(found) == 1 or series.selector == self.selector]
        if not chosen:
            raise InputError("The CT's files have changed since the batch. Run 'batch' again.")
        return chosen[0]


def locations_folder(batch: Path) -> Path:
    batch = batch.resolve()
    return batch.parent / f"{batch.name}.local"


def write_location(batch: Path, case: str, location: CtLocation) -> None:
    with staged_file(locations_folder(batch) / f"{case}.json") as file:
        file.write_bytes(msgspec.json.encode(location))


def read_location(batch: Path, case: str) -> CtLocation | None:
    """Where a case's CT lies. None if that is absent or unreadable, as in a copy of the batch, until the next run."""
    file = locations_folder(batch) / f"{case}.json"
    try:
        return codec.decode_versioned(file.read_bytes(), CtLocation, FORMAT_VERSION, codec.ErrorMessages.about(file))
    except (OSError, codec.UnreadableDocument):
        return None
