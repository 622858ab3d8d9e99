"""Everything that a review knows, as values. Scenes store these fields by name: see `storage` before changing one."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.conventions import RoiStyle
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import ScanIdentity, moved_mm, place_of
from LungCancerSegLib.imaging.segment import Provenance
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.figures import ScanOrder
from LungCancerSegLib.pipeline.prompts import Click, DrawnSlice, Prompt, Stroke
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.naming import Role

State = Literal["pending", "accepted", "rejected", "merged", "deleted"]
Rating = Literal["as_is", "minor_edits", "major_edits", "unusable"]
Adoption = Literal["copied", "from_phase", "from_scan", "union"]
Reason = Literal["normal", "collapse", "benign", "artefact", "not_target", "poor_contour", "duplicate", "other"]

RATINGS: dict[Rating, str] = {
    "as_is": "Usable as it is",
    "minor_edits": "Minor edits",
    "major_edits": "Major edits",
    "unusable": "Unusable",
}
REASONS: dict[Reason, str] = {
    "normal": "Vessel or other normal anatomy",
    "collapse": "Collapsed lung or effusion",
    "benign": "Scar, infection or other benign change",
    "artefact": "Artefact or device",
    "not_target": "A lesion, but not a target",
    "poor_contour": "The right lesion, but a poor contour",
    "duplicate": "Duplicate of another contour",
    "other": "Other",
}
FIRST_IMAGE = "ct"


_SAMPLES_PER_AXIS = 48


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Tells in a millisecond whether a volume still holds the reviewed scan, in whatever order its axes are stored."""

    sample_sha256: str
    grid: Grid

    @classmethod
    def of(cls, ct: Volume) -> "Fingerprint":
        ct = ct.canonical()
        sample = ct.array[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in ct.array.shape)]
        return cls(hashlib.sha256(np.ascontiguousarray(sample, "<f4").data).hexdigest(), ct.grid)

    def matches(self, other: "Fingerprint") -> bool:
        """Whether both are of the same scan in the same place."""
        if (self.sample_sha256, self.grid.shape) != (other.sample_sha256, other.grid.shape):
            return False
        return not moved_mm(place_of(self.grid), place_of(other.grid))


@dataclass(frozen=True, eq=False)
class MaskWithProbability:
    """A mask with the probabilities around it, in whole percent (uint8), from which the slider redraws it."""

    mask: Volume
    percent: Volume


@dataclass(frozen=True, eq=False)
class Adopted:
    """A contour that came from elsewhere, as it arrived.

    It was copied from a reference, carried from another phase or another scan, or is the union of a lesion's phases.
    `warnings` say why a carried one may be wrong. `before` is its size on the other scan, while it is accepted there,
    and `scan_order` says when that one was taken, if the headers tell. `source` is that scan's `sample_sha256` and the
    lesion's key on it.
    """

    name: str
    mask: Volume
    how: Adoption = "copied"
    warnings: tuple[Caution, ...] = ()
    before: Measurements | None = None
    scan_order: ScanOrder | None = None
    source: tuple[str, str] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Contour:
    """One lesion on one image: its voxels, the decision on it, and how it came to be.

    - `sources`: (run, candidate) indices into the image's runs. Several after a merge, none if no run drew it.
    - `adopted`: the contours from elsewhere that it began as.
    - `prompts`: the corrections that it obeys, oldest first. A merge moves them to `retired_prompts`.
    - `correctors`: the SHA-256 of each model that answered a prompt.
    - `corrected`: what the newest correction left for the slider. A later hand edit empties it.
    - `threshold_percent`: where the slider was moved to, or None.
    - `reason`: why it was rejected, if it is and the reviewer said so.
    """

    mask: Volume
    measurements: Measurements
    state: State = "pending"
    sources: tuple[tuple[int, int], ...] = ()
    adopted: tuple[Adopted, ...] = ()
    prompts: tuple[Prompt, ...] = ()
    retired_prompts: tuple[Prompt, ...] = ()
    correctors: tuple[str, ...] = ()
    corrected: tuple[MaskWithProbability, ...] = ()
    threshold_percent: int | None = None
    hand_edited: bool = False
    hand_edit_count: int = 0
    reason: Reason | None = None
    reviewer: str = ""
    time: str = ""

    @property
    def is_listed(self) -> bool:
        """Whether it is in the list of candidates. A merged or deleted contour is only in the record."""
        return self.state not in ("merged", "deleted")

    @property
    def is_kept(self) -> bool:
        """Whether it is pending or accepted."""
        return self.state in ("pending", "accepted")

    @property
    def prompt_count(self) -> int:
        return len(self.prompts) + len(self.retired_prompts)

    @property
    def is_changed(self) -> bool:
        """Whether it was changed since the model drew it or it was adopted. A merge alone is no change."""
        return self.hand_edited or self.threshold_percent is not None or self.prompt_count > 0

    @property
    def can_revert(self) -> bool:
        return bool(self.sources or self.adopted) and self.is_changed

    @property
    def can_slide(self) -> bool:
        """Whether the threshold slider may redraw it: only if the probabilities describe all of it, or work is lost."""
        return bool(self.corrected) or (
            bool(self.sources) and not (self.hand_edited or self.adopted or self.prompt_count)
        )

    @property
    def provenance(self) -> Provenance:
        untouched = len(self.sources) == 1 and not (self.is_changed or self.adopted)
        is_outlined = any(
            isinstance(each, Click | Stroke | DrawnSlice) for each in (*self.prompts, *self.retired_prompts)
        )
        is_assisted = is_outlined or bool(self.correctors) or any(adopted.how != "copied" for adopted in self.adopted)
        if self.state != "accepted":
            if untouched:
                return "unreviewed"
            return "reworked" if self.sources or is_assisted else "unknown"
        if self.sources:
            return "accepted" if untouched else "edited"
        if is_assisted:
            return "assisted"
        return "adopted" if self.adopted else "drawn"


