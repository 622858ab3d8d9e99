"""The sortable list of candidates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import short_axis_mm
from LungCancerSegLib.imaging.segment import Colour
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.pet import suv_max, suv_text
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_NONE = "–"
EARLIER_MARK = "*"
SIDES = {"left": _("left"), "right": _("right"), "midline": _("midline"), "unknown": _NONE}

DOUBT_MARK = "⚠"
_FEWEST_ROWS, _MOST_ROWS = 3, 5
_STATES = {"pending": _("pending"), "accepted": _("accepted"), "rejected": _("rejected")}
STATE_TINTS = {"pending": (0, 0, 0, 0), "accepted": (40, 190, 90, 55), "rejected": (128, 128, 128, 45)}

_short_axes_mm: WeakKeyDictionary[Volume, float] = WeakKeyDictionary()


def volume_text(volume_cm3: float) -> str:
    return format(volume_cm3, ".2f" if volume_cm3 < 1 else ".1f")


def node_short_axis_mm(entry: Entry) -> float | None:
    if entry.role != "node":
        return None
    if entry.mask not in _short_axes_mm:
        _short_axes_mm[entry.mask] = short_axis_mm(entry.mask)
    return _short_axes_mm[entry.mask]


def confidence_wording(runs: Iterable[Result]) -> tuple[str, str]:
    """The column's title, and what its figures mean."""
    kinds = {run.is_calibrated for run in runs}
    if kinds == {True}:
        return _("Chance"), _("The calibrated chance that this is a lesion. It says nothing about the border.")
    if len(kinds) > 1:
        return _("Conf."), _("The rows come from different models. Point at a figure to see what it means.")
    return _("Conf."), _("The model's mean probability inside its contour. It is not the chance of being a lesion.")


@dataclass(frozen=True)
class _Column:
    """A column of the list. `value` is what it sorts by. Numbers have a `wording`, and start with the largest."""

    title: str
    tip: str
    value: Callable[[OpenReview, Entry], Any]
    wording: Callable[[OpenReview, Entry, Any], str] | None = None

    def text(self, opened: OpenReview, entry: Entry) -> str:
        value = self.value(opened, entry)
        if value is None:
            return _NONE
        return self.wording(opened, entry, value) if self.wording else str(value)


def _name(opened: OpenReview, entry: Entry) -> str:
    return entry.label + (EARLIER_MARK if opened.listing.origin(entry) == "earlier search" else "")


def _dice(opened: OpenReview, entry: Entry) -> float | None:
    return opened.reference.comparison.dice.get(entry.key) if opened.reference.comparison else None


def _axes(_opened: OpenReview, entry: Entry, diameter_mm: float) -> str:
    short_mm = node_short_axis_mm(entry)
    return f"{diameter_mm:.0f}×{short_mm:.0f}" if short_mm else f"{diameter_mm:.0f}"


def _confidence(opened: OpenReview, entry: Entry, confidence: float) -> str:
    return f"{confidence:.2f}" + (DOUBT_MARK if opened.listing.doubts(entry) else "")


_COLUMNS = (
    _Column(_("Contour"), _("Click a heading to sort."), _name),
    _Column(_("State"), _("Only accepted contours are exported."), lambda _opened, e: _STATES[e.state]),
    _Column(_("cm³"), _("Volume"), lambda _opened, e: e.measurements.volume_cm3, lambda *given: volume_text(given[2])),
    _Column(
        _("mm"),
        _("Longest axial diameter, and a node's short axis"),
        lambda _opened, e: e.measurements.diameter_mm,
        _axes,
    ),
    _Column(_("Side"), _("The patient's side"), lambda _opened, e: SIDES[e.measurements.side]),
    _Column(
        "",
        _("Select a row with a mark to read its warning."),
        lambda opened, e: opened.listing.confidence(e),
        _confidence,
    ),
    _Column(_("Dice"), _("Against the reference segment that it fits best"), _dice, lambda *given: f"{given[2]:.2f}"),
    _Column(_("SUV"), _("SUVmax / SUVmean, by body weight"), suv_max, suv_text),
)
_VOLUME, _CONFIDENCE, _DICE, _SUV = 2, 5, 6, 7


