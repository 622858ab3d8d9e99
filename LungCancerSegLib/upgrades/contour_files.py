"""Contour files from release 0.2, which recorded no hash of their scan or of their voxels.

The review.json or report.json beside such a file has each contour's figures, and a review has the scan's hash too.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.volume import Volume

if TYPE_CHECKING:
    from LungCancerSegLib.files.contours.contour_set import ContourSet

_RELEASES_WITHOUT_SEALS = ("0.1.", "0.2.")
_ACCEPTED_FILES = re.compile(r"accepted\.seg\.nrrd|accepted-.+\.nii\.gz|rtstruct\.dcm|seg\.dcm")
_SAME_CENTRE_MM = 0.002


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
    """The keys of review.json and report.json that matter here."""

    software_version: str
    candidates: list[_Figures]
    runs: list[_Run] = []
    scan_sha256: str = ""


def upgrade_contours(contours: ContourSet, path: Path, software_version: str = "") -> None:
    """Adds to the contours just read from `path` what the record beside it shows of their scan and provenance.

    A provenance without a seal is believed if the contour still has its recorded figures. Where there is no record, it
    is believed if the file states a `software_version` that wrote no seals, as our DICOM files do.
    """
    if contours.has_scan_hash and not contours.unsealed_claims:
        return
    sha256s, recorded = _record_beside(path)
    if sha256s and not contours.has_scan_hash:
        contours.scans = [replace(scan, sha256s=sha256s) for scan in contours.scans] or [ScanRecord(sha256s)]
    is_as_written = not recorded and software_version.startswith(_RELEASES_WITHOUT_SEALS)
    for index, segment in enumerate(contours):
        figures, claim = _figures_of(segment.mask, recorded), contours.unsealed_claims.get(index)
        if figures and figures.mean_hu is not None:
            contours.mean_hu[index] = figures.mean_hu
        if figures and figures.origin == "hand" and claim == "edited":
            claim = "drawn"  # that release had no word for hand work
        if claim and (figures or is_as_written):
            contours[index] = replace(segment, provenance=claim)


def _record_beside(path: Path) -> tuple[tuple[str, ...], list[_Figures]]:
    """The scan's hash and the contours' figures. Only a file that still has the name that we gave it has a record."""
    if path.name == "candidates.seg.nrrd" and (report := _read(path.with_name("report.json"))):
        return tuple(report.scan_sha256.split()), report.candidates
    is_accepted = _ACCEPTED_FILES.fullmatch(path.name)
    if (is_accepted or path.name == "model-output.seg.nrrd") and (review := _read(path.with_name("review.json"))):
        accepted = [figures for figures in review.candidates if figures.decision == "accepted"]
        found = [figures for run in review.runs for figures in run.findings]
        return tuple(run.image_sha256 for run in review.runs[-1:]), accepted if is_accepted else found
    return (), []


def _figures_of(mask: Volume, recorded: Sequence[_Figures]) -> _Figures | None:
    """The recorded figures that have the mask's volume and centre."""
    if not (recorded and mask.array.any()):
        return None
    voxels = np.argwhere(mask.array)
    centre_mm = mask.grid.to_lps(voxels.mean(axis=0))
    for figures in recorded:
        same_size = round(figures.volume_cm3 / mask.grid.voxel_volume_cm3) == len(voxels)
        if same_size and np.allclose(figures.centre_lps_mm or np.nan, centre_mm, 0, _SAME_CENTRE_MM):
            return figures
    return None


def _read(path: Path) -> _Document | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Document)
    except (OSError, msgspec.DecodeError):
        return None
