"""The first step: whose CT this is, choosing it or a batch, and running."""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.batch import BatchControls
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class RunSection(Section):
    """Chooses the CT. `start`, the large button, comes and goes from phase to phase, so it lies below the phases."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SCENE | Changed.JOB | Changed.WORKLIST)
        logic = panel.logic
        batch = BatchControls(panel)
        self._patient = widgets.bold(widgets.paragraph("patient"))
        self._selector = self._ct_selector()
        self._sample = self.button("sample", logic.load_sample)
        self.start = widgets.filled(self.button("run", logic.run), widgets.BLUE)
        again_tip = _("Searches the whole CT again. Whatever you have decided or edited is kept.")
        self._again = self.button("runAgain", logic.run.shown_as(_("Run again"), again_tip))
        self._progress = qt.QProgressBar()
        self._progress.objectName = "progress"
        self._progress.setAlignment(qt.Qt.AlignCenter)
        self._progress.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._progress_row = widgets.row((self._progress, 1), self.button("cancel", logic.cancel))
        # The progress takes the place of the buttons, so that nothing below it jumps.
        self._choice = widgets.row(widgets.label(_("CT")), (self._selector, 1), self._again, self._sample, batch.opener)
        line = widgets.row((widgets.column(batch.navigation, self._choice), 4), (self._progress_row, 3))
        self.widget = widgets.column(self._patient, line, batch.widget)
        logic.progressed.connect(self._show_progress)

    def refresh(self, opened: OpenReview | None) -> None:
        ct_node, activity, worklist = self._logic.ct_node, self._logic.activity, self._logic.worklist
        if ct_node and self._selector.currentNode() is not ct_node:
            self._selector.setCurrentNode(ct_node)
        self._patient.text = _patient(opened) if opened else ""
        self._patient.visible = opened is not None
        has_searched = bool(opened and (opened.listing.last_search or opened.record.igtvs))
        self.start.visible = not has_searched
        self._again.visible = has_searched and activity is None
        self._sample.visible = not has_searched and activity is None and worklist.folder is None
        self._progress_row.visible = activity is not None
        self._choice.visible = worklist.current is None
        if activity:
            self._show_progress(activity.stage, activity.share)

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
