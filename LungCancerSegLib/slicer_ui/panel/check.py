"""What the check before export has found, with a jump to each item."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.slicer_ui.mrml.scene import single_shot_timer
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_SETTLING_MS = 50
_MOST_ROWS = 6


class CheckList(Section):
    """Lists the concerns. `on_acknowledge` gets the very ones that are on the screen."""

    def __init__(
        self,
        panel: PanelContext,
        on_acknowledge: Callable[[tuple[Concern, ...]], object],
        on_dismiss: Callable[[], object],
    ) -> None:
        super().__init__(panel, Changed.JOB | Changed.EXPORT)
        self._concerns: tuple[Concern, ...] = ()
        self._table = widgets.table("concerns")
        self._table.wordWrap = self._table.showGrid = True
        self._table.verticalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self._table.connect("cellClicked(int,int)", self._jump)
        tip = _("The report records that you have seen these.")
        self._acknowledge = widgets.button(
            "acknowledge", _("Acknowledge and export"), tip, lambda: on_acknowledge(self._concerns)
        )
        dismiss = self.button("dismissCheck", panel.logic.exports.dismiss_concerns, on_dismiss)
        heading = widgets.heading(_("Check before export: click an item to see it"))
        buttons = widgets.row((widgets.filled(self._acknowledge, widgets.BLUE), 1), dismiss)
        self.widget = widgets.step(heading, self._table, buttons)
        # The rows' heights and the list's place are known only once Qt has laid the panel out.
        self._fit_timer, self._scroll_timer = single_shot_timer(self._fit), single_shot_timer(self._scroll)

    def refresh(self, _opened: OpenReview | None) -> None:
        concerns = self._logic.concerns
        self.widget.visible = bool(concerns)
        self._acknowledge.enabled = not self._logic.export.why_refused()
        if concerns == self._concerns:
            return
        self._concerns = concerns
        self._table.clearSelection()
        self._table.setRowCount(len(concerns))
        for row, concern in enumerate(concerns):
            widgets.cell(self._table, row, 0, concern.text)
        self._fit()
        self._fit_timer.start(0)

    def close(self) -> None:
        self._fit_timer.stop()
        self._scroll_timer.stop()

    def _jump(self, row: int) -> None:
        concern, opened = self._concerns[row], self._logic.current
        exported = opened and opened.record.planning_key
        self._logic.look_at(concern.point_lps_mm, concern.keys, concern.image_key or exported or "")

    def _fit(self) -> None:
        self._table.resizeRowsToContents()
        heights = map(self._table.rowHeight, range(min(len(self._concerns), _MOST_ROWS)))
        self._table.setFixedHeight(sum(heights) + 2 * self._table.frameWidth)
        self._scroll_timer.start(_SETTLING_MS)

    def _scroll(self) -> None:
        """Scrolls to the list, and back to the top once it has gone."""
        area = self.widget.parentWidget()
        while area is not None and not isinstance(area, qt.QScrollArea):
            area = area.parentWidget()
        if area is not None and self._concerns:
            area.ensureVisible(0, self.widget.mapTo(area.widget(), qt.QPoint(0, self.widget.height)).y(), 0, 4)
        elif area is not None:
            area.verticalScrollBar().setValue(0)
