"""The report.json of `itv`: a tumour's breathing, without its voxels."""

from collections.abc import Sequence

import msgspec

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import UNREVIEWED
from LungCancerSegLib.motion.igtv import IgtvResult


class PhaseReport(msgspec.Struct, frozen=True):
    label: str
    volume_cm3: float
    centre_lps_mm: tuple[float, ...] | None
    flags: tuple[str, ...]
    file: str
    scan_sha256: str


class ItvReport(msgspec.Struct, frozen=True, kw_only=True, tag_field="format", tag="lungcancerseg-itv"):
    """Users' programs read these keys: add keys only with defaults."""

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
                tuple(caution.kind for caution in phase.warnings),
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
