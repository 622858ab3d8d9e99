"""The step Check: what the check before export has found."""

from collections.abc import Callable
from functools import partial

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class CheckList(Section):
    """Lists the concerns. The button that acknowledges them comes after the last, so none can lie unseen below it.

    `on_acknowledge` gets the very ones that are on the screen.
    """

    def __init__(
        self,
        panel: PanelContext,
        on_acknowledge: Callable[[tuple[Concern, ...]], object],
        on_dismiss: Callable[[], object],
    ) -> None:
        super().__init__(panel, Changed.JOB | Changed.EXPORT | Changed.RECORD)
        self._concerns: tuple[Concern, ...] = ()
        self._rows: list[tuple[widgets.Widget, widgets.Widget, widgets.Widget]] = []
        self._list = widgets.column(name="concerns")
        tip = _("The report and the exported contours record that you have seen these.")
        self._acknowledge = widgets.button(
            "acknowledge", _("Export anyway"), tip, lambda: on_acknowledge(self._concerns)
        )
        dismiss = self.button("dismissCheck", panel.logic.exports.dismiss_concerns, on_dismiss)
        buttons = widgets.row((dismiss, 1), (self._acknowledge, 1))
        self.widget = widgets.group(_("Before you export"), self._list, buttons)

    def refresh(self, _opened: OpenReview | None) -> None:
        before, self._concerns = self._concerns, self._logic.concerns
        self._acknowledge.enabled = not (self._logic.export.why_refused() or self._logic.awaits_acceptance)
        self._steps.offer("check", bool(self._concerns), needs_a_look=True)
        while len(self._rows) < len(self._concerns):
            self._add_row()
        for index, (row, label, show) in enumerate(self._rows):
            row.visible = index < len(self._concerns)
            if index < len(self._concerns):
                concern = self._concerns[index]
                widgets.show_banner(label, concern.text, "error" if concern.is_serious else "warning")
                show.enabled = bool(concern.point_lps_mm or concern.keys)
        if self._concerns and not before:
            self._steps.show("check")

    def _add_row(self) -> None:
        label = widgets.paragraph("concern")
        show = widgets.button("showConcern", _("Show"), _("Goes to the spot."), partial(self._jump, len(self._rows)))
        row = widgets.row((label, 1), widgets.narrow(show), name="row")
        row.layout().setAlignment(show, qt.Qt.AlignTop)
        self._rows.append((row, label, show))
        self._list.layout().addWidget(row)

    def _jump(self, index: int) -> None:
        concern, opened = self._concerns[index], self._logic.current
        exported = opened and opened.record.planning_key
        self._logic.look_at(concern.point_lps_mm, concern.keys, concern.image_key or exported or "")
