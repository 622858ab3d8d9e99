"""Everything that a review knows, as values. Scenes store these fields by name: see `storage` before changing one."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from LungCancerSegLib.analysis.candidates import Candidate, candidate_colour
from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.contours import kept_percent
from LungCancerSegLib.review.naming import Role, terminology

State = Literal["pending", "accepted", "rejected", "merged", "deleted"]

ACCEPTED_COLOUR: Colour = (0.2, 0.85, 0.35)
REJECTED_COLOUR: Colour = (0.6, 0.4, 0.25)

_SAMPLES_PER_AXIS = 48


def now() -> str:
    """ISO 8601, with the time zone."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Tells in a millisecond whether a volume still holds the same scan, in whatever order its axes are stored."""

    sample_sha256: str
    grid: Grid

    @classmethod
    def of(cls, ct: Volume) -> "Fingerprint":
        ct = ct.canonical()
        sample = ct.array[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in ct.array.shape)]
        return cls(hashlib.sha256(np.ascontiguousarray(sample, "<f4").data).hexdigest(), ct.grid)

    def matches(self, other: "Fingerprint") -> bool:
        return self.sample_sha256 == other.sample_sha256 and self.grid.matches(other.grid)


@dataclass(frozen=True, eq=False)
class Finding:
    """One candidate as the model drew it. `percent` (uint8) is its probability."""

    mask: Volume
    percent: Volume
    confidence: float
    measurements: Measurements

    @classmethod
    def of(cls, candidate: Candidate) -> "Finding":
        percent = kept_percent(candidate.probability, candidate.mask)
        return cls(candidate.mask, percent, candidate.confidence, candidate.measurements)


@dataclass(frozen=True, eq=False)
class Run:
    """The untouched output of a search of the whole scan, or of one click."""

    findings: tuple[Finding, ...]
    click_lps_mm: tuple[float, ...] | None
    time: str
    image_sha256: str
    model_name: str
    model_sha256: str
    device: str
    threshold_percent: int
    hidden_specks: int
    min_volume_cm3: float
    midline_x_mm: float | None
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, result: Result, image_sha256: str, click_lps_mm: tuple[float, ...] | None = None) -> "Run":
        return cls(
            findings=tuple(map(Finding.of, result.candidates)),
            click_lps_mm=click_lps_mm,
            time=now(),
            image_sha256=image_sha256,
            model_name=result.model_name,
            model_sha256=result.model_sha256,
            device=result.device,
            threshold_percent=round(result.threshold * 100),
            hidden_specks=result.hidden_specks,
            min_volume_cm3=result.min_volume_cm3,
            midline_x_mm=result.midline_x_mm,
            warnings=result.warnings,
        )


@dataclass(frozen=True, eq=False)
class Entry:
    """One candidate under review. `key` is its segment's ID.

    `sources` holds (run, finding) indices: several after a merge, none for a contour that was drawn by hand.
    It goes by `title` until it is accepted, and by `name` after. `threshold_percent` is None at the model's own.
    """

    key: str
    number: int
    title: str
    mask: Volume
    measurements: Measurements
    sources: tuple[tuple[int, int], ...] = ()
    state: State = "pending"
    role: Role = "primary"
    name: str = ""
    threshold_percent: int | None = None
    hand_edited: bool = False
    reviewer: str = ""
    time: str = ""

    @property
    def is_listed(self) -> bool:
        return self.state not in ("merged", "deleted")

    @property
    def is_edited(self) -> bool:
        return self.hand_edited or self.threshold_percent is not None or len(self.sources) != 1

    @property
    def label(self) -> str:
        return self.name if self.state == "accepted" else self.title

    def as_segment(self) -> Segment:
        if self.state == "accepted":
            code = terminology(self.role, self.measurements.side)
            return Segment(self.name, self.mask, ACCEPTED_COLOUR, "edited" if self.is_edited else "accepted", code)
        if self.state == "pending":
            return Segment(self.title, self.mask, candidate_colour(self.number), "unreviewed")
        return Segment(f"{self.title} ({self.state})", self.mask, REJECTED_COLOUR, "unreviewed")


@dataclass(frozen=True, eq=False)
class Record:
    image: Fingerprint
    runs: tuple[Run, ...] = ()
    entries: tuple[Entry, ...] = ()

    @property
    def listed(self) -> list[Entry]:
        """Largest first."""
        entries = (entry for entry in self.entries if entry.is_listed)
        return sorted(entries, key=lambda entry: (-round(entry.measurements.volume_cm3, 6), entry.number))

    @property
    def last_search(self) -> Run | None:
        """The newest run over the whole scan."""
        return next((run for run in reversed(self.runs) if run.click_lps_mm is None), None)

    @property
    def midline_x_mm(self) -> float | None:
        return next((run.midline_x_mm for run in reversed(self.runs) if run.midline_x_mm is not None), None)

    def entry(self, key: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.key == key), None)

    def in_state(self, state: State) -> list[Entry]:
        return [entry for entry in self.listed if entry.state == state]

    def findings(self, entry: Entry) -> list[Finding]:
        return [self.runs[run].findings[index] for run, index in entry.sources]

    def model_mask(self, entry: Entry) -> Volume:
        """The entry before any edit; empty if it was drawn by hand."""
        findings = self.findings(entry)
        return findings[0].mask if len(findings) == 1 else union([f.mask for f in findings], self.image.grid)

    def model_threshold_percent(self, entry: Entry) -> int:
        return self.runs[entry.sources[0][0]].threshold_percent

    def confidence(self, entry: Entry) -> float | None:
        """Of the model's own contour, or of the largest part of a merged one."""
        return self.findings(entry)[0].confidence if entry.sources else None

    def origin(self, entry: Entry) -> Literal["search", "earlier search", "click", "hand"]:
        if not entry.sources:
            return "hand"
        run = self.runs[entry.sources[0][0]]
        return "click" if run.click_lps_mm else "search" if run is self.last_search else "earlier search"
