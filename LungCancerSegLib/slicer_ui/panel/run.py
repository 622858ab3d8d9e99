"""Choosing the CT, and running."""

from datetime import datetime

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.table import EARLIER_MARK
from LungCancerSegLib.slicer_ui.session import CT_CLASS


class RunSection:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._selector = self._ct_selector()
        sample_tip = _("Downloads a public planning CT (72 MB) from the NCI Imaging Data Commons.")
        self._sample = widgets.button("sample", _("Load sample"), sample_tip, logic.transfers.load_sample)
        run = widgets.button("run", _("Run: find tumours"), _("Searches the whole CT."), logic.finder.search)
        self._run = widgets.filled(run, widgets.BLUE)
        again_tip = _("Searches the whole CT again. Whatever you have decided or edited is kept.")
        self._again = widgets.button("runAgain", _("Run again"), again_tip, logic.finder.search)
        self._origin = widgets.small(widgets.paragraph("origin"))
        self._done = widgets.row((self._origin, 1), self._again)
        self._progress = qt.QProgressBar()
        self._progress.objectName = "progress"
        self._progress.setAlignment(qt.Qt.AlignCenter)
        self._cancel = widgets.button("cancel", _("Cancel"), "", logic.work.cancel)
        self._working = widgets.row((self._progress, 1), self._cancel)
        for widget in (self._done, self._working):
            widget.setMinimumHeight(self._run.sizeHint.height())  # so that nothing jumps as they take turns
        choice = widgets.row(widgets.label(_("CT")), (self._selector, 1), self._sample)
        self.widget = widgets.column(choice, self._run, self._done, self._working)

    def refresh(self, case: Case | None) -> None:
        session, activity = self._logic.session, self._logic.work.activity
        if session.ct_node and self._selector.currentNode() is not session.ct_node:
            self._selector.setCurrentNode(session.ct_node)
        self._sample.enabled = activity is None
        self._origin.text = origin = _origin(case.listing) if case else ""
        self._run.enabled = case is not None
        for widget, shown in ((self._run, not origin), (self._done, bool(origin))):
            widget.visible = shown and activity is None
        self._working.visible = activity is not None
        if activity:
            self._progress.value, self._progress.format = round(100 * activity.share), f"{activity.stage}…"
            self._cancel.enabled = activity.can_cancel

    def _ct_selector(self) -> widgets.Widget:
        selector = slicer.qMRMLNodeComboBox()
        selector.objectName, selector.nodeTypes = "ct", [CT_CLASS]
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        selector.setMinimumWidth(60)
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self._logic.session.choose)
        return selector


def _origin(listing: Listing) -> str:
    run = listing.last_search
    if run is None:
        return ""
    time = datetime.fromisoformat(run.time).strftime("%Y-%m-%d %H:%M")
    lines = [_("{time}, {model} model, {device}.").format(model=run.model_name, device=run.device, time=time)]
    if run.hidden_specks:
        hidden = _("Hidden specks under {floor:g} cm³: {count}.")
        lines.append(hidden.format(floor=run.min_volume_cm3, count=run.hidden_specks))
    if any(listing.origin(entry) == "earlier search" for entry in listing.listed):
        lines.append(_("{mark} Kept from an earlier run.").format(mark=EARLIER_MARK))
    return " ".join(lines)
