"""Changing the selected contour."""

from slicer.i18n import tr as _

from LungCancerSegLib.pipeline.prompts import Prompt
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.reviewing import review_actions
from LungCancerSegLib.slicer_ui.reviewing.review_actions import selected, show
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.signals import Notice
from LungCancerSegLib.slicer_ui.verbs.core import LogicCore


class CorrectingVerbs(LogicCore):
    def correct(self, prompt: Prompt) -> bool:
        """Queues the prompt for the selected contour, or for the new one."""
        return self._tools.correct(prompt)

    def start_contour(self, role: Role = "primary", tool: Tool | None = None) -> bool:
        """The next prompt starts a contour with this role, and later ones correct it."""
        return self._tools.start_contour(role, tool)

    def use_tool(self, tool: Tool | None) -> bool:
        """From now on the mouse makes such prompts in the slice views. None gives it back to Slicer."""
        return self._tools.use(tool)

    def leave_tools(self) -> None:
        self._search.stop_picking()
        self._tools.leave()
        self._unlikely.hide()
        self.phases.play(False)

    def set_threshold(self, percent: int) -> bool:
        return self._change(lambda opened: opened.review.set_threshold(selected(opened).key, percent))

    def revert(self) -> bool:
        return self._change(lambda opened: opened.review.revert(selected(opened).key))

    def merge(self) -> bool:
        def merge(opened: OpenReview) -> None:
            names = review_actions.accepted_names(opened)
            show(opened, [opened.review.merge(opened.selected)])
            if names:
                text = _("The merged contour is pending. Undo (Z) brings back {names}, which was accepted.")
                self._scene.notice = Notice(text.format(names=names), "warning")

        return self._change(merge)

    def edit(self) -> bool:
        """Opens the selected contour in Segment Editor."""
        return self._scene.change(review_actions.edit)

    def draw(self) -> bool:
        """Adds an empty contour, and opens it in Segment Editor."""
        return self._after_straightening(review_actions.draw)
