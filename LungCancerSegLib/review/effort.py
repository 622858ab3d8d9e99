"""What a review cost: the reviewer's active time, and the corrections that stand in it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.record import Rating, Record, ReviewedImage

IDLE_AFTER_S = 60


class ActivityClock:
    """Adds up the gaps between signs of activity. A gap of more than `IDLE_AFTER_S` counts as nothing."""

    def __init__(self, seconds: Callable[[], float] = time.time) -> None:
        # Not the monotonic clock, which on some systems stands still while the computer sleeps.
        self._seconds = seconds
        self._last: float | None = None
        self._active_s = 0.0

    def tick(self) -> None:
        now = self._seconds()
        if self._last is not None and 0 <= now - self._last <= IDLE_AFTER_S:
            self._active_s += now - self._last
        self._last = now

    def pause(self) -> None:
        """Stops counting until the next tick."""
        self._last = None

    def take(self) -> float:
        """Returns the active seconds so far, and starts again from zero."""
        active_s, self._active_s = self._active_s, 0.0
        return active_s


@dataclass(frozen=True)
class Corrections:
    """The corrections that stand in the accepted contours. `added` counts the contours that no search listed."""

    prompts: int
    hand_edits: int
    threshold_changes: int
    merges: int
    added: int

    @classmethod
    def of(cls, *listings: Listing) -> "Corrections":
        """Counts over all the listings, such as a 4D-CT's. The phases of an accepted IGTV count even while pending."""
        rows = [(listing, entry) for listing in listings for entry in listing.listed]
        joined = {entry.igtv_of for _, entry in rows if entry.state == "accepted"}
        rows = [(listing, e) for listing, e in rows if e.state == "accepted" or (e.is_kept and e.key in joined)]
        entries = [entry for _, entry in rows]
        # Both parts of a split remember its prompt.
        prompts = {
            (listing.image_key, msgspec.json.encode(each))
            for listing, entry in rows
            for each in (*entry.retired_prompts, *entry.prompts)
        }
        searched = {entry.key for listing, entry in rows if "search" in listing.origin(entry)}
        return cls(
            prompts=len(prompts),
            hand_edits=sum(max(entry.hand_edit_count, entry.hand_edited) for entry in entries),
            threshold_changes=sum(entry.threshold_percent is not None for entry in entries),
            merges=sum(max(len(entry.sources) + len(entry.adopted) - 1, 0) for entry in entries),
            added=len({entry.igtv_of or entry.key for entry in entries} - searched),
        )

    @property
    def total(self) -> int:
        return self.prompts + self.hand_edits + self.threshold_changes + self.merges + self.added


@dataclass(frozen=True)
class Effort:
    """What a whole review cost, over all its images, and how the reviewer rated the model's output."""

    active_s: float
    corrections: Corrections
    rating: Rating | None

    @classmethod
    def of(cls, record: Record) -> "Effort":
        listings = [Listing.of(record, key) for key in record.images]
        images = [each.image for each in listings]
        return cls(sum(image.active_s for image in images), Corrections.of(*listings), rating_of(images))


def rating_of(images: Iterable[ReviewedImage]) -> Rating | None:
    """The review's one rating, whichever of its images was shown when it was given."""
    return next((image.rating for image in images if image.rating), None)
