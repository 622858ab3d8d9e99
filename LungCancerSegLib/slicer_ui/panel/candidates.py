"""The list, the decisions on it, and the ways to add to it."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.table import CandidateTable
from LungCancerSegLib.slicer_ui.panel.tools import toggle_new
from LungCancerSegLib.slicer_ui.panel.unlikely import UnlikelySection
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class CandidatesSection:
    def __init__(self, logic: LungCancerSegLogic, commit_name: Callable[[], bool]) -> None:
        self._logic, self._commit_name = logic, commit_name
        self._table = CandidateTable(logic.select, lambda: self.refresh(logic.current))
        self._warnings = widgets.small(widgets.paragraph("warnings"))
        keys = _("N and P go to the next and the previous candidate.")
        self._accept = widgets.filled(widgets.button("accept", _("Accept (A)"), keys, self.accept), widgets.GREEN)
        self._reject = widgets.filled(widgets.button("reject", _("Reject (X)"), keys, self.reject), widgets.RED)
        undo_tip = _("Undoes the last decision or change (Z).")
        self._undo = widgets.button("undo", _("Undo"), undo_tip, logic.undo, repeats=True)
        self._redo = widgets.button("redo", _("Redo"), _("Does it again (Y)."), logic.redo, repeats=True)
        self._pick = widgets.toggle(
            "pick",
            _("Add by click"),
            _("Then click a missed lesion in a slice view, and the model outlines it."),
            lambda on: logic.start_picking() if on else logic.stop_picking(),
        )
        node_tip = _("Then click the middle of a lymph node. Its outline stays out of the other contours.")
        self._node = widgets.toggle("addNode", _("Add node"), node_tip, partial(toggle_new, logic, "node"))
        self._unlikely = UnlikelySection(logic)
        draw_tip = _("Adds an empty contour and opens it in Segment Editor.")
        self._draw = widgets.button("draw", _("Draw by hand"), draw_tip, logic.draw)
        merge_tip = _("Joins the selected candidates. Hold Ctrl or Shift to select several.")
        self._merge = widgets.button("merge", _("Merge"), merge_tip, logic.merge)
        self._decisions = widgets.row((self._accept, 3), (self._reject, 3), (self._undo, 2), (self._redo, 2))
        additions = widgets.row((self._pick, 15), (self._node, 12), (self._draw, 16), (self._merge, 9))
        heading = widgets.heading(_("Review"))
        self.widget = widgets.step(
            heading, self._table.widget, self._decisions, additions, self._warnings, self._unlikely.widget
        )

    def accept(self) -> None:
        if self._commit_name():
            self._logic.accept(self._table.keys)

    def reject(self) -> None:
        self._logic.reject(self._table.keys)

    def step(self, rows: int) -> None:
        self._logic.step(rows, self._table.keys)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = opened is not None
        self._unlikely.refresh(opened.listing if opened else None)
        if opened is None:
            return
        logic, listing, idle = self._logic, opened.listing, self._logic.activity is None
        states = {entry.state for entry in opened.selected_entries}
        self._table.refresh(opened)
        self._table.widget.visible = bool(listing.listed)
        self._decisions.visible = bool(listing.listed) or logic.can_undo or logic.can_redo
        self._accept.enabled, self._reject.enabled = bool(states - {"accepted"}), bool(states - {"rejected"})
        self._undo.enabled, self._redo.enabled = logic.can_undo, logic.can_redo
        self._pick.enabled = self._node.enabled = self._draw.enabled = idle
        self._pick.checked, self._node.checked = logic.is_picking, logic.new_role == "node"
        self._merge.enabled = len(opened.selected) > 1
        doubts = [str(doubt) for entry in opened.selected_entries for doubt in listing.doubts(entry)]
        widgets.show_banner(self._warnings, "\n".join([*_warnings(listing), *doubts]), "warning")


def _warnings(listing: Listing) -> list[str]:
    warnings = [str(warning) for warning in listing.warnings]
    if listing.last_search and not listing.last_search.candidates:
        return [
            _("No candidate was found. This does not mean that there is no tumour: add any that you see."),
            *warnings,
        ]
    return warnings
