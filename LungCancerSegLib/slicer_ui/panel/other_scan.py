"""Carrying a contour to another CT. It is shown once there is an accepted contour and such a CT."""

from collections.abc import Callable

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class OtherScanSection:
    def __init__(self, logic: LungCancerSegLogic, commit_name: Callable[[], bool]) -> None:
        self._logic, self._commit_name = logic, commit_name
        self._chosen = ""
        self._scans = widgets.combo("otherScan", lambda node_id: setattr(self, "_chosen", node_id))
        tip = _("Aligns the chests, and lists the contour on that CT as pending, with its change in size.")
        self._carry = widgets.button("carryToScan", "", tip, self._start)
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
            self._carry.enabled = self._logic.activity is None

    def _start(self) -> None:
        node = slicer.mrmlScene.GetNodeByID(self._chosen)
        if node and self._commit_name():
            self._logic.other_scans.carry_to(node)
