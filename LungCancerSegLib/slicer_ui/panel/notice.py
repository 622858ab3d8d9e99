"""The panel's one message. It lies below the list, so that neither the rows nor Accept move under the mouse."""

from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.signals import Notice


class NoticeLine:
    def __init__(self, logic: LungCancerSegLogic) -> None:
        self._logic = logic
        self.widget = widgets.small(widgets.paragraph("notice"))

    def refresh(self, opened: OpenReview | None) -> None:
        notice = self._logic.notice
        if self._logic.is_picking:
            notice = Notice(_("Click the lesion in a slice view. Esc cancels."))
        elif opened is None and not notice.text and not self._logic.activity:
            notice = Notice(_("Load a chest CT, or try the sample."))
        widgets.show_banner(self.widget, notice.text, notice.tone)