class CandidateTable(Section):
    """The list itself. `keys` are in the order of its rows."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.REFERENCE | Changed.PET)
        self._sorted_by, self._descending = _VOLUME, True
        self.keys: list[str] = []
        self._shown: list[object] = []
        self.widget = widgets.table("candidates", [column.title for column in _COLUMNS])
        self.widget.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        self.widget.textElideMode = qt.Qt.ElideMiddle  # a narrow column still shows the candidate's number
        for index, column in enumerate(_COLUMNS):
            self.widget.horizontalHeaderItem(index).setToolTip(column.tip)
        self.widget.connect("itemSelectionChanged()", self._selection_changed)
        self.widget.connect("cellClicked(int,int)", self._selection_changed)
        self.widget.horizontalHeader().connect("sectionClicked(int)", self._sort)

    def refresh(self, opened: OpenReview | None) -> None:
        if opened is None:
            return
        self.widget.visible = bool(opened.listing.listed)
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
        self.widget.setColumnHidden(_SUV, opened.pet is None)
        self._write_headings(opened.listing, entries)
        widgets.fit_rows(self.widget, min(max(len(rows), _FEWEST_ROWS), _MOST_ROWS))

    def _write_headings(self, listing: Listing, entries: list[Entry]) -> None:
        """Writes the headings. The confidence is called a chance only if every run behind the list was calibrated."""
        runs = {row: listing.runs[entry.sources[0][0]] for row, entry in enumerate(entries) if entry.sources}
        title, meaning = confidence_wording(runs.values())
        for index, column in enumerate(_COLUMNS):
            arrow = ("▾" if self._descending else "▴") if index == self._sorted_by else ""
            self.widget.horizontalHeaderItem(index).setText((column.title or title) + arrow)
        self.widget.horizontalHeaderItem(_CONFIDENCE).setToolTip(f"{meaning}\n{_COLUMNS[_CONFIDENCE].tip}")
        for row in range(len(entries)):
            self.widget.item(row, _CONFIDENCE).setToolTip(confidence_wording([runs[row]])[1] if row in runs else "")

    def _entries(self, opened: OpenReview) -> list[Entry]:
        def rank(entry: Entry) -> Any:
            value = _COLUMNS[self._sorted_by].value(opened, entry)
            # By length first, so that Candidate 10 follows Candidate 9.
            return (len(value), value) if self._sorted_by == 0 else -1 if value is None else value

        return sorted(opened.listing.listed, key=rank, reverse=self._descending)

    def _fill(self, row: int, texts: list[str], state: str, colour: Colour) -> None:
        for column, text in enumerate(texts):
            widgets.cell(self.widget, row, column, text).setBackground(qt.QBrush(qt.QColor(*STATE_TINTS[state])))
        self.widget.item(row, 0).setIcon(widgets.swatch(colour))

    def _selected_keys(self) -> list[str]:
        return [key for row, key in enumerate(self.keys) if self.widget.item(row, 0).isSelected()]

    def _select(self, keys: list[str]) -> None:
        rows = [row for row, key in enumerate(self.keys) if key in keys]
        if set(keys) != set(self._selected_keys()):
            if rows:
                self.widget.setCurrentCell(rows[0], 0)
            self.widget.clearSelection()
            for row in rows:
                for column in range(len(_COLUMNS)):
                    self.widget.item(row, column).setSelected(True)

    def _selection_changed(self) -> None:
        self.then_redraw(self._logic.select)(self._selected_keys())

    def _sort(self, index: int) -> None:
        self._descending = not self._descending if index == self._sorted_by else bool(_COLUMNS[index].wording)
        self._sorted_by = index
        self.redraw()
