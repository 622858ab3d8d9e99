"""The PET's line under the correction tools. Without a PET there is none."""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.uptake import DEFAULT_LIMIT_PERCENT, LIMIT_RANGE_PERCENT, Uptake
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
        self._limit_row = widgets.row(self._limit, self._percent, widgets.label(_("of SUVmax")))
        self._status = widgets.small(widgets.paragraph("petStatus"))
        self._confirm = widgets.narrow(self.button("confirmPet", pet.confirm))
        self._controls = widgets.row(self._shown, (self._choice, 1), self._limit_row)
        self._status_row = widgets.row((self._status, 1), self._confirm)
        self.widget = widgets.column(self._controls, self._status_row)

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
        self._limit_row.visible = bool(opened.pet and entries)
        self._confirm.visible = pet.alignment_check.can_confirm
        status = pet.error or _status(opened)
        is_warning = bool(opened.pet or pet.error) and not pet.alignment_check.can_confirm
        widgets.show_banner(self._status, status, "warning" if is_warning else "plain")
        self._status_row.visible = bool(status)


def uptake_of(opened: OpenReview, entry: Entry) -> Uptake | None:
    return opened.pet.uptake(entry.mask) if opened.pet else None


def suv_max(opened: OpenReview, entry: Entry) -> float | None:
    uptake = uptake_of(opened, entry)
    return uptake.suv_max if uptake else None


def suv_text(opened: OpenReview, entry: Entry, highest: float) -> str:
    """SUVmax and SUVmean for the table. Beside the column for Dice, there is no room for the mean."""
    uptake = uptake_of(opened, entry)
    assert uptake is not None
    mean = "" if opened.reference.segment_ids else f"/{uptake.suv_mean:.1f}"
    return f"{highest:.1f}{mean}{'⚠' if uptake.warnings(entry.label) else ''}"


def _status(opened: OpenReview) -> str:
    if opened.pet is None:
        return _("Working out the SUV…")
    uptakes = ((entry, opened.pet.uptake(entry.mask)) for entry in opened.selected_entries)
    warnings = (status for entry, uptake in uptakes if uptake for status in uptake.warnings(entry.label))
    return "\n".join(map(str, (*opened.pet.calibration.warnings, *warnings)))
