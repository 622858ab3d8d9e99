"""Choosing the CT, running, and the panel's one line of news."""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.session import CT_CLASS, Notice


class RunSection:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._selector = self._ct_selector()
        sample_tip = _("Downloads a public planning CT (72 MB) from the NCI Imaging Data Commons.")
        self._sample = widgets.button("sample", _("Load sample"), sample_tip, logic.transfers.load_sample)
        run_tip = _("Searches the whole CT. Whatever you have decided or edited is kept.")
        self._run = widgets.filled(widgets.button("run", "", run_tip, logic.finder.search), widgets.BLUE)
        self._progress = qt.QProgressBar()
        self._progress.objectName = "progress"
        self._progress.setAlignment(qt.Qt.AlignCenter)
        self._cancel = widgets.button("cancel", _("Cancel"), "", logic.work.cancel)
        self._working = widgets.row((self._progress, 1), self._cancel)
        self._notice = widgets.paragraph("notice")
        choice = widgets.row(widgets.label(_("CT")), (self._selector, 1), self._sample)
        self.widget = widgets.column(choice, self._run, self._working, self._notice)

    def refresh(self, case: Case | None) -> None:
        session, activity = self._logic.session, self._logic.work.activity
        if session.ct_node and self._selector.currentNode() is not session.ct_node:
            self._selector.setCurrentNode(session.ct_node)
        self._sample.enabled = activity is None
        self._run.text = _("Run again") if case and case.record.last_search else _("Run: find tumours")
        self._run.enabled = case is not None
        self._run.visible, self._working.visible = activity is None, activity is not None
        self._working.setMinimumHeight(self._run.sizeHint.height())
        if activity:
            self._progress.value, self._progress.format = round(100 * activity.share), f"{activity.stage}…"
            self._cancel.enabled = activity.can_cancel
        notice = self._current_notice(case)
        widgets.show_banner(self._notice, notice.text, notice.tone)

    def _current_notice(self, case: Case | None) -> Notice:
        if self._logic.finder.picker.is_active:
            return Notice(_("Click the lesion in a slice view."))
        if case is None and not self._logic.session.notice.text and not self._logic.work.activity:
            return Notice(_("Load a chest CT, or try the sample."))
        return self._logic.session.notice

    def _ct_selector(self) -> widgets.Widget:
        selector = slicer.qMRMLNodeComboBox()
        selector.objectName, selector.nodeTypes = "ct", [CT_CLASS]
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        selector.setMinimumWidth(60)
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self._logic.session.choose)
        return selector
