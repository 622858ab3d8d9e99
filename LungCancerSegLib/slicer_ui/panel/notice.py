"""The panel's one message. It lies below the list, so that neither the rows nor Accept move under the mouse."""

from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.session import Notice


class NoticeLine:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self.widget = widgets.paragraph("notice")

    def refresh(self, case: Case | None) -> None:
        notice = self._logic.session.notice
        if self._logic.finder.picker.is_active:
            notice = Notice(_("Click the lesion in a slice view."))
        elif case is None and not notice.text and not self._logic.work.activity:
            notice = Notice(_("Load a chest CT, or try the sample."))
        widgets.show_banner(self.widget, notice.text, notice.tone)