@dataclass(frozen=True, eq=False, kw_only=True)
class LesionNames:
    """What a lesion is called, on every image. It is shown as `title` until it is accepted, and then as `name`.

    `key` is its segment's ID. `site_style` is what the site file set for its name when it was accepted.
    An IGTV has one contour, and `igtv_of` is the key of the lesion whose phases it joins.
    """

    key: str
    number: int
    title: str
    role: Role = "primary"
    name: str = ""
    site_style: RoiStyle = field(default_factory=RoiStyle)
    igtv_of: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Lesion(LesionNames):
    """One lesion, with its contour on each image that it is on, by the image's key."""

    contours: dict[str, Contour]


@dataclass(frozen=True, eq=False)
class ReviewedImage:
    """One scan, or one phase of it, with the model's untouched output of every search and click on it.

    `active_s` is the time spent reviewing it. `rating` is of the model's output. `no_tumour` is the reviewer's word
    that it shows nothing to outline.

    An image that was reviewed without a run may have its `scan` and the patient's `midline_x_mm` from elsewhere.
    `label` names a phase. An average or a MIP that `is_computed` here has no DICOM series.
    """

    fingerprint: Fingerprint
    runs: tuple[Result, ...] = ()
    active_s: float = 0.0
    rating: Rating | None = None
    no_tumour: bool = False
    scan: ScanIdentity | None = None
    midline_x_mm: float | None = None
    label: str = ""
    is_computed: bool = False


@dataclass(frozen=True, eq=False)
class Record:
    """A whole review: its images by key, and its lesions.

    `phases` are the keys of a 4D-CT's images in breathing order. `missing_phases` labels those that it lacks.
    `phase_warnings` are from the check of the phases when a contour was last carried; None in scenes from before
    release 0.5. `starts` has each carried lesion's contour as it then was, with its warnings, by the lesion's key.
    """

    images: dict[str, ReviewedImage]
    lesions: tuple[Lesion, ...] = ()
    phases: tuple[str, ...] = ()
    missing_phases: tuple[str, ...] = ()
    phase_warnings: tuple[Caution, ...] | None = None
    starts: dict[str, Adopted] = field(default_factory=dict)

    @property
    def igtvs(self) -> list[Lesion]:
        return [lesion for lesion in self.lesions if lesion.igtv_of]

    @property
    def planning_key(self) -> str | None:
        """The key of the image that the IGTVs lie on, if there are any."""
        return next((key for lesion in self.igtvs for key in lesion.contours), None)

    @property
    def has_accepted(self) -> bool:
        """Whether a contour is accepted on any image."""
        return any(contour.state == "accepted" for lesion in self.lesions for contour in lesion.contours.values())

    @property
    def is_empty(self) -> bool:
        return not self.lesions and not any(image.runs for image in self.images.values())

    def lesion(self, key: str) -> Lesion | None:
        return next((lesion for lesion in self.lesions if lesion.key == key), None)

    def with_lesions(self, *changed: Lesion) -> "Record":
        """A copy in which each lesion is added, or replaces the one with its key. One with no contour is dropped."""
        by_key = {lesion.key: lesion for lesion in (*self.lesions, *changed)}
        return replace(self, lesions=tuple(lesion for lesion in by_key.values() if lesion.contours))

    def with_image(self, key: str, **changes: Any) -> "Record":
        return replace(self, images=self.images | {key: replace(self.images[key], **changes)})

    def image_matching(self, fingerprint: Fingerprint) -> str | None:
        """The key of the image with this fingerprint, if there is one."""
        return next((key for key, image in self.images.items() if image.fingerprint.matches(fingerprint)), None)
