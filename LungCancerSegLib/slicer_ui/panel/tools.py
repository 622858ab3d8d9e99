"""The tools that correct a contour with the mouse, and a line on how to use the active one."""

from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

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
            button.checked = tool == self._logic.tool
        self._new.checked = self._logic.new_role is not None
        widgets.show_banner(self._hint, self._hint_text(), "plain")

    def _hint_text(self) -> str:
        tool, new_role = self._logic.tool, self._logic.new_role
        if tool == "click" and new_role:
            return _("Click the middle of the node.") if new_role == "node" else _("Click the middle of the lesion.")
        return _HINTS[tool] if tool else ""

    def _toggle(self, tool: Tool, on: bool) -> None:
        self._logic.use_tool(tool if on else None)


def toggle_new(logic: LungCancerSegLogic, role: Role, on: bool) -> None:
    if on:
        logic.start_contour(role, "outline" if logic.tool == "outline" else "click")
    else:
        logic.leave_tools()
