"""What can be known of contour files from release 0.2, which recorded no hash of their scan or of their voxels.

The review.json or report.json beside such a file has each contour's figures, and a review has the scan's hash too.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from LungCancerSegLib.files.contours.tags import unproven
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

_ACCEPTED_FILES = re.compile(r"accepted\.seg\.nrrd|accepted-.+\.nii\.gz|rtstruct\.dcm|seg\.dcm")
_SAME_CENTRE_MM = 0.002
_ROUNDING_HU = 1.0


class _Figures(msgspec.Struct):
    volume_cm3: float
    centre_lps_mm: tuple[float, float, float] | None = None
    mean_hu: float | None = None
    decision: str = ""
    origin: str = ""


class _Run(msgspec.Struct):
    image_sha256: str
    findings: list[_Figures]


class _Document(msgspec.Struct):
    """The keys of either file that matter here."""

    software_version: str
    candidates: list[_Figures]
    runs: list[_Run] = []
    scan_sha256: str = ""


@dataclass(frozen=True)
class Sidecar:
    """Empty if there is none."""

    scan: ScanRecord = ScanRecord()  # noqa: RUF009
    figures: tuple[_Figures, ...] = ()

    @classmethod
    def of(cls, contour_file: Path) -> "Sidecar":
        """Only a file that still has the name that we gave it is taken to belong to the record beside it."""
        name = contour_file.name
        if name == "candidates.seg.nrrd" and (report := _read(contour_file.with_name("report.json"))):
            return cls(ScanRecord(tuple(report.scan_sha256.split())), tuple(report.candidates))
        is_accepted = _ACCEPTED_FILES.fullmatch(name)
        if (is_accepted or name == "model-output.seg.nrrd") and (
            review := _read(contour_file.with_name("review.json"))
        ):
            accepted = [figures for figures in review.candidates if figures.decision == "accepted"]
            found = [figures for run in review.runs for figures in run.findings]
            scan = ScanRecord(tuple(run.image_sha256 for run in review.runs[-1:]))
            return cls(scan, tuple(accepted if is_accepted else found))
        return cls()

    def completed(self, scans: list[ScanRecord]) -> list[ScanRecord]:
        """The file's own records, with the hash from here if they have none."""
        if not self.scan.sha256s or any(scan.sha256s for scan in scans):
            return scans
        return [replace(scan, sha256s=self.scan.sha256s) for scan in scans] or [self.scan]

    def vouched(self, segment: Segment, is_as_written: bool) -> Segment:
        """An unsealed claim stands if no other program has saved the file, or if the contour still has its figures."""
        figures = self._figures_of(segment.mask)
        if figures and figures.origin == "hand" and segment.provenance == "edited":
            return replace(segment, provenance="drawn")  # that release had no word for hand work
        return segment if figures or is_as_written else replace(segment, provenance=unproven(segment.provenance))

    def contradicts(self, mask: Volume, ct: Volume) -> bool:
        """Whether the CT has another density inside the contour than the scan that it was drawn on."""
        figures, mask = self._figures_of(mask), mask.oriented_like(ct.grid)
        box = ct.grid.box_of(mask.grid)
        if figures is None or figures.mean_hu is None or box is None or box != ct.grid.clip(box):
            return False
        return bool(abs(ct.array[box][mask.array].mean() - figures.mean_hu) > _ROUNDING_HU)

    def _figures_of(self, mask: Volume) -> _Figures | None:
        if not (self.figures and mask.array.any()):
            return None
        voxels = np.argwhere(mask.array)
        centre_mm = mask.grid.to_lps(voxels.mean(axis=0))
        for figures in self.figures:
            same_size = round(figures.volume_cm3 / mask.grid.voxel_volume_cm3) == len(voxels)
            if same_size and np.allclose(figures.centre_lps_mm or np.nan, centre_mm, 0, _SAME_CENTRE_MM):
                return figures
        return None


def _read(path: Path) -> _Document | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Document)
    except (OSError, msgspec.DecodeError):
        return None
