"""Showing what a correction did: what it added and removed is tinted for a moment, and the status gives the size."""

from collections.abc import Callable, Iterator

from slicer.i18n import tr as _

from LungCancerSegLib.review.changes import Change
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.slicer_ui.correcting.prompt_marks import EXCLUDED, INCLUDED
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.overlay import Overlay, Tint
from LungCancerSegLib.slicer_ui.mrml.scene import single_shot_timer
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import Notice

_SHOWN_MS = 2000
_STATE_AGAIN = {
    "pending": _("{name} is pending again."),
    "accepted": _("{name} is accepted again."),
    "rejected": _("{name} is rejected again."),
}
_LARGE_GROWTH_CM3 = 10
"""The user is warned of a correction that adds more than this, if it also doubles the contour."""


class ChangeFlash(Feature):
    """Tells of each step that corrects a contour. Call its methods in a change, once the step is made."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._tints: list[Tint] = []
        self._opened: OpenReview | None = None
        self._sizes = ""
        self._overlay = Overlay(self._tints_in)
        self._timer = single_shot_timer(self.hide)
        self._events.on(Changed.REVIEW, self._follow_review)

    def correct(
        self, step: Callable[[Review, Entry], object], if_unchanged: str = "", warns_of_growth: bool = True
    ) -> bool:
        """Makes a step on the selected contour, and tells of it. A drag of the slider is told of as a whole."""

        def make(opened: OpenReview) -> None:
            entry, before = opened.selected_entry(), opened.record
            step(opened.review, entry)
            before = before if opened.record is before else opened.review.history.previous
            self.show_correction(opened, before, entry.key, Notice(), if_unchanged, warns_of_growth)

        return self._scene.change(make)

    def show_correction(
        self,
        opened: OpenReview,
        before: Record,
        key: str,
        remark: Notice,
        if_unchanged: str = "",
        warns_of_growth: bool = True,
    ) -> None:
        """Tells of the step from `before`, with its warnings. `remark` is a status that is to stay beside it."""
        old = Listing.of(before, opened.listing.image_key).entry(key)
        warning = _correction_warning(old, opened.review.listed(key), warns_of_growth) if old else ""
        is_outdated = warning and remark.tone == "warning"
        kept = "" if is_outdated else remark.text.removeprefix(self._sizes.rstrip(".")).lstrip(". ")
        self._sizes = self._tint(opened, before, key) or if_unchanged or _("The contour is unchanged.")
        if remark.tone == "error":
            self._scene.say(remark.text, "error")
        elif rest := f"{kept} {warning}".strip():
            self._scene.say(f"{self._sizes.rstrip('.')}. {rest}", "warning" if warning else remark.tone)
        else:
            self._scene.say(self._sizes)

    def show_undo_or_redo(self, opened: OpenReview, before: Record, key: str) -> None:
        if opened.listing.image_key not in before.images:
            return
        old, new = Listing.of(before, opened.listing.image_key).entry(key), opened.listing.entry(key)
        if sizes := self._tint(opened, before, key):
            self._scene.say(sizes)
        elif old and new and old.state != new.state and new.state in _STATE_AGAIN:
            self._scene.say(_STATE_AGAIN[new.state].format(name=new.label))

    def hide(self) -> None:
        self._timer.stop()
        self._tints, self._opened = [], None
        self._overlay.hide()

    def _tint(self, opened: OpenReview, before: Record, key: str) -> str:
        """Tints what has changed, and returns its size in words. That is empty if nothing has."""
        change = Change.of_step(Listing.of(before, opened.listing.image_key), opened.listing, key)
        if change and opened is self._scene.current:
            parts = ((change.added, INCLUDED), (change.removed, EXCLUDED))
            self._tints = [Tint(mask, opened.ct_node, colour) for mask, colour in parts if mask.array.any()]
            self._opened = opened
            self._overlay.show()
            self._timer.start(_SHOWN_MS)
        else:
            self.hide()
        return str(change or "")

    def _follow_review(self) -> None:
        if self._opened is not self._scene.current:
            self.hide()

    def _tints_in(self, view: SliceView) -> Iterator[Tint]:
        return (tint for tint in self._tints if views.is_shown(tint.ct_node, view.name))


def _correction_warning(before: Entry, after: Entry, warns_of_growth: bool) -> str:
    """What a correction has done that one slice does not show. Empty if there is nothing to tell."""
    lines = [_STATE_AGAIN["pending"].format(name=before.label)] if before.state != after.state else []
    old_cm3, new_cm3 = before.measurements.volume_cm3, after.measurements.volume_cm3
    if warns_of_growth and old_cm3 and new_cm3 - old_cm3 > max(old_cm3, _LARGE_GROWTH_CM3):
        growth = _("{name} grew from {old:.1f} to {new:.1f} cm³. Look through its slices, or undo (Ctrl+Z).")
        lines.append(growth.format(name=before.label, old=old_cm3, new=new_cm3))
    return " ".join(lines)
