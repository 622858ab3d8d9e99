"""Which image the IGTVs of a 4D-CT lie on, and are exported on."""

from slicer.i18n import tr as _

from LungCancerSegLib.review.export.details import COMPUTED_HAS_NO_SERIES
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml import sequences
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.phases.phase_carrying import COMPUTED_NAMES
from LungCancerSegLib.slicer_ui.phases.phase_finding import SceneImage
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class PlanningRow:
    """`lacks_series` while DICOM is asked for on an image that the planning system does not have."""

    def __init__(self, logic: LungCancerSegLogic) -> None:
        self.lacks_series = False
        self._logic = logic
        self._choices: list[SceneImage | str] = []
        self._image = widgets.combo("planOn", lambda index: logic.phases.plan_on(self._choices[int(index)]))
        self._image.toolTip = _("The IGTV is shown on this image, and exported on its series.")
        phases_tip = _("Also writes each phase's accepted GTV, on that phase's own series.")
        self._with_phases = widgets.check_box("withPhases", _("Each phase's GTV"), phases_tip)
        self._remark = widgets.small(widgets.paragraph("planningRemark"))
        row = widgets.row(widgets.label(_("IGTV on")), (self._image, 1), self._with_phases)
        self.widget = widgets.column(row, self._remark)

    @property
    def with_phases(self) -> bool:
        return bool(self._with_phases.checked)

    def refresh(self, opened: OpenReview | None, wants_dicom: bool) -> None:
        self.widget.visible = has_igtv = bool(opened and opened.record.igtvs)
        self.lacks_series = bool(opened and has_igtv and wants_dicom and opened.listing.image.is_computed)
        if not has_igtv:
            return
        phases = self._logic.phases
        self._choices, labels = phases.planning_choices, phases.labels
        chosen = phases.planning_choice(self._choices)
        texts = {str(index): _text(choice, labels) for index, choice in enumerate(self._choices)}
        widgets.fill_combo(self._image, texts, str(self._choices.index(chosen)) if chosen else "")
        self._image.enabled = self._logic.activity is None
        widgets.show_banner(self._remark, COMPUTED_HAS_NO_SERIES if self.lacks_series else "", "plain")


def _text(choice: SceneImage | str, phase_labels: list[str]) -> str:
    if isinstance(choice, str):
        return COMPUTED_NAMES[choice]
    if choice.label in phase_labels:
        return _("Phase {label}").format(label=choice.label)
    return sequences.name_of(choice.ct_node, choice.frame)
