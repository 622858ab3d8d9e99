"""What a review cost: the reviewer's active time, and the corrections that stand in it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from LungCancerSegLib.review.listing import Listing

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
        """The time until the next tick does not count."""
        self._last = None

    def take(self) -> float:
        """The active seconds since they were last taken."""
        active_s, self._active_s = self._active_s, 0.0
        return active_s


@dataclass(frozen=True)
class Corrections:
    """How the accepted contours differ from what the search found. What was undone or reverted does not count.

    `added` counts the accepted contours that no search listed: those from a click, by hand or from elsewhere.
    """

    prompts: int
    hand_edits: int
    threshold_changes: int
    merges: int
    added: int

    @classmethod
    def of(cls, listing: Listing) -> "Corrections":
        accepted = listing.in_state("accepted")
        # Both parts of a split remember its prompt.
        prompts = {msgspec.json.encode(each) for entry in accepted for each in (*entry.retired_prompts, *entry.prompts)}
        return cls(
            prompts=len(prompts),
            hand_edits=sum(max(entry.hand_edit_count, entry.hand_edited) for entry in accepted),
            threshold_changes=sum(entry.threshold_percent is not None for entry in accepted),
            merges=sum(max(len(entry.sources) + len(entry.adopted) - 1, 0) for entry in accepted),
            added=sum("search" not in listing.origin(entry) for entry in accepted),
        )

    @property
    def total(self) -> int:
        return self.prompts + self.hand_edits + self.threshold_changes + self.merges + self.added
