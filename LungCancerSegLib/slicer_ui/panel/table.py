"""The sortable list of candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.imaging.segment import Colour
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.panel import widgets

EARLIER_MARK = "*"

_DOUBT_MARK = "⚠"
_NONE = "–"
_FEWEST_ROWS, _MOST_ROWS = 3, 5
_SWATCH_PIXELS = 10
_STATES = {"pending": _("pending"), "accepted": _("accepted"), "rejected": _("rejected")}
_SIDES = {"left": _("left"), "right": _("right"), "midline": _("midline"), "unknown": _NONE}
_STATE_TINTS = {"pending": (0, 0, 0, 0), "accepted": (40, 190, 90, 55), "rejected": (128, 128, 128, 45)}


@dataclass(frozen=True)
class _Column:
    """`value` is what it sorts by. Numbers start with the largest."""

    title: str
    tip: str
    value: Callable[[OpenReview, Entry], Any]
    pattern: str = ""
    shows_doubt: bool = False

    def text(self, opened: OpenReview, entry: Entry) -> str:
        value = self.value(opened, entry)
        if value is None:
            return _NONE
        mark = _DOUBT_MARK if self.shows_doubt and opened.listing.doubts(entry) else ""
        return format(value, ".2f" if self.pattern == ".1f" and value < 1 else self.pattern) + mark


def _name(opened: OpenReview, entry: Entry) -> str:
    return entry.label + (EARLIER_MARK if opened.listing.origin(entry) == "earlier search" else "")


def _dice(opened: OpenReview, entry: Entry) -> float | None:
    return opened.reference.comparison.dice.get(entry.key) if opened.reference.comparison else None


_COLUMNS = (
    _Column(_("Contour"), _("Click a heading to sort."), _name),
    _Column(_("State"), _("Only accepted contours are exported."), lambda _opened, e: _STATES[e.state]),
    _Column(_("cm³"), _("Volume"), lambda _opened, e: e.measurements.volume_cm3, ".1f"),
    _Column(_("mm"), _("Longest axial diameter"), lambda _opened, e: e.measurements.diameter_mm, ".0f"),
    _Column(_("Side"), _("The patient's side"), lambda _opened, e: _SIDES[e.measurements.side]),
    _Column(
        _("Conf."),
        _("The model's confidence. Select a row with a mark to read its warning."),
        lambda opened, e: opened.listing.confidence(e),
        ".2f",
        shows_doubt=True,
    ),
    _Column(_("Dice"), _("Against the reference segment that it fits best"), _dice, ".2f"),
)
_VOLUME, _DICE = 2, 6


class CandidateTable:
    """`keys` are in the order of the rows."""

    def __init__(self, on_select: Callable[[list[str]], object], on_sort: Callable[[], None]) -> None:
        self._on_select, self._on_sort = on_select, on_sort
        self._sorted_by, self._descending = _VOLUME, True
        self.keys: list[str] = []
        self._shown: list[object] = []
        self.widget = widgets.table("candidates", [column.title for column in _COLUMNS])
        self.widget.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        for index, column in enumerate(_COLUMNS):
            self.widget.horizontalHeaderItem(index).setToolTip(column.tip)
        self.widget.connect("itemSelectionChanged()", self._selection_changed)
        self.widget.connect("cellClicked(int,int)", self._selection_changed)
        self.widget.horizontalHeader().connect("sectionClicked(int)", self._sort)

    def refresh(self, opened: OpenReview) -> None:
        entries = self._entries(opened)
        self.keys = [entry.key for entry in entries]
        rows: list[Any] = [([c.text(opened, e) for c in _COLUMNS], e.state, e.as_segment().colour) for e in entries]
        with widgets.silenced(self.widget):
            self.widget.setRowCount(len(rows))
            for index, shown in enumerate(rows):
                if self._shown[index : index + 1] != [shown]:
                    self._fill(index, *shown)
            self._select(opened.selected)
        self._shown = rows
        self.widget.setColumnHidden(_DICE, not opened.reference.segment_ids)
        for index, column in enumerate(_COLUMNS):
            arrow = ("▾" if self._descending else "▴") if index == self._sorted_by else ""
            self.widget.horizontalHeaderItem(index).setText(column.title + arrow)
        widgets.fit_rows(self.widget, min(max(len(rows), _FEWEST_ROWS), _MOST_ROWS))

    def _entries(self, opened: OpenReview) -> list[Entry]:
        def rank(entry: Entry) -> Any:
            value = _COLUMNS[self._sorted_by].value(opened, entry)
            # By length first, so that Candidate 10 follows Candidate 9.
            return (len(value), value) if self._sorted_by == 0 else -1 if value is None else value

        return sorted(opened.listing.listed, key=rank, reverse=self._descending)

    def _fill(self, row: int, texts: list[str], state: str, colour: Colour) -> None:
        for column, text in enumerate(texts):
            widgets.cell(self.widget, row, column, text).setBackground(qt.QBrush(qt.QColor(*_STATE_TINTS[state])))
        swatch = qt.QPixmap(_SWATCH_PIXELS, _SWATCH_PIXELS)
        swatch.fill(qt.QColor(*(round(255 * share) for share in colour)))
        icon = qt.QIcon(swatch)
        icon.addPixmap(swatch, qt.QIcon.Selected)
        self.widget.item(row, 0).setIcon(icon)

    def _selected_keys(self) -> list[str]:
        return [key for row, key in enumerate(self.keys) if self.widget.item(row, 0).isSelected()]

    def _select(self, keys: list[str]) -> None:
        rows = [row for row, key in enumerate(self.keys) if key in keys]
        if rows and set(keys) != set(self._selected_keys()):
            self.widget.setCurrentCell(rows[0], 0)
            self.widget.clearSelection()
            for row in rows:
                for column in range(len(_COLUMNS)):
                    self.widget.item(row, column).setSelected(True)

    def _selection_changed(self) -> None:
        self._on_select(self._selected_keys())

    def _sort(self, index: int) -> None:
        self._descending = not self._descending if index == self._sorted_by else bool(_COLUMNS[index].pattern)
        self._sorted_by = index
        self._on_sort()
