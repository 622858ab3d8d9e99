"""A review as it is seen on one of its images: each lesion joined with its contour there."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from LungCancerSegLib.analysis.candidates import Candidate, candidate_colour
from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.analysis.shape import SHAPE_KINDS
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.conventions import named_target, roi_type_of
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.figures import SCAN_ORDERS, SizeChange
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.naming import accepted_colour, default_title, draft_title, terminology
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
_ENDED_BY_SHRINKING = ("cut_off", "possible_leak")
_ENDED_BY_CORRECTING = (*SHAPE_KINDS, "uncertain_border", "distorted", "poor_match", "no_edge", "nothing_there")
_REJECTED = Caution("rejected", "The reviewer rejected {subject}.")
_ORIGIN_BY_ADOPTION: dict[Adoption, Origin] = {
    "copied": "reference",
    "from_phase": "phase",
    "from_scan": "other scan",
    "union": "phases",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry(LesionNames, Contour):
    """One row of the list of candidates: a lesion's names, and its contour on the listing's image."""

    @property
    def label(self) -> str:
        """What it is shown as. Once it has a name it keeps that, marked as a draft while it is not accepted."""
        if self.state == "accepted":
            return self.name
        return draft_title(self.name) if self.name and self.title == default_title(self.number) else self.title

    @property
    def size_change(self) -> SizeChange | None:
        """A carried contour's change from the earlier scan to the later, or without dates from the other to this."""
        if not (origin := self._from_scan) or not origin.before:
            return None
        old, new = origin.before, self.measurements
        if origin.scan_order == "later":
            old, new = new, old
        return SizeChange((old.volume_cm3, new.volume_cm3), (old.diameter_mm, new.diameter_mm))

    @property
    def size_change_text(self) -> str:
        """`size_change` in words, or an empty string."""
        return f"{SCAN_ORDERS[origin.scan_order]} {self.size_change}" if (origin := self._from_scan) else ""

    @property
    def _from_scan(self) -> Adopted | None:
        return next((adopted for adopted in self.adopted if adopted.before), None)

    def with_contour_of(self, other: "Entry") -> "Entry":
        return replace(self, **_field_values(other, Contour))

    def as_segment(self) -> Segment:
        if self.state == "accepted":
            code = terminology(self.role, self.measurements.side)
            colour = accepted_colour(self.role, self.name, self.number)
            target = "IGTV" if self.igtv_of else named_target(self.name) or "GTV"
            segment = Segment(self.name, self.mask, colour, self.provenance, code, target=target, role=self.role)
            return self.site_style.applied(replace(segment, roi_type=roi_type_of(segment)))
        if self.state == "pending":
            return Segment(self.label, self.mask, candidate_colour(self.number), self.provenance)
        return Segment(f"{self.label} ({self.state})", self.mask, REJECTED_COLOUR, self.provenance)


