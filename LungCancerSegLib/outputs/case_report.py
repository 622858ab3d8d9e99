"""report.json: a result's figures, without its voxels."""

from dataclasses import asdict

import msgspec

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.candidates import NO_CANDIDATE, Candidate, Grade
from LungCancerSegLib.analysis.measurements import Side
from LungCancerSegLib.cautions import NO_NODE_SEARCH
from LungCancerSegLib.imaging.identity import Place
from LungCancerSegLib.pipeline.result import Result

FORMAT_VERSION = 1
NOTICE = f"Unreviewed model output. Research use only. {NO_NODE_SEARCH}"


class CandidateFigures(msgspec.Struct, frozen=True):
    rank: int
    volume_cm3: float
    diameter_mm: float
    side: Side
    centre_lps_mm: tuple[float, ...]
    mean_hu: float
    confidence: float
    doubts: tuple[str, ...] = ()
    longest_mm: float | None = None
    solid_mm: float | None = None
    expected_dice: float | None = None
    grade: Grade | None = None

    @classmethod
    def of(cls, candidate: Candidate) -> "CandidateFigures":
        kinds = tuple(doubt.kind for doubt in candidate.doubts)
        return cls(
            rank=candidate.rank,
            confidence=candidate.confidence,
            expected_dice=candidate.expected_dice,
            grade=candidate.grade,
            doubts=kinds,
            **asdict(candidate.measurements),
        )


class CaseReport(msgspec.Struct, frozen=True, kw_only=True):
    """The report.json of `segment` and `batch`. Users' programs read these keys, so add keys only with defaults.

    Only `batch` fills `fingerprint` and `in_training_set`, which is None if nobody can know.
    """

    format_version: int = FORMAT_VERSION
    software_version: str
    notice: str
    reviewed: bool = False
    candidates: tuple[CandidateFigures, ...]
    unlikely: tuple[CandidateFigures, ...] = ()
    confidence_is_calibrated: bool = False
    hidden_specks: int
    min_volume_cm3: float
    threshold: float
    model: str
    model_sha256: str
    device: str
    warnings: tuple[str, ...]
    timings_s: dict[str, float]
    scan_sha256: str = ""
    scan_place_mm: Place = ()
    segmentation_sha256: str
    fingerprint: str = ""
    in_training_set: bool | None = None

    @classmethod
    def of(cls, result: Result, segmentation_sha256: str) -> "CaseReport":
        return cls(
            software_version=__version__,
            notice=NOTICE + ("" if result.candidates else f" {NO_CANDIDATE}"),
            candidates=tuple(map(CandidateFigures.of, result.candidates)),
            unlikely=tuple(map(CandidateFigures.of, result.unlikely)),
            confidence_is_calibrated=result.is_calibrated,
            hidden_specks=result.hidden_specks,
            min_volume_cm3=result.min_volume_cm3,
            threshold=result.threshold,
            model=result.model_name,
            model_sha256=result.model_sha256,
            device=result.device,
            warnings=tuple(map(str, result.warnings)),
            timings_s={stage: round(seconds, 3) for stage, seconds in result.timings_s.items()},
            scan_sha256=result.scan.sha256,
            scan_place_mm=result.scan.place_mm,
            segmentation_sha256=segmentation_sha256,
        )
