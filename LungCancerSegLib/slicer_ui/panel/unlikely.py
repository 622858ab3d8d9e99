"""The findings that the model takes for no lesion, folded away under the list."""

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.table import SIDES, confidence_wording, volume_text

_TAKE_UP = 4
_CONFIDENCE = 3
_MOST_ROWS = 4


class UnlikelySection:
    def __init__(self, logic: LungCancerSegLogic) -> None:
        self._logic = logic
        self._listing: Listing | None = None
        self._ranks: list[int] = []
        self._table = widgets.table("unlikelyFindings", [_("Click to look"), _("cm³"), _("Side"), "", ""])
        self._table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._table.connect("cellClicked(int,int)", self._clicked)
        self.widget = widgets.section("unlikely", "", self._table, collapsed=True)

    def refresh(self, listing: Listing | None) -> None:
        if listing is self._listing and listing is not None:
            return
        self._listing, findings = listing, listing.unlikely if listing else []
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
        (self._logic.take_up if column == _TAKE_UP else self._logic.show_unlikely)(self._ranks[row])
