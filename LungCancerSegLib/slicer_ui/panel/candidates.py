"""The list, the decisions on it, and the ways to add to it."""

from collections.abc import Callable

from slicer.i18n import tr as _

from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.table import CandidateTable


class CandidatesSection:
    def __init__(self, logic: Logic, accept: Callable[[], None]) -> None:
        self._logic = logic
        decider, finder = logic.decider, logic.finder
        self._table = CandidateTable(decider.select, logic.session.announce)
        decider.order = self._table.order
        self._warnings = widgets.paragraph("warnings")
        keys = _("N and P go to the next and the previous candidate.")
        self._accept = widgets.filled(widgets.button("accept", _("Accept (A)"), keys, accept), widgets.GREEN)
        self._reject = widgets.filled(widgets.button("reject", _("Reject (X)"), keys, decider.reject), widgets.RED)
        self._undo = widgets.button("undo", _("Undo"), _("Undoes the last decision or change (Z)."), decider.undo)
        self._redo = widgets.button("redo", _("Redo"), _("Does it again (Y)."), decider.redo)
        self._pick = widgets.toggle(
            "pick",
            _("Add by click"),
            _("Then click a missed lesion in a slice view, and the model outlines it."),
            lambda on: finder.pick() if on else finder.stop_picking(),
        )
        draw_tip = _("Adds an empty contour and opens it in Segment Editor.")
        self._draw = widgets.button("draw", _("Draw by hand"), draw_tip, lambda: finder.on_true_geometry(decider.draw))
        merge_tip = _("Joins the selected candidates. Hold Ctrl or Shift to select several.")
        self._merge = widgets.button("merge", _("Merge"), merge_tip, decider.merge)
        self._decisions = widgets.row((self._accept, 3), (self._reject, 3), (self._undo, 2), (self._redo, 2))
        additions = widgets.row((self._pick, 3), (self._draw, 3), (self._merge, 2))
        self.widget = widgets.column(self._table.widget, self._decisions, additions, self._warnings)

    def refresh(self, case: Case | None) -> None:
        self.widget.visible = case is not None
        if case is None:
            return
        listing, history, idle = case.listing, case.review.history, self._logic.work.activity is None
        states = {entry.state for entry in case.selected_entries}
        self._table.refresh(case)
        self._table.widget.visible = bool(listing.listed)
        self._decisions.visible = bool(listing.listed) or history.can_undo or history.can_redo
        self._accept.enabled, self._reject.enabled = bool(states - {"accepted"}), bool(states - {"rejected"})
        self._undo.enabled, self._redo.enabled = history.can_undo, history.can_redo
        self._pick.enabled = self._draw.enabled = idle
        self._pick.checked = self._logic.finder.picker.is_active
        self._merge.enabled = len(case.selected) > 1
        widgets.show_banner(self._warnings, "\n".join(_warnings(listing)), "warning")


def _warnings(listing: Listing) -> list[str]:
    warnings = [str(warning) for warning in listing.warnings]
    if listing.last_search and not listing.last_search.candidates:
        return [
            _("No candidate was found. This does not mean that there is no tumour: add any that you see."),
            *warnings,
        ]
    return warnings
