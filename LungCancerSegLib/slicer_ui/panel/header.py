"""The top of the panel: the patient, the scan and its date, and the choice of another CT."""

import re

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.mrml.patients import DicomPatient, patient_of, unstraightened
from LungCancerSegLib.slicer_ui.mrml.pet_nodes import header_of, is_dicom_pet
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS, Node
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.batch import BatchNavigation
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.phases.phase_finding import scene_stamp
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class Header(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.SCENE | Changed.WORKLIST)
        self._opened: OpenReview | None = None
        self._listed: object = None
        self._names: dict[str, str] = {}
        self._patient = widgets.OneLine("patient")
        widgets.bold(widgets.larger(self._patient.widget))
        self._date = panel.theme.quiet(widgets.label("", "scanDate"))
        self._cts = self.combo("ct", lambda node_id: panel.logic.choose_ct(slicer.mrmlScene.GetNodeByID(node_id)))
        self._cts.toolTip = _("The CT that you review.")
        choice = widgets.row((self._cts, 1), (BatchNavigation(panel).widget, 2))
        choice.setFixedHeight(widgets.ICON_BUTTON_PIXELS)
        self.widget = widgets.column(widgets.row((self._patient.widget, 1), self._date), choice)

    def refresh(self, opened: OpenReview | None) -> None:
        before, self._opened = self._opened, opened
        is_same_case = opened and (opened.is_linked_with(before) or self._logic.phases.shown)
        if opened is not before and not is_same_case:
            self._steps.show("review")
        self._patient.show(_patient_text(opened.patient) if opened else _("No CT is loaded"))
        # An average that was computed here has the date of its phases.
        images = [opened, *self._logic.phases.reviews[:1]] if opened else []
        self._date.text = next(filter(None, (_date_of(each.voxels_node or each.ct_node) for each in images)), "")
        ct_node = self._logic.ct_node
        widgets.fill_combo(self._cts, self._ct_names(), ct_node.GetID() if ct_node else "")
        self._cts.visible, self._cts.enabled = self._logic.worklist.current is None, bool(self._names)

    def _ct_names(self) -> dict[str, str]:
        """The CTs by their IDs. Finding a patient may read a file, so it is done only when the volumes have changed."""
        volumes = slicer.util.getNodesByClass(CT_CLASS)
        nodes = [node for node in volumes if _is_offered(node) or node is self._logic.ct_node]
        listed = ([node.GetID() for node in nodes], hash(scene_stamp()))
        if listed != self._listed:
            self._listed, self._names = listed, {node.GetID(): _ct_name(node) for node in nodes}
        return self._names


def _is_offered(node: Node) -> bool:
    """A file that only looks like a PET is offered, so that Run can say what is wrong with it as a CT."""
    return node.GetClassName() == CT_CLASS and not node.GetHideFromEditors() and not is_dicom_pet(node)


def _patient_text(patient: DicomPatient | None) -> str:
    if patient is None:
        return _("Patient not known (no DICOM header)")
    patient_id = _("ID {id}").format(id=patient.patient_id) if patient.patient_id else _("no ID")
    return f"{patient.name}, {patient_id}" if patient.name not in ("", patient.patient_id) else patient_id


def _ct_name(node: Node) -> str:
    patient = patient_of(node)
    whose = patient.name or patient.patient_id if patient else ""
    return " · ".join(filter(None, dict.fromkeys([node.GetName(), whose, _date_of(node)])))


def _date_of(node: Node) -> str:
    """The scan's date as year-month-day, which nobody can misread. Empty if it is not known."""
    date = header_of(unstraightened(node)).date if node.IsA(CT_CLASS) else ""
    return "-".join(parts.groups()) if (parts := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", date)) else ""
