"""The step PET: laying a PET over the CT, a contour's uptake, and limiting it to that."""

from collections.abc import Iterator

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.uptake import DEFAULT_LIMIT_PERCENT, LIMIT_RANGE_PERCENT
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class PetStep(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.TOOL | Changed.PET)
        pet = panel.logic.pet
        self._shown = widgets.check_box("showPet", _("Show PET"), _("Lays the PET over the CT."))
        self._shown.connect("clicked()", lambda: pet.show(self._shown.checked))
        self._choice = self.combo("petChoice", lambda node_id: pet.choose(slicer.mrmlScene.GetNodeByID(node_id)))
        self._percent = qt.QSpinBox()
        self._percent.objectName, self._percent.suffix = "limitPercent", " %"
        self._percent.setRange(*LIMIT_RANGE_PERCENT)
        self._percent.value = DEFAULT_LIMIT_PERCENT
        self._limit = widgets.narrow(self.button("limit", pet.limit, lambda: pet.limit(self._percent.value)))
        self._limit_row = widgets.row(self._limit, self._percent, (widgets.label(_("of its SUVmax")), 1))
        self._status = panel.steps.message("petStatus", "pet")
        self._confirm = widgets.filled(self.button("confirmPet", pet.confirm), widgets.BLUE)
        self._uptake = widgets.paragraph("uptake")
        choice = widgets.row(self._shown, (self._choice, 1))
        self.widget = widgets.column(choice, self._confirm, self._limit_row, self._uptake)
        self.widget.layout().setContentsMargins(0, 4, 0, 0)

    def refresh(self, opened: OpenReview | None) -> None:
        pet = self._logic.pet
        if not (opened and pet.node):
            self._steps.offer("pet", False)
            widgets.show_banner(self._status, "", "plain")
            return
        is_aligned, can_confirm = pet.alignment_check.alignment is not None, pet.alignment_check.can_confirm
        self._shown.enabled, self._shown.checked = is_aligned, is_aligned and pet.is_shown
        widgets.fill_combo(self._choice, {node.GetID(): node.GetName() for node in pet.options}, pet.node.GetID())
        self._choice.toolTip = widgets.as_tip(pet.node.GetName())
        self._limit_row.visible = opened.pet is not None
        self._confirm.visible = can_confirm
        self._uptake.text = "\n".join(_uptake_lines(opened))
        status = pet.error or _status(opened)
        is_warning = bool(opened.pet or pet.error) and not can_confirm
        widgets.show_banner(self._status, status, "warning" if is_warning else "plain")
        self._steps.offer("pet", True, can_confirm or bool(is_warning and status))


def _uptake_lines(opened: OpenReview) -> Iterator[str]:
    for entry in (entry for entry in opened.listing.rows if entry.is_kept):
        if (uptake := opened.pet and opened.pet.uptake(entry.mask)) and uptake.suv_max is not None:
            text = _("{name}: SUVmax {highest:.1f}, SUVmean {mean:.1f}")
            yield text.format(name=entry.label, highest=uptake.suv_max, mean=uptake.suv_mean)


def _status(opened: OpenReview) -> str:
    if opened.pet is None:
        return _("Working out the SUV…")
    uptakes = ((entry, opened.pet.uptake(entry.mask)) for entry in opened.selected_entries)
    warnings = (status for entry, uptake in uptakes if uptake for status in uptake.warnings(entry.label))
    return "\n".join(map(str, (*opened.pet.calibration.warnings, *warnings)))
