"""The selected contour: its role and name, and the tools and the slider that correct it."""

from functools import partial
from typing import cast

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.contours import LOOSEST_PERCENT, TIGHTEST_PERCENT
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.pet import uptake_of
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.panel.table import node_short_axis_mm
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_ROLES = {"primary": _("Primary"), "node": _("Node"), "other": _("Other")}


_HINTS: dict[Tool, str] = {
    "click": _("Click to include, right-click to exclude. Esc leaves."),
    "outline": _("Drag round the lesion on one slice. Esc leaves."),
    "box": _("Drag a box for the contour to stay in. Esc leaves."),
    "split": _("Drag a line across where two parts join. Esc leaves."),
}
_BUTTONS: dict[Tool, tuple[str, str, str]] = {
    "click": (
        _("Click (C)"),
        _("Click a missed part, or right-click a wrong one.\nDragging includes a line; with Ctrl it excludes one."),
        "C",
    ),
    "outline": (_("Draw slice (D)"), _("Draw the outline on one slice, in any view. The other slices follow."), "D"),
    "box": (_("Box"), _("The box runs through all slices. Draw another in a second view to limit its depth."), ""),
    "split": (_("Split"), _("Cuts the contour through all slices. The other part is listed as a candidate."), ""),
}
"""Each tool's title, tooltip and key."""


class ToolRow(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.JOB | Changed.TOOL)
        logic = panel.logic
        self._tools = {}
        for tool, (title, tip, key) in _BUTTONS.items():
            use = logic.use_tool.shown_as(title, tip)
            self._tools[tool] = self.toggle(f"{tool}Tool", use, partial(self._toggle, tool))
            if key:
                panel.keys[key] = partial(use, tool)
        new = logic.start_contour.shown_as(_("New"), _("Your next click or drawn slice starts another contour."))
        self._new = self.toggle("newContour", new, partial(toggle_new, logic, "primary"))
        buttons = [*self._tools.values(), self._new]
        self._hint = widgets.small(widgets.paragraph("hint"))
        self.widget = widgets.column(widgets.row(*((button, len(button.text) + 3) for button in buttons)), self._hint)

    def refresh(self, _opened: OpenReview | None) -> None:
        for tool, button in self._tools.items():
            button.checked = tool == self._logic.tools.tool
        self._new.checked = self._logic.tools.new_role is not None
        widgets.show_banner(self._hint, self._hint_text(), "plain")

    def _hint_text(self) -> str:
        tool, new_role = self._logic.tools.tool, self._logic.tools.new_role
        if tool == "click" and new_role:
            return _("Click the middle of the node.") if new_role == "node" else _("Click the middle of the lesion.")
        return _HINTS[tool] if tool else ""

    def _toggle(self, tool: Tool, on: bool) -> None:
        self._logic.use_tool(tool if on else None)


def toggle_new(logic: LungCancerSegLogic, role: Role, on: bool) -> None:
    if on:
        logic.start_contour(role, "outline" if logic.tools.tool == "outline" else "click")
    else:
        logic.leave_tools()


