"""The folder that `itv` writes."""

import dataclasses
import re
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import msgspec

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import UNREVIEWED, Caution
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.imaging.identity import Place, ScanRecord
from LungCancerSegLib.motion.igtv import IgtvResult
from LungCancerSegLib.outputs.itv_picture import itv_picture
from LungCancerSegLib.outputs.result_folder import (
    OVERVIEW_FILE,
    Replacement,
    is_same_tumour,
    write_folder,
    written_place,
)
from LungCancerSegLib.stopwatch import timed

ITV_FILE = "itv.seg.nrrd"


class PhaseReport(msgspec.Struct, frozen=True):
    label: str
    volume_cm3: float
    centre_lps_mm: tuple[float, ...] | None
    flags: tuple[str, ...]
    file: str
    scan_sha256: str


class ItvReport(msgspec.Struct, frozen=True, kw_only=True, tag_field="format", tag="lungcancerseg-itv"):
    """The report.json of `itv`. Users' programs read these keys, so add keys only with defaults."""

    format_version: int = 1
    software_version: str = __version__
    notice: str = UNREVIEWED
    reviewed: bool = False
    igtv_volume_cm3: float
    travel_mm: tuple[float, ...]
    longest_travel_mm: float
    start_phase: str
    planning_scan: str
    phases: tuple[PhaseReport, ...]
    corrector_sha256: str
    warnings: tuple[str, ...]
    timings_s: dict[str, float]
    files_sha256: dict[str, str]

    @classmethod
    def of(cls, envelope: IgtvResult, phase_files: Sequence[str], files_sha256: dict[str, str]) -> "ItvReport":
        phases = (
            PhaseReport(
                phase.label,
                figures.volume_cm3,
                figures.centre_lps_mm,
                tuple(warning.kind for warning in phase.warnings),
                file,
                phase.scan.record.sha256s[0],
            )
            for phase, figures, file in zip(envelope.phases, envelope.motion.phases, phase_files, strict=True)
        )
        return cls(
            igtv_volume_cm3=volume_cm3(envelope.igtv.mask),
            travel_mm=envelope.motion.travel_mm,
            longest_travel_mm=envelope.motion.longest_travel_mm,
            start_phase=envelope.start_label,
            planning_scan=envelope.planning_label,
            phases=tuple(phases),
            corrector_sha256=envelope.corrector_sha256,
            warnings=tuple(map(str, envelope.warnings)),
            timings_s={stage: round(seconds, 3) for stage, seconds in envelope.timings_s.items()},
            files_sha256=files_sha256,
        )


def write_envelope(folder: str | PathLike[str], envelope: IgtvResult, *, replace: bool = False) -> ItvReport:
    """Writes the folder that `itv` writes: the IGTV, each phase's GTV, a picture and a report. It writes all or none.

    Args:
        folder: Is made if it does not exist. Files in it that someone has edited are kept under another name.
        envelope: What `find_envelope` returned.
        replace: Allows replacing the result of another 4D-CT or another tumour.

    Returns:
        The contents of report.json, with volumes in cm³, travel in mm and positions in LPS mm.

    Example:
        >>> report = write_envelope("itv", find_envelope(breathing, gtv, breathing.phases[0], segmenter))
        >>> print(report.igtv_volume_cm3)
    """
    folder, timings_s = Path(folder), dict(envelope.timings_s)
    phase_files = [f"gtv-{re.sub('[% ]', '', phase.label).lower()}.seg.nrrd" for phase in envelope.phases]

    def write_files(staging: Path) -> None:
        with timed(timings_s, "writing"):
            write_seg_nrrd(staging / ITV_FILE, [envelope.igtv], envelope.scan)
            for phase, name in zip(envelope.phases, phase_files, strict=True):
                write_seg_nrrd(staging / name, [phase.gtv], phase.scan)
            itv_picture(envelope).save(staging / OVERVIEW_FILE, compress_level=1)

    def report_of(sha256s: dict[str, str], warnings: list[Caution]) -> ItvReport:
        reported = dataclasses.replace(envelope, warnings=(*envelope.warnings, *warnings), timings_s=timings_s)
        return ItvReport.of(reported, phase_files, sha256s)

    replacement = Replacement(ItvReport, partial(_conflict, folder, envelope), "replace" if replace else "ask")
    return write_folder(folder, replacement, write_files, report_of)


def _conflict(folder: Path, envelope: IgtvResult, earlier: ItvReport) -> str:
    """What the earlier result is, if the new one must not replace it unasked. Otherwise empty.

    It is of the same 4D-CT if some phases are the same and none of them has moved. Phases may be added or left out.
    """

    def place_mm(file: str) -> Place:
        return written_place(folder / file, earlier.files_sha256.get(file, ""))

    before = [ScanRecord((phase.scan_sha256,), place_mm=place_mm(phase.file)) for phase in earlier.phases]
    now = [phase.scan.record for phase in envelope.phases]
    shared = [(old, new) for old in before for new in now if old.shares_voxels_with(new)]
    if not shared or any(old.contradicts(new) for old, new in shared):
        return "the result of another 4D-CT"
    centres = (phase.centre_lps_mm for phase in earlier.phases)
    return "" if any(is_same_tumour(envelope.igtv.mask, centre) for centre in centres) else "the IGTV of another tumour"
