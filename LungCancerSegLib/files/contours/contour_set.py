"""All that one contour file holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import Identifiers, ScanRecord
from LungCancerSegLib.imaging.segment import Provenance, Segment


class ContourSet(list[Segment]):
    """The segments of a file that could be read, and what else the file says.

    `refused` names each contour that could not be read, and says why. `scans` is what the file records of the scans
    that they were drawn on; only our own files record any. `identifiers` are a DICOM file's. `file_grid` is the whole
    grid of a label volume.

    Two more are by a segment's position as it was read, and serve only while the file is opened. `unsealed_claims` has
    the provenances that are stated without a seal, and `mean_hu` the densities that a report gives.
    """

    def __init__(
        self, segments: Iterable[Segment] = (), scans: Iterable[ScanRecord] = (), file_grid: Grid | None = None
    ) -> None:
        super().__init__(segments)
        self.refused: list[Caution] = []
        self.file_grid = file_grid
        self.identifiers = Identifiers()
        self.scans = [scan for scan in dict.fromkeys(scans) if scan != ScanRecord()]
        self.unsealed_claims: dict[int, Provenance] = {}
        self.mean_hu: dict[int, float] = {}

    @property
    def has_scan_hash(self) -> bool:
        return any(scan.sha256s for scan in self.scans)

    def refuse(self, name: str, reason: str) -> None:
        self.refused.append(Caution("unreadable_contour", f"'{{subject}}' cannot be read: {reason}.", name))


@dataclass(frozen=True)
class ContourFileChoice:
    """An RTSTRUCT or a SEG of a CT, with its contours' `names`. People choose by `label`, which starts with `title`."""

    path: str = field(repr=False)
    modality: str
    label: str = field(repr=False)
    names: tuple[str, ...]
    title: str = field(repr=False)


class UnreadableContour(Exception):
    """One contour of a file cannot be placed. The message is the reason, as `ContourSet.refuse` takes it."""


class WrongScan(InputError):
    """Contours were given with a scan that they were not drawn on."""


def wrong_scan(evidence: str) -> WrongScan:
    return WrongScan(f"The contours were not drawn on this CT: {evidence}. Give the scan that they were drawn on.")
