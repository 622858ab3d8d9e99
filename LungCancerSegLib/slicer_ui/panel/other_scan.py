"""Carrying a contour to another CT. It is shown once there is an accepted contour and such a CT."""

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class OtherScanSection(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.SCENE | Changed.JOB | Changed.PHASES)
        self._chosen = ""
        self._scans = widgets.combo("otherScan", lambda node_id: setattr(self, "_chosen", node_id))
        self._carry = self.button("carryToScan", panel.logic.other_scans.carry_to, self._start)
        heading = widgets.heading(_("Earlier or later CT"), "otherScans")
        self.widget = widgets.step(heading, widgets.row(self._carry, (self._scans, 1)))

    def refresh(self, _opened: OpenReview | None) -> None:
        entry = self._logic.other_scans.to_carry
        names = {node.GetID(): node.GetName() for node in self._logic.other_scans.volumes} if entry else {}
        self.widget.visible = bool(names)
        if entry and names:
            self._chosen = self._chosen if self._chosen in names else next(iter(names))
            widgets.fill_combo(self._scans, names, self._chosen)
            self._carry.text = _("Carry {name} to").format(name=entry.label)

    def _start(self) -> None:
        if node := slicer.mrmlScene.GetNodeByID(self._chosen):
            self.after_naming(self._logic.other_scans.carry_to, node)
