"""Several references: a row for each, their agreement beside ours, and the places where they differ most."""

from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from LungCancerSegLib.review.comparison import REFERENCE_COLUMNS, Comparison, ReferenceUse
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_GROUPINGS = {"auto": _("Group by overlap"), "observers": _("All one tumour"), "lesions": _("Separate lesions")}
_METHODS = {"majority": _("Majority"), "staple": _("STAPLE")}
_TITLES = (_("Reference"), _("cm³"), _("Others"), _("Model"), _("Reviewed"))
"""Short for the first of `REFERENCE_COLUMNS`."""


class ObserversPart(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.REFERENCE)
        self._use = ReferenceUse()
        self._comparison: Comparison | None = None
        self._grouping = self.combo("grouping", lambda value: self._set(grouping=value))
        self._grouping.toolTip = _("Contours that mostly overlap are taken as several observers' of one tumour.")
        self._method = self.combo("consensus", lambda value: self._set(consensus=value))
        self._method.toolTip = _("How the observers' contours are combined for the scores above.")
        self._table = widgets.table("observers", _TITLES)
        for index in range(len(_TITLES)):
            self._table.horizontalHeaderItem(index).setToolTip(REFERENCE_COLUMNS[index])
        self._table.connect("cellClicked(int,int)", self._jump_to_row)
        self._agreement = widgets.small(widgets.paragraph("agreement"))
        self._choices = widgets.row((self._grouping, 1), (self._method, 1))
        self._several = widgets.column(self._choices, self._table, self._agreement)
        ours_tip = _("Goes to the slice where our contours differ most from the reference.")
        self._ours = widgets.button("worstSlice", _("Where we differ most"), ours_tip, self._jump_to_ours)
        theirs_tip = _("Goes to the slice where the observers differ most from each other.")
        self._theirs = widgets.button("worstObservers", _("Where they differ most"), theirs_tip, self._jump_to_theirs)
        self.widget = widgets.column(self._several, widgets.row((self._ours, 1), (self._theirs, 1)))

    def refresh(self, opened: OpenReview | None) -> None:
        if opened is None:
            return
        reference = opened.reference
        comparison, self._use = reference.comparison, reference.use
        self.widget.visible = bool(reference.segment_ids) and not reference.failure
        self._several.visible = len(reference.segment_ids) > 1
        widgets.fill_combo(self._grouping, _GROUPINGS, self._use.grouping)
        widgets.fill_combo(self._method, _METHODS, self._use.consensus)
        self._ours.enabled = bool(comparison and comparison.worst_lps_mm)
        self._theirs.enabled = bool(comparison and any(group.worst_lps_mm for group in comparison.observers))
        if comparison:
            self._method.visible = self._theirs.visible = bool(comparison.observers)
        if comparison is not self._comparison:
            self._comparison = comparison
            self._list(comparison, len(reference.segment_ids))

    def _list(self, comparison: Comparison | None, count: int) -> None:
        rows = [score.cells() for score in comparison.references] if comparison else [["…"] * len(_TITLES)] * count
        self._table.setRowCount(len(rows))
        for index, cells in enumerate(rows):
            facts = [f"{title}: {text}" for title, text in zip(REFERENCE_COLUMNS[1:], cells[1:], strict=False)]
            tip = "\n".join([*facts, _("Click for the slice where we differ most from it.")])
            for column, text in enumerate(cells[: len(_TITLES)]):
                widgets.cell(self._table, index, column, text).setToolTip(tip)
        widgets.fit_rows(self._table, len(rows))
        self._agreement.text = " ".join(comparison.observer_sentences()) if comparison else ""
        self._agreement.visible = bool(self._agreement.text)

    def _set(self, **change: Any) -> None:
        self._logic.references.set_use(replace(self._use, **change))

    def _jump_to_row(self, row: int) -> None:
        if self._comparison:
            self._logic.look_at(self._comparison.references[row].worst_lps_mm)

    def _jump_to_ours(self) -> None:
        if self._comparison:
            self._logic.look_at(self._comparison.worst_lps_mm)

    def _jump_to_theirs(self) -> None:
        """Goes to where the observers differ most, in the lesion that they agree on least."""
        if self._comparison:
            self._logic.look_at(min(self._comparison.observers, key=lambda group: group.mean_dice).worst_lps_mm)
