"""The one place for messages: the status, the warnings, what to do next, and a job's progress."""

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import ANYTHING
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_NOTHING_FOUND = _("No candidate was found. This does not mean that there is no tumour: add any that you see.")
_FEWEST_LINES, _MOST_LINES = 3, 8


class MessageBox(Section):
    """Its size depends only on the window's. What does not fit can be scrolled to, so hints come after warnings."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, ANYTHING)
        self._notice, self._warnings = map(panel.steps.message, ("notice", "warnings"))
        self._hint = widgets.small(widgets.paragraph("hint"))
        self._next = panel.theme.quiet(widgets.small(widgets.paragraph("nextStep")))
        self._next.margin = 4
        self._area = widgets.scrolled("messages", panel.steps.messages, self._hint, self._next)
        self._area.widget().layout().setSpacing(0)
        self._progress = qt.QProgressBar()
        self._progress.objectName = "progress"
        self._progress.setAlignment(qt.Qt.AlignCenter)
        self._progress.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._progress_row = widgets.row((self._progress, 1), self.button("cancel", panel.logic.cancel))
        self.widget = widgets.column(self._progress_row, (self._area, 1), name="messageBox")
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        line_pixels = self._notice.fontMetrics().height()
        self.widget.setMinimumHeight(_FEWEST_LINES * line_pixels + 10)
        self.widget.setMaximumHeight(_MOST_LINES * line_pixels + 10)
        panel.logic.progressed.connect(self._show_progress)

    def refresh(self, opened: OpenReview | None) -> None:
        logic, notice, activity = self._logic, self._logic.notice, self._logic.activity
        if notice.text != self._notice.text:
            self._area.verticalScrollBar().setValue(0)
        widgets.show_banner(self._notice, notice.text, notice.tone)
        widgets.show_banner(self._hint, logic.tools.hint, "plain")
        widgets.show_banner(self._warnings, "\n".join(_warnings(opened)) if opened else "", "warning")
        is_full = notice.tone == "error" or (notice.text and self._warnings.text)
        is_occupied = activity or logic.tools.hint or logic.concerns or is_full
        self._next.text = "" if is_occupied else self._next_step(opened)
        self._next.visible = bool(self._next.text)
        self._progress_row.visible = activity is not None
        if activity:
            self._show_progress(activity.stage, activity.share)

    def _show_progress(self, stage: str, share: float) -> None:
        self._progress.value, self._progress.format = round(100 * share), f"{stage}…"

    def _next_step(self, opened: OpenReview | None) -> str:
        logic = self._logic
        if opened is None:
            return "" if logic.phases.found.unread else _("Load a chest CT, or try the sample.")
        result = logic.phases.planning or opened
        if logic.unlikely.rank is not None:
            return _("The ring marks an unlikely finding. If it is a tumour, press Add to list.")
        if result.export_folder:
            return _("This patient is done. Press Next.") if logic.worklist.current else ""
        if not logic.phases.accept_all.why_not():
            return _("Under Motion, look at the contour on each phase. Then press Accept all.")
        if logic.unsure.stretches and opened.listing.in_state("pending"):
            return _("Look at every slice, then accept or reject it. U goes to the unsure parts, in violet.")
        if opened.listing.in_state("pending"):
            return _("Look at the contour on every slice. Correct it if needed, then accept or reject it.")
        if logic.phases.to_carry and not opened.record.igtvs:
            return _("This is a 4D-CT. Under Motion, carry the contour to all phases to make its IGTV.")
        if result.listing.is_decided and result.listing.image.is_computed:
            return _("Under Motion, set “Export on” to the series that you plan on.")
        if result.listing.is_decided:
            ready = (
                _("This has changed since the last export. Export again.") if result.exported else _("Ready to export.")
            )
            return "" if logic.export.why_not() else ready
        return _("Add a tumour that you see, or press No tumour.") if opened.listing.runs else ""


def _warnings(opened: OpenReview) -> list[str]:
    """The warnings about the selected contours, and then those about the scan."""
    listing = opened.listing
    lines = [str(doubt) for entry in opened.selected_entries for doubt in listing.doubts(entry)]
    if listing.last_search and not listing.last_search.candidates and not listing.listed:
        lines.append(_NOTHING_FOUND)
    return lines + [str(warning) for warning in listing.warnings]
