"""The PET's line under the correction tools. Without a PET there is none."""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.uptake import DEFAULT_LIMIT_PERCENT, LIMIT_RANGE_PERCENT
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class PetRow(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.TOOL | Changed.PET)
        pet = panel.logic.pet
        self._shown = widgets.check_box("showPet", _("PET"), _("Lays the PET over the CT."))
        self._shown.connect("clicked()", lambda: pet.show(self._shown.checked))
        self._choice = self.combo("petChoice", lambda node_id: pet.choose(slicer.mrmlScene.GetNodeByID(node_id)))
        self._percent = qt.QSpinBox()
        self._percent.objectName, self._percent.suffix = "limitPercent", " %"
        self._percent.setRange(*LIMIT_RANGE_PERCENT)
        self._percent.value = DEFAULT_LIMIT_PERCENT
        self._limit = widgets.narrow(self.button("limit", pet.limit, lambda: pet.limit(self._percent.value)))
        self._limiting = widgets.row(self._limit, self._percent, widgets.label(_("of SUVmax")))
        self._remark = widgets.small(widgets.paragraph("petRemark"))
        self._confirm = widgets.narrow(self.button("confirmPet", pet.confirm))
        self._controls = widgets.row(self._shown, (self._choice, 1), self._limiting)
        self._remarks = widgets.row((self._remark, 1), self._confirm)
        self.widget = widgets.column(self._controls, self._remarks)

    def refresh(self, opened: OpenReview | None) -> None:
        pet = self._logic.pet
        self.widget.visible = bool(opened and pet.node)
        if not (opened and pet.node):
            return
        is_aligned, entries = pet.alignment_check.alignment is not None, opened.selected_entries
        self._controls.visible = is_aligned or len(pet.options) > 1
        self._shown.enabled, self._shown.checked = is_aligned, is_aligned and pet.is_shown
        widgets.fill_combo(self._choice, {node.GetID(): node.GetName() for node in pet.options}, pet.node.GetID())
        self._choice.toolTip = pet.node.GetName().replace("<", "‹")
        self._limiting.visible = bool(opened.pet and entries)
        self._confirm.visible = pet.alignment_check.can_confirm
        remark = pet.problem or _remark(opened)
        is_warning = bool(opened.pet or pet.problem) and not pet.alignment_check.can_confirm
        widgets.show_banner(self._remark, remark, "warning" if is_warning else "plain")
        self._remarks.visible = bool(remark)


def suv_max(opened: OpenReview, entry: Entry) -> float | None:
    uptake = opened.pet.uptake(entry.mask) if opened.pet else None
    return uptake.suv_max if uptake else None


def suv_text(opened: OpenReview, entry: Entry, highest: float) -> str:
    """Beside the column for Dice, there is no room for the mean."""
    uptake = opened.pet.uptake(entry.mask) if opened.pet else None
    assert uptake is not None
    mean = "" if opened.reference.segment_ids else f"/{uptake.suv_mean:.1f}"
    return f"{highest:.1f}{mean}{'⚠' if uptake.warnings(entry.label) else ''}"


def suv_sentences(opened: OpenReview, entry: Entry) -> list[str]:
    uptake = opened.pet.uptake(entry.mask) if opened.pet else None
    if uptake is None or uptake.suv_max is None:
        return []
    return [_("SUVmean {mean:.1f}.").format(mean=uptake.suv_mean)]


def _remark(opened: OpenReview) -> str:
    if opened.pet is None:
        return _("Working out the SUV…")
    uptakes = ((entry, opened.pet.uptake(entry.mask)) for entry in opened.selected_entries)
    cautions = (caution for entry, uptake in uptakes if uptake for caution in uptake.warnings(entry.label))
    return "\n".join(map(str, (*opened.pet.calibration.warnings, *cautions)))
