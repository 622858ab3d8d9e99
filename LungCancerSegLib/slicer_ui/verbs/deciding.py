"""Deciding on candidates. `order` holds their keys as they are shown, and is by volume unless it is given."""

from collections.abc import Callable, Sequence

from slicer.i18n import tr as _

from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.review.record import Rating, Reason
from LungCancerSegLib.slicer_ui.reviewing import review_actions
from LungCancerSegLib.slicer_ui.reviewing.review_actions import selected
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.signals import Notice
from LungCancerSegLib.slicer_ui.verbs.core import LogicCore


class DecidingVerbs(LogicCore):
    def select(self, keys: Sequence[str]) -> bool:
        self._tools.aim_at_selected()
        return self._scene.change(lambda opened: review_actions.select(opened, keys))

    def step(self, rows: int, order: Sequence[str] = ()) -> bool:
        self._tools.aim_at_selected()
        return self._scene.change(lambda opened: review_actions.step(opened, rows, order))

    def accept(self, order: Sequence[str] = ()) -> bool:
        """On a 4D-CT, it goes on to the next phase on which the lesion is pending."""
        keys = list(self.current.selected) if self.current else []
        if worked := self._decide(lambda opened: review_actions.accept(opened, order)):
            self.phases.show_next_pending(keys)
        return worked

    def reject(self, order: Sequence[str] = ()) -> bool:
        def reject(opened: OpenReview) -> None:
            names = review_actions.accepted_names(opened)
            review_actions.reject(opened, order)
            if names:
                text = _("You have rejected {names}, which was accepted. Undo (Z) brings it back.")
                self._scene.notice = Notice(text.format(names=names), "warning")

        return self._decide(reject)

    def give_reason(self, reason: Reason, keys: Sequence[str] = ()) -> bool:
        """For rejecting these candidates, or else the selected ones."""
        return self._change(lambda opened: review_actions.give_reason(opened, reason, keys))

    def rate(self, rating: Rating | None) -> bool:
        return self._change(lambda opened: opened.review.rate(rating))

    def confirm_no_tumour(self) -> bool:
        """Rejects what is pending."""
        return self._decide(lambda opened: opened.review.confirm_no_tumour())

    def undo(self) -> bool:
        return self._prompts.undo()

    def redo(self) -> bool:
        return self._prompts.redo()

    def set_role(self, role: Role) -> bool:
        if self.new_role:
            return self._prompts.allow_change() and self._tools.start_contour(role, None)
        return self._change(lambda opened: opened.review.set_role(selected(opened).key, role))

    def set_name(self, name: str, key: str = "") -> bool:
        return self._change(lambda opened: opened.review.set_name(key or selected(opened).key, name))

    def _decide(self, action: Callable[[OpenReview], object]) -> bool:
        """Puts the tool down, so that no stray click changes what was decided."""
        if worked := self._change(action):
            self._tools.leave()
        return worked
