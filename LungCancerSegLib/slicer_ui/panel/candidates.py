"""The list, the decisions on it, and the ways to add to it."""

from functools import partial

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.contour import toggle_new
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.panel.table import SIDES, CandidateTable, confidence_wording, volume_text
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_NOTHING_FOUND = _("No candidate was found. This does not mean that there is no tumour: add any that you see.")
_CONFIDENCE, _TAKE_UP = 3, 4
_MOST_ROWS = 4


class CandidatesSection(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.TOOL | Changed.PROMPTS)
        logic = panel.logic
        self._table = CandidateTable(panel)
        self._warnings = widgets.small(widgets.paragraph("warnings"))
        accept = self.button("accept", logic.accept, lambda: self.after_naming(logic.accept, self._table.keys))
        reject = self.button("reject", logic.reject, lambda: logic.reject(self._table.keys))
        undo, redo = self.button("undo", logic.undo, repeats=True), self.button("redo", logic.redo, repeats=True)
        panel.keys["N"] = lambda: logic.step(1, self._table.keys)
        panel.keys["P"] = lambda: logic.step(-1, self._table.keys)
        self._pick = self.toggle(
            "pick", logic.tools.start_picking, lambda on: logic.tools.start_picking() if on else logic.leave_tools()
        )
        node_tip = _("Then click the middle of a lymph node. Its outline stays out of the other contours.")
        add_node = logic.start_contour.shown_as(_("Add node"), node_tip)
        self._node = self.toggle("addNode", add_node, partial(toggle_new, logic, "node"))
        draw, merge = self.button("draw", logic.draw), self.button("merge", logic.merge)
        self._decisions = widgets.row(
            (widgets.filled(accept, widgets.GREEN), 3), (widgets.filled(reject, widgets.RED), 3), (undo, 2), (redo, 2)
        )
        additions = widgets.row((self._pick, 15), (self._node, 12), (draw, 16), (merge, 9))
        heading, unlikely = widgets.heading(_("Review")), UnlikelySection(panel).widget
        self.widget = widgets.step(heading, self._table.widget, self._decisions, additions, self._warnings, unlikely)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = opened is not None
        if opened is None:
            return
        logic, listing = self._logic, opened.listing
        self._decisions.visible = bool(listing.listed) or not (logic.undo.why_not() and logic.redo.why_not())
        self._pick.checked, self._node.checked = logic.tools.is_picking, logic.tools.new_role == "node"
        lines = [str(warning) for warning in listing.warnings]
        if listing.last_search and not listing.last_search.candidates:
            lines.insert(0, _NOTHING_FOUND)
        lines += [str(doubt) for entry in opened.selected_entries for doubt in listing.doubts(entry)]
        widgets.show_banner(self._warnings, "\n".join(lines), "warning")


class UnlikelySection(Section):
    """The findings that the model takes for no lesion, folded away under the list."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD)
        self._ranks: list[int] = []
        self._table = widgets.table("unlikelyFindings", [_("Click to look"), _("cm³"), _("Side"), "", ""])
        self._table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._table.connect("cellClicked(int,int)", self._clicked)
        self.widget = widgets.section("unlikely", "", self._table, collapsed=True)

    def refresh(self, opened: OpenReview | None) -> None:
        listing = opened.listing if opened else None
        findings = listing.unlikely if listing else []
        self._ranks = [found.rank for found in findings]
        self.widget.visible = bool(findings)
        if not (listing and findings):
            return
        self.widget.text = _("Unlikely findings ({count})").format(count=len(findings))
        title, meaning = confidence_wording(filter(None, [listing.last_search]))
        self._table.horizontalHeaderItem(_CONFIDENCE).setText(title)
        self._table.horizontalHeaderItem(_CONFIDENCE).setToolTip(meaning)
        self._table.setRowCount(len(findings))
        for row, found in enumerate(findings):
            name, size = _("Finding {rank}").format(rank=found.rank), found.measurements
            texts = [name, volume_text(size.volume_cm3), SIDES[size.side], f"{found.confidence:.2f}", _("Take up")]
            cells = [widgets.cell(self._table, row, column, text) for column, text in enumerate(texts)]
            font = qt.QFont(self._table.font)
            font.setBold(True)
            cells[_TAKE_UP].setFont(font)
            cells[_TAKE_UP].setToolTip(_("Lists it as a candidate."))
        widgets.fit_rows(self._table, min(len(findings), _MOST_ROWS))

    def _clicked(self, row: int, column: int) -> None:
        self._logic.leave_tools()  # or a click on the finding would correct the selected contour
        if column == _TAKE_UP:
            self._logic.take_up(self._ranks[row])
        else:
            self._logic.unlikely.show(self._ranks[row])
