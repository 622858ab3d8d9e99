"""Everything that a review knows, as values. Scenes store these fields by name: see `storage` before changing one."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.files.conventions import RoiStyle
from LungCancerSegLib.imaging.segment import Provenance
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Prompt
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.fingerprint import Fingerprint
from LungCancerSegLib.review.naming import Role

State = Literal["pending", "accepted", "rejected", "merged", "deleted"]
Rating = Literal["as_is", "minor_edits", "major_edits", "unusable"]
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


@dataclass(frozen=True, eq=False)
class Gradation:
    """A mask with the probabilities around it, in whole percent (uint8), from which the slider redraws it."""

    mask: Volume
    percent: Volume


@dataclass(frozen=True, eq=False)
class Adopted:
    """A contour that was taken up from elsewhere, such as a reference, as it was then."""

    name: str
    mask: Volume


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
    corrected: tuple[Gradation, ...] = ()
    threshold_percent: int | None = None
    hand_edited: bool = False
    hand_edit_count: int = 0
    reason: Reason | None = None
    reviewer: str = ""
    time: str = ""

    @property
    def is_listed(self) -> bool:
        return self.state not in ("merged", "deleted")

    @property
    def prompt_count(self) -> int:
        return len(self.prompts) + len(self.retired_prompts)

    @property
    def is_changed(self) -> bool:
        """Since the model drew it or it was taken up. A merge alone is no change."""
        return self.hand_edited or self.threshold_percent is not None or self.prompt_count > 0

    @property
    def can_revert(self) -> bool:
        return bool(self.sources or self.adopted) and self.is_changed

    @property
    def can_slide(self) -> bool:
        """Only if the probabilities describe all of it, since the slider would otherwise drop someone's work."""
        return bool(self.corrected) or (
            bool(self.sources) and not (self.hand_edited or self.adopted or self.correctors)
        )

    @property
    def provenance(self) -> Provenance:
        untouched = len(self.sources) == 1 and not (self.is_changed or self.adopted)
        if self.state != "accepted":
            return "unreviewed" if untouched else "reworked" if self.sources or self.correctors else "unknown"
        if self.sources:
            return "accepted" if untouched else "edited"
        if self.correctors:
            return "assisted"
        return "adopted" if self.adopted else "drawn"


@dataclass(frozen=True, eq=False, kw_only=True)
class LesionNames:
    """What a lesion is called, on every image. It goes by `title` until it is accepted, and by `name` after.

    `key` is its segment's ID. `site_style` is what the site file set for its name when it was accepted.
    """

    key: str
    number: int
    title: str
    role: Role = "primary"
    name: str = ""
    site_style: RoiStyle = field(default_factory=RoiStyle)


@dataclass(frozen=True, eq=False, kw_only=True)
class Lesion(LesionNames):
    """`contours` are by image key."""

    contours: dict[str, Contour]


@dataclass(frozen=True, eq=False)
class ReviewedImage:
    """One scan, or one phase of it, with the model's untouched output of every search and click on it.

    `active_s` is the time spent reviewing it. `rating` is of the model's output. `no_tumour` is the reviewer's word
    that it shows nothing to outline.
    """

    fingerprint: Fingerprint
    runs: tuple[Result, ...] = ()
    active_s: float = 0.0
    rating: Rating | None = None
    no_tumour: bool = False


@dataclass(frozen=True, eq=False)
class Record:
    images: dict[str, ReviewedImage]
    lesions: tuple[Lesion, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not self.lesions and not any(image.runs for image in self.images.values())

    def with_image(self, key: str, **changes: Any) -> "Record":
        return replace(self, images=self.images | {key: replace(self.images[key], **changes)})

    def image_matching(self, fingerprint: Fingerprint) -> str | None:
        """Its key."""
        return next((key for key, image in self.images.items() if image.fingerprint.matches(fingerprint)), None)