@dataclass(frozen=True, eq=False)
class Listing:
    """One image of a `Record`, with an entry for each lesion on it. `entries` has merged and deleted ones too."""

    image_key: str
    image: ReviewedImage
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, record: Record, image_key: str) -> "Listing":
        entries = tuple(
            Entry(**_field_values(lesion, LesionNames), **_field_values(lesion.contours[image_key], Contour))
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
                **_field_values(entry, LesionNames),
                contours=elsewhere.pop(entry.key, {}) | {self.image_key: Contour(**_field_values(entry, Contour))},
            )
            for entry in self.entries
        ]
        others = [
            Lesion(**_field_values(lesion, LesionNames), contours=elsewhere[lesion.key])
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
        """The entries that are neither merged nor deleted, largest first."""
        entries = (entry for entry in self.entries if entry.is_listed)
        return sorted(entries, key=lambda entry: (-round(entry.measurements.volume_cm3, 6), entry.number))

    @property
    def rows(self) -> list[Entry]:
        """`listed` in an order that no decision or correction changes.

        The searches' candidates come first, by their volume as found. What the reviewer has added follows.
        """

        def place(entry: Entry) -> tuple[float, int]:
            run, index = entry.sources[0] if entry.sources else (None, 0)
            is_candidate = run is not None and not self.runs[run].prompt and index < len(self.runs[run].candidates)
            return -self.candidates(entry)[0].measurements.volume_cm3 if is_candidate else 0, entry.number

        return sorted(self.listed, key=place)

    @property
    def first_to_review(self) -> Entry | None:
        """The most likely of the pending contours, or else of the accepted ones."""
        entries = self.in_state("pending") or self.in_state("accepted")
        return max(entries, key=lambda entry: self.confidence(entry) or 0, default=None)

    @property
    def is_decided(self) -> bool:
        """Whether nothing is pending, and either a contour is accepted or the reviewer has found no tumour."""
        return not self.in_state("pending") and (self.image.no_tumour or bool(self.in_state("accepted")))

    @property
    def shows_no_tumour(self) -> bool:
        """Whether the reviewer found no tumour. Release 0.4 could leave `no_tumour` set beside an accepted IGTV."""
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
        """Warnings about the scan and the run, from the newest search or else the newest click. See `doubts` too."""
        runs = [self.last_search] if self.last_search else self.runs[-1:]
        return [warning for run in runs for warning in run.warnings if not warning.subject]

    @property
    def unlikely(self) -> list[Candidate]:
        """The newest search's unlikely findings that are not listed."""
        search = self.last_search
        if search is None:
            return []
        listed = [found for entry in self.listed for found in self.candidates(entry)]
        return [found for found in search.unlikely if not any(same_candidate(found, other) for other in listed)]

    def doubts(self, entry: Entry) -> list[Caution]:
        """The warnings about a contour that the model drew or that was adopted.

        A correction ends only those that it can put right. A warning of a leak stays until the contour is smaller.
        """
        warnings = [doubt for found in self.candidates(entry) for doubt in found.doubts]
        warnings += [warning for adopted in entry.adopted for warning in adopted.warnings]
        ended: tuple[str, ...] = ()
        if warnings and (entry.hand_edited or entry.prompt_count):
            first = self.first_mask(entry)
            if not same_voxels(first, entry.mask):
                ended += _ENDED_BY_CORRECTING
            if volume_cm3(entry.mask) < volume_cm3(first):
                ended += _ENDED_BY_SHRINKING
        return list(dict.fromkeys(replace(each, subject=entry.label) for each in warnings if each.kind not in ended))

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
        """The model's candidates that the entry began as."""
        return [self.runs[run].findings[index] for run, index in entry.sources]

    def first_mask(self, entry: Entry) -> Volume:
        """The entry's mask before any change. It is empty if the entry began empty."""
        parts = [found.mask for found in self.candidates(entry)] + [adopted.mask for adopted in entry.adopted]
        return parts[0] if len(parts) == 1 else union(parts, self.grid)

    def masks_with_probability(self, entry: Entry) -> tuple[MaskWithProbability, ...]:
        """The probabilities from which the threshold slider redraws the entry."""
        return entry.corrected or tuple(MaskWithProbability(each.mask, each.percent) for each in self.candidates(entry))

    def default_threshold_percent(self, entry: Entry) -> int:
        """The threshold slider's value until it is moved."""
        if entry.corrected or not entry.sources:
            return CORRECTED_THRESHOLD_PERCENT
        return self.runs[entry.sources[0][0]].threshold_percent

    def confidence(self, entry: Entry) -> float | None:
        """The model's confidence in its own contour, or in the largest part of a merged one."""
        return self.candidates(entry)[0].confidence if entry.sources else None

    def origin(self, entry: Entry) -> Origin:
        if entry.sources:
            run = self.runs[entry.sources[0][0]]
            if run.prompt:
                return "click"
            return "search" if run is self.last_search else "earlier search"
        if entry.adopted:
            return _ORIGIN_BY_ADOPTION[entry.adopted[0].how]
        return "prompts" if entry.correctors or (entry.prompt_count and not entry.hand_edited) else "hand"


def with_sizes_on(other: Listing, record: Record) -> Record:
    """The record in which each contour that was carried from the other scan has that one's present size as `before`."""
    sizes = {
        (other.image.fingerprint.sample_sha256, entry.key): entry.measurements if entry.state == "accepted" else None
        for entry in other.entries
    }
    for lesion in record.lesions:
        for image_key, contour in lesion.contours.items():
            if any(each.source in sizes and each.before != sizes[each.source] for each in contour.adopted):
                adopted = (replace(e, before=sizes[e.source]) if e.source in sizes else e for e in contour.adopted)
                contours = lesion.contours | {image_key: replace(contour, adopted=tuple(adopted))}
                record = record.with_lesions(replace(lesion, contours=contours))
    return record


def same_candidate(one: Candidate, other: Candidate) -> bool:
    volumes = sorted([one.measurements.volume_cm3, other.measurements.volume_cm3])
    return one is other or (volumes[0] > 0.9 * volumes[1] and dice(one.mask, other.mask) >= _SAME_CANDIDATE_DICE)


def _field_values(item: object, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(item, field.name) for field in fields(kind)}
