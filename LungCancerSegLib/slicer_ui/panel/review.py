"""The step Review: running the model, and the list."""

from functools import partial

import qt

from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.batch import UnsettledCase, ask_for_batch
from LungCancerSegLib.slicer_ui.panel.contour_list import ContourList
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_RUN_PIXELS = 44


class ReviewStep(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.JOB | Changed.WORKLIST)
        logic = panel.logic
        self._run = widgets.filled(self.button("run", logic.run), widgets.BLUE)
        self._run.setFixedHeight(_RUN_PIXELS)
        self._run_row = widgets.row(self._run)
        self._run_row.layout().setContentsMargins(0, 8, 0, 4)
        batch = self.button("openBatch", logic.worklist.open, partial(ask_for_batch, logic.worklist))
        self._other_starts = widgets.row((self.button("sample", logic.load_sample), 1), (batch, 1))
        no_tumour = self.button("noTumour", logic.confirm_no_tumour)
        self._no_tumour = widgets.row((qt.QWidget(), 1), widgets.narrow(no_tumour))
        self.widget = widgets.column(
            UnsettledCase(panel).widget, self._run_row, self._other_starts, ContourList(panel).widget, self._no_tumour
        )

    def refresh(self, opened: OpenReview | None) -> None:
        has_searched = bool(opened and (opened.listing.last_search or opened.record.igtvs))
        is_begun = bool(opened and (opened.listing.runs or opened.listing.entries or self._logic.worklist.current))
        self._run_row.visible = not has_searched
        self._other_starts.visible = not (is_begun or self._logic.worklist.folder)
        is_settled = opened and (opened.record.has_accepted or opened.listing.image.no_tumour or opened.record.igtvs)
        self._no_tumour.visible = is_begun and not is_settled


def row_keys(opened: OpenReview | None) -> list[str]:
    """The contours' keys in the order of the list."""
    return [entry.key for entry in opened.listing.rows] if opened else []
