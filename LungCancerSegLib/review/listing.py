"""A review as it is seen on one of its images: each lesion joined with its contour there."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from LungCancerSegLib.analysis.candidates import Candidate, candidate_colour
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.conventions import named_target, roi_type_of
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.figures import SCAN_ORDERS, SizeChange
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.naming import accepted_colour, terminology
from LungCancerSegLib.review.record import (
    Adopted,
    Adoption,
    Contour,
    Lesion,
    LesionNames,
    MaskWithProbability,
    Record,
    ReviewedImage,
    State,
)

Origin = Literal["search", "earlier search", "click", "reference", "phase", "other scan", "phases", "prompts", "hand"]

REJECTED_COLOUR: Colour = (0.6, 0.4, 0.25)
CORRECTED_THRESHOLD_PERCENT = 50

_SAME_CANDIDATE_DICE = 0.99
_ABOUT_THE_BORDER = ("cut_off", "possible_leak", "uncertain_border")
_BEYOND_CORRECTING = (
    *("missing_phases", "few_phases", "same_phase", "phases_changed", "unlikely"),
    *("other_patient_id", "other_frame_uid", "unsure_alignment"),
)
_REJECTED = Caution("rejected", "The reviewer rejected {subject}.")
_ADOPTIONS: dict[Adoption, Origin] = {
    "copied": "reference",
    "from_phase": "phase",
    "from_scan": "other scan",
    "union": "phases",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry(LesionNames, Contour):
    """One row of the list."""

    @property
    def label(self) -> str:
        return self.name if self.state == "accepted" else self.title

    @property
    def size_change(self) -> SizeChange | None:
        """From the earlier scan to the later, or without dates from the one that it was carried from."""
        if not (origin := self._from_scan) or not origin.before:
            return None
        old, new = (origin.before, self.measurements)[:: -1 if origin.scan_order == "later" else 1]
        return SizeChange((old.volume_cm3, new.volume_cm3), (old.diameter_mm, new.diameter_mm))

    @property
    def size_change_text(self) -> str:
        """Empty unless it was carried from another scan."""
        return f"{SCAN_ORDERS[origin.scan_order]} {self.size_change}" if (origin := self._from_scan) else ""

    @property
    def _from_scan(self) -> Adopted | None:
        return next((adopted for adopted in self.adopted if adopted.before), None)

    def as_segment(self) -> Segment:
        if self.state == "accepted":
            code = terminology(self.role, self.measurements.side)
            colour = accepted_colour(self.role, self.name, self.number)
            target = "IGTV" if self.igtv_of else named_target(self.name) or "GTV"
            segment = Segment(self.name, self.mask, colour, self.provenance, code, target=target, role=self.role)
            return self.site_style.applied(replace(segment, roi_type=roi_type_of(segment)))
        if self.state == "pending":
            return Segment(self.title, self.mask, candidate_colour(self.number), self.provenance)
        return Segment(f"{self.title} ({self.state})", self.mask, REJECTED_COLOUR, self.provenance)


@dataclass(frozen=True, eq=False)
class Listing:
    image_key: str
    image: ReviewedImage
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, record: Record, image_key: str) -> "Listing":
        entries = tuple(
            Entry(**_values(lesion, LesionNames), **_values(lesion.contours[image_key], Contour))
            for lesion in record.lesions
            if image_key in lesion.contours
        )
        return cls(image_key, record.images[image_key], entries)

    def written_into(self, record: Record) -> Record:
        """The record with this image's runs and contours replaced. A lesion that has no contour left is dropped."""
        elsewhere = {
            lesion.key: {key: contour for key, contour in lesion.contours.items() if key != self.image_key}
            for lesion in record.lesions
        }
        here = [
            Lesion(
                **_values(entry, LesionNames),
                contours=elsewhere.pop(entry.key, {}) | {self.image_key: Contour(**_values(entry, Contour))},
            )
            for entry in self.entries
        ]
        others = [
            Lesion(**_values(lesion, LesionNames), contours=elsewhere[lesion.key])
            for lesion in record.lesions
            if elsewhere.get(lesion.key)
        ]
        return replace(record, images=record.images | {self.image_key: self.image}, lesions=(*here, *others))

    @property
    def grid(self) -> Grid:
        return self.image.fingerprint.grid

    @property
    def runs(self) -> tuple[Result, ...]:
        return self.image.runs

    @property
    def listed(self) -> list[Entry]:
        """Largest first."""
        entries = (entry for entry in self.entries if entry.is_listed)
        return sorted(entries, key=lambda entry: (-round(entry.measurements.volume_cm3, 6), entry.number))

    @property
    def is_decided(self) -> bool:
        """Nothing is pending, and the accepted contours are the whole answer: there are some, or there is no tumour."""
        return not self.in_state("pending") and (self.image.no_tumour or bool(self.in_state("accepted")))

    @property
    def shows_no_tumour(self) -> bool:
        """Whether that is the reviewer's conclusion. Release 0.4 could leave it standing beside an accepted IGTV."""
        return self.image.no_tumour and not self.in_state("accepted")

    @property
    def last_search(self) -> Result | None:
        """The newest run over the whole scan."""
        return next((run for run in reversed(self.runs) if run.prompt is None), None)

    @property
    def midline_x_mm(self) -> float | None:
        found = (run.midline_x_mm for run in reversed(self.runs) if run.midline_x_mm is not None)
        return next(found, self.image.midline_x_mm)

    @property
    def warnings(self) -> list[Caution]:
        """About the scan and the run, from the newest search or else the newest click. See also `doubts`."""
        runs = [self.last_search] if self.last_search else self.runs[-1:]
        return [warning for run in runs for warning in run.warnings if not warning.subject]

    @property
    def unlikely(self) -> list[Candidate]:
        """The newest search's unlikely findings that are not listed."""
        search = self.last_search
        listed = [found for entry in self.listed for found in self.candidates(entry)]
        return (
            [found for found in search.unlikely if not any(same_candidate(found, other) for other in listed)]
            if search
            else []
        )

    def doubts(self, entry: Entry) -> list[Caution]:
        """About a contour that the model drew or that was carried. Those about the border end with a correction."""
        doubts = (doubt for found in self.candidates(entry) for doubt in found.doubts)
        corrected = entry.hand_edited or entry.prompt_count > 0
        standing = [doubt for doubt in doubts if not (corrected and doubt.kind in _ABOUT_THE_BORDER)]
        brought = (warning for adopted in entry.adopted for warning in adopted.warnings)
        standing += [warning for warning in brought if not corrected or warning.kind in _BEYOND_CORRECTING]
        return list(dict.fromkeys(replace(doubt, subject=entry.label) for doubt in standing))

    def segment(self, entry: Entry) -> Segment:
        """The entry as a contour that keeps its doubts and its confidence in any file."""
        confidence = max((found.confidence for found in self.candidates(entry)), default=None)
        segment = replace(entry.as_segment(), role=entry.role, confidence=confidence).warned(self.doubts(entry))
        if entry.igtv_of:
            segment = replace(segment, target="IGTV")
        return segment if entry.is_kept else segment.warned([_REJECTED])

    def entry(self, key: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.key == key), None)

    def in_state(self, state: State) -> list[Entry]:
        return [entry for entry in self.listed if entry.state == state]

    def candidates(self, entry: Entry) -> list[Candidate]:
        """Those that the entry began as."""
        return [self.runs[run].findings[index] for run, index in entry.sources]

    def first_mask(self, entry: Entry) -> Volume:
        """The entry before any change; empty if it began as nothing."""
        parts = [found.mask for found in self.candidates(entry)] + [adopted.mask for adopted in entry.adopted]
        return parts[0] if len(parts) == 1 else union(parts, self.grid)

    def masks_with_probability(self, entry: Entry) -> tuple[MaskWithProbability, ...]:
        """What the slider redraws the entry from."""
        return entry.corrected or tuple(
            MaskWithProbability(found.mask, found.percent) for found in self.candidates(entry)
        )

    def resting_threshold_percent(self, entry: Entry) -> int:
        """Where the slider stands until it is moved."""
        if entry.corrected or not entry.sources:
            return CORRECTED_THRESHOLD_PERCENT
        return self.runs[entry.sources[0][0]].threshold_percent

    def confidence(self, entry: Entry) -> float | None:
        """Of the model's own contour, or of the largest part of a merged one."""
        return self.candidates(entry)[0].confidence if entry.sources else None

    def origin(self, entry: Entry) -> Origin:
        if entry.sources:
            run = self.runs[entry.sources[0][0]]
            return "click" if run.prompt else "search" if run is self.last_search else "earlier search"
        if entry.adopted:
            return _ADOPTIONS[entry.adopted[0].how]
        return "prompts" if entry.correctors or (entry.prompt_count and not entry.hand_edited) else "hand"


def same_candidate(one: Candidate, other: Candidate) -> bool:
    volumes = sorted([one.measurements.volume_cm3, other.measurements.volume_cm3])
    return one is other or (volumes[0] > 0.9 * volumes[1] and dice(one.mask, other.mask) >= _SAME_CANDIDATE_DICE)


def _values(item: object, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(item, field.name) for field in fields(kind)}
