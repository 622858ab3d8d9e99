"""The first step: whose CT this is, choosing it or a batch, and running."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.batch import BatchControls
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class RunSection:
    """`start` is its large button. It comes and goes from phase to phase, so it lies below the row of phases."""

    def __init__(self, logic: LungCancerSegLogic, commit_name: Callable[[], bool]) -> None:
        self._logic = logic
        self._batch = BatchControls(logic.worklist, commit_name)
        self._patient = widgets.bold(widgets.paragraph("patient"))
        self._selector = self._ct_selector()
        sample_tip = _("Downloads a public planning CT (72 MB) from the NCI Imaging Data Commons.")
        self._sample = widgets.button("sample", _("Load sample"), sample_tip, logic.load_sample)
        run = widgets.button("run", _("Run: find tumours"), _("Searches the whole CT."), logic.run)
        self.start = widgets.filled(run, widgets.BLUE)
        again_tip = _("Searches the whole CT again. Whatever you have decided or edited is kept.")
        self._again = widgets.button("runAgain", _("Run again"), again_tip, logic.run)
        self._progress = qt.QProgressBar()
        self._progress.objectName = "progress"
        self._progress.setAlignment(qt.Qt.AlignCenter)
        self._progress.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._cancel = widgets.button("cancel", _("Cancel"), "", logic.cancel)
        self._working = widgets.row((self._progress, 1), self._cancel)
        # The progress takes the place of the buttons, so that nothing below it jumps.
        batch = self._batch
        self._choice = widgets.row(widgets.label(_("CT")), (self._selector, 1), self._again, self._sample, batch.opener)
        line = widgets.row((widgets.column(batch.navigation, self._choice), 4), (self._working, 3))
        self.widget = widgets.column(self._patient, line, batch.problems)
        logic.progressed.connect(self._show_progress)

    def refresh(self, opened: OpenReview | None) -> None:
        ct_node, activity, worklist = self._logic.ct_node, self._logic.activity, self._logic.worklist
        if ct_node and self._selector.currentNode() is not ct_node:
            self._selector.setCurrentNode(ct_node)
        self._patient.text = _patient(opened) if opened else ""
        self._patient.visible = opened is not None
        has_searched = bool(opened and (opened.listing.last_search or opened.record.igtvs))
        self.start.visible, self.start.enabled = not has_searched, opened is not None and activity is None
        self._again.visible = has_searched and activity is None
        self._sample.visible = not has_searched and activity is None and worklist.folder is None
        self._working.visible = activity is not None
        self._choice.visible = worklist.current is None
        self._batch.refresh(is_busy=activity is not None)
        if activity:
            self._show_progress(activity.stage, activity.share)
            self._cancel.enabled = activity.can_cancel

    def _show_progress(self, stage: str, share: float) -> None:
        self._progress.value, self._progress.format = round(100 * share), f"{stage}…"

    def _ct_selector(self) -> widgets.Widget:
        selector = slicer.qMRMLNodeComboBox()
        selector.objectName, selector.nodeTypes = "ct", [CT_CLASS]
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        selector.setMinimumWidth(60)
        selector.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self._logic.choose_ct_soon)
        return selector


def _patient(opened: OpenReview) -> str:
    patient = opened.patient
    if patient is None:
        return _("Patient not known: this CT has no DICOM header")
    name, patient_id = patient.name or _("No name"), patient.patient_id or _("none")
    return _("{name}, ID {id}").format(name=name, id=patient_id)