class ContourSection(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.TOOL | Changed.PET)
        logic = panel.logic
        panel.commit_name = self.commit_name
        self._named: tuple[OpenReview, str, str] | None = None
        self._role = self.combo("role", lambda role: logic.set_role(cast(Role, role)))
        self._name = qt.QLineEdit()
        self._name.objectName, self._name.toolTip = "contourName", _("The TG-263 name that it has once accepted.")
        self._name.connect("editingFinished()", self.commit_name)
        self._name.connect("returnPressed()", lambda: self._name.clearFocus())
        self._slider = qt.QSlider()
        self._slider.setOrientation(qt.Qt.Horizontal)
        self._slider.objectName = "threshold"
        self._slider.setRange(LOOSEST_PERCENT, TIGHTEST_PERCENT)
        self._slider.connect("valueChanged(int)", self.then_redraw(logic.set_threshold))
        self._slider_row = widgets.row(widgets.label(_("Looser")), (self._slider, 1), widgets.label(_("Tighter")))
        self.bind(self._slider_row, logic.set_threshold)
        self._details = widgets.small(widgets.paragraph("details"))
        edit, revert = self.button("edit", logic.edit), self.button("revert", logic.revert)
        self._name_row = widgets.row(
            widgets.label(_("Role")), (self._role, 1), widgets.label(_("Name")), (self._name, 1)
        )
        self._edit_row = widgets.row((self._slider_row, 1), widgets.narrow(edit), widgets.narrow(revert))
        self._heading = widgets.heading("", "contour")
        self.widget = widgets.step(self._heading, ToolRow(panel).widget, self._edit_row, self._details, self._name_row)

    def commit_name(self) -> bool:
        """Takes in the typed name, and tells whether it is valid. On some systems a click does not end the typing."""
        if self._named is None or self._name.text.strip() == self._named[2]:
            return True
        return self._logic.set_name(self._name.text, self._named[1])

    def refresh(self, opened: OpenReview | None) -> None:
        entries, new_role = opened.selected_entries if opened else [], self._logic.tools.new_role
        self.widget.visible, self.widget.enabled = opened is not None, len(entries) < 2 or bool(new_role)
        self._edit_row.visible, self._name_row.visible = bool(entries), bool(entries or new_role)
        self._edit_row.enabled = self._name.enabled = not new_role
        if opened and entries and not new_role:
            self._show(opened, entries[0])
        else:
            self._named, self._name.text = None, ""
            is_new = new_role or not (opened and opened.listing.listed)
            self._heading.text = _("New contour") if is_new else _("No contour is selected")
            self._details.text = _("Empty so far.")
            widgets.fill_combo(self._role, _ROLES, new_role or "primary")
        self._details.visible = bool(entries)

    def _show(self, opened: OpenReview, entry: Entry) -> None:
        self._heading.text = _("Correct {name}").format(name=entry.label)
        widgets.fill_combo(self._role, _ROLES, entry.role)
        named = (opened, entry.key, opened.review.name_if_accepted(entry))
        if named != self._named:
            self._named, self._name.text = named, named[2]
        with widgets.silenced(self._slider):
            self._slider.value = entry.threshold_percent or opened.listing.default_threshold_percent(entry)
        self._details.text = _details(opened, entry)


def _details(opened: OpenReview, entry: Entry) -> str:
    if entry.igtv_of:
        return _("The union of the phases, with no margin. It follows them, and keeps what you correct here.")
    if entry.measurements.mean_hu is None:
        return _("Empty so far.")
    short_mm = node_short_axis_mm(entry)
    size = [_("Short axis {mm:.0f} mm.").format(mm=short_mm)] if short_mm else []
    if entry.size_change:
        size.append(entry.size_change_text)
    if (uptake := uptake_of(opened, entry)) and uptake.suv_max is not None:
        size.append(_("SUVmean {mean:.1f}.").format(mean=uptake.suv_mean))
    return " ".join([*size, _("Mean {hu:.0f} HU.").format(hu=entry.measurements.mean_hu), _slider_state(opened, entry)])


def _slider_state(opened: OpenReview, entry: Entry) -> str:
    if not entry.can_slide:
        if not entry.hand_edited:
            return _("The slider needs a click first.")
        began_empty = not (entry.sources or entry.adopted or entry.prompt_count)
        how = _("Drawn by hand") if began_empty else _("Edited by hand")
        return _("{how}: the slider needs a click first.").format(how=how)
    if entry.threshold_percent:
        return _("Threshold {percent} %.").format(percent=entry.threshold_percent)
    if entry.corrected:
        return _("Prompts: {count}.").format(count=entry.prompt_count)
    return _("Threshold {percent} %, the model's own.").format(percent=opened.listing.default_threshold_percent(entry))
