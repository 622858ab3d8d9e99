"""What one run gives. Scenes and result folders store these fields by name: add fields only with defaults."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.pipeline.prompts import Click

Progress = Callable[[str, float], None]
"""Told the stage's name and the share of the run that is done. It may raise to cancel the run."""


def now() -> str:
    """The present time in ISO 8601, with the time zone."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The model's untouched output for one scan.

    Attributes:
        candidates: What it outlined, largest first. Masks follow the probability `threshold`, from 0 to 1.
        unlikely: The findings that are probably no lesions.
        is_calibrated: Whether each confidence is the chance of being a lesion.
        prompt: The click that was outlined, or None for a search of the whole scan.
        hidden_specks: How many components were left out for being under `min_volume_cm3`.
        midline_x_mm: The LPS x of the patient's midline, or None if the scan does not show it.
        warnings: Those about the scan, the run and the candidates.
        timings_s: The seconds that each stage took.

    Example:
        >>> write_segments("candidates.seg.nrrd", result.segments(), scan)
    """

    candidates: tuple[Candidate, ...]
    unlikely: tuple[Candidate, ...] = ()
    is_calibrated: bool = False
    scan: ScanIdentity
    prompt: Click | None = None
    hidden_specks: int
    min_volume_cm3: float
    threshold: float
    midline_x_mm: float | None
    model_name: str
    model_sha256: str
    device: str
    warnings: tuple[Caution, ...] = ()
    time: str = field(default_factory=now)
    timings_s: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Tells each finding its scan, so that its contour is refused on any other."""
        sha256, place_mm = self.scan.sha256, self.scan.place_mm
        if any((each.scan_sha256, each.scan_place_mm) != (sha256, place_mm) for each in self.findings):
            for name in ("candidates", "unlikely"):
                told = (replace(each, scan_sha256=sha256, scan_place_mm=place_mm) for each in getattr(self, name))
                object.__setattr__(self, name, tuple(told))

    @property
    def threshold_percent(self) -> int:
        return round(self.threshold * 100)

    @property
    def findings(self) -> tuple[Candidate, ...]:
        """The candidates and the unlikely findings, in order of rank."""
        return self.candidates + self.unlikely

    @property
    def most_likely(self) -> Candidate | None:
        """The candidate with the highest confidence, or None. It is often not the largest."""
        return max(self.candidates, key=lambda candidate: candidate.confidence, default=None)

    def segments(self) -> list[Segment]:
        """The candidates as contours that know their scan."""
        return [candidate.as_segment() for candidate in self.candidates]
