"""The bar for the selected contour, below every step: its name, the tools that correct it, and the decision."""

from functools import partial

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.contours import LOOSEST_PERCENT, TIGHTEST_PERCENT
from LungCancerSegLib.review.listing import CORRECTED_THRESHOLD_PERCENT
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.review import row_keys
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.actions import Action
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_ROLES: dict[Role, str] = {"primary": _("Primary tumour"), "node": _("Lymph node"), "other": _("Other")}
_TOOLS: dict[Tool, tuple[str, str, str]] = {
    "click": (_("Click (C)"), _("Click a missed part, or right-click a wrong one. The model redraws."), "C"),
    "outline": (_("Draw a slice (D)"), _("Draw the outline on one slice. The other slices follow."), "D"),
    "brush": (_("Brush (B)"), _("Paints exactly where you drag."), "B"),
    "eraser": (_("Eraser (E)"), _("Erases exactly where you drag."), "E"),
    "box": (_("Keep within a box"), _("The box runs through all slices. One in a second view limits its depth."), ""),
    "split": (_("Split in two"), _("Cuts through all slices. The other part is listed as a candidate."), ""),
}
"""Each tool's title, tooltip and key. Those without a key are in the menu."""
_DECISION_PIXELS = 32
_NAME = """
QPushButton { color: INK; background: transparent; border: none; border-radius: 4px; padding: 4px; text-align: left }
QPushButton:hover { background: rgba(128, 128, 128, 50) }
QPushButton:disabled { color: gray }
QPushButton::menu-indicator { image: none }
"""
_NAME_PIXELS = 150


class ContourBar(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.TOOL | Changed.PROMPTS)
        logic = panel.logic
        self._slider = qt.QSlider()
        self._slider.setOrientation(qt.Qt.Horizontal)
        self._slider.objectName = "threshold"
        # Larger lies to the right, as people expect. That is the lower threshold, so the values are negative.
        self._slider.setRange(-TIGHTEST_PERCENT, -LOOSEST_PERCENT)
        self._slider.value = -CORRECTED_THRESHOLD_PERCENT
        self._slider.setFocusPolicy(qt.Qt.TabFocus)
        self._slider.connect("valueChanged(int)", self.then_redraw(lambda value: logic.set_threshold(-value)))
        smaller, larger = (widgets.small(widgets.label(text)) for text in (_("Smaller"), _("Larger")))
        self._slider_row = self.bind(widgets.row(smaller, (self._slider, 1), larger), logic.set_threshold)
        accept = self.button("accept", logic.accept, lambda: logic.accept(row_keys(logic.current)))
        reject = self.button("reject", logic.reject, lambda: logic.reject(row_keys(logic.current)))
        panel.keys["N"] = lambda: logic.step(1, row_keys(logic.current))
        panel.keys["P"] = lambda: logic.step(-1, row_keys(logic.current))
        add = self._add_menu()
        for button in (widgets.filled(accept, widgets.GREEN), reject, add):
            button.setFixedHeight(_DECISION_PIXELS)
            button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.widget = widgets.column(
            widgets.rule(),
            widgets.row(ContourMenu(panel).widget, (self._slider_row, 1)),
            ToolRow(panel).widget,
            widgets.row((accept, 3), (reject, 2), (add, 2)),
            name="contourBar",
        )
        panel.steps.turned.connect(self._show_or_hide)

    def refresh(self, opened: OpenReview | None) -> None:
        self._show_or_hide()
        entries = opened.selected_entries if opened else []
        if len(entries) > 1 or self._logic.tools.new_role:
            self._slider_row.enabled = False
        if opened and entries:
            with widgets.silenced(self._slider):
                entry = entries[0]
                self._slider.value = -(entry.threshold_percent or opened.listing.default_threshold_percent(entry))

    def _show_or_hide(self) -> None:
        self.widget.visible = self._steps.current != "options"
        self.widget.enabled = self._logic.current is not None

    def _add_menu(self) -> widgets.Widget:
        logic, start = self._logic, self._logic.start_contour
        button = widgets.button("add", _("Add"), _("Adds a contour that the model has missed."), lambda: None)
        menu = widgets.menu_of(self._theme.with_icon(button, "add"))
        pick = logic.tools.start_picking
        self.item(menu, "pick", pick.shown_as(_("Lesion, by a click"), pick.tip), icon="click")
        node_tip = _("Then click the middle of a lymph node. Its outline stays out of the other contours.")
        node = start.shown_as(_("Lymph node, by a click"), node_tip)
        self.item(menu, "addNode", node, partial(start, "node", "click"), "click")
        hand = start.shown_as(_("By hand"), _("Then paint it with the brush, or draw it on a slice."))
        self.item(menu, "byHand", hand, partial(start, "primary", "brush"), "brush")
        return button


class ContourMenu(Section):
    """Names the selected contour, and opens what is seldom done to it."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.TOOL)
        logic = panel.logic
        self.widget = widgets.bold(panel.theme.styled(widgets.button("contour", "", "", lambda: None), _NAME))
        self.widget.setFixedWidth(_NAME_PIXELS)
        menu = widgets.menu_of(self.widget)
        self._roles = {}
        for role, title in _ROLES.items():
            action = logic.set_role.shown_as(title, _("Its name follows from this."))
            self._roles[role] = self.item(menu, f"{role}Role", action, partial(action, role))
            self._roles[role].checkable = True
        rename = logic.set_name.shown_as(_("Rename…"), _("Sets the name that it is exported under."))
        self._rename = self.item(menu, "rename", rename, self._ask_name)
        menu.addSeparator()
        for name, each in (("merge", logic.merge), ("revert", logic.revert), ("edit", logic.edit)):
            self.item(menu, name, each)

    def refresh(self, opened: OpenReview | None) -> None:
        entries, new_role = opened.selected_entries if opened else [], self._logic.tools.new_role
        entry = entries[0] if len(entries) == 1 and not new_role else None
        if new_role:
            name = _("New node") if new_role == "node" else _("New contour")
        elif entry:
            name = entry.label
        else:
            name = _("{count} contours").format(count=len(entries)) if entries else _("No contour")
        shown = self.widget.fontMetrics().elidedText(name, qt.Qt.ElideMiddle, _NAME_PIXELS - 28)
        self.widget.enabled = bool(entries or new_role)
        self.widget.accessibleName = name
        self.widget.text = shown.replace("&", "&&") + ("  ▾" if entries or new_role else "")
        self.widget.toolTip = widgets.as_tip(_details(opened) if opened and entry else name)
        self._rename.enabled = entry is not None
        for role, item in self._roles.items():
            item.enabled, item.checked = bool(entry or new_role), role == (entry.role if entry else new_role)

    def _ask_name(self) -> None:
        if opened := self._logic.current:
            entry = opened.selected_entry()
            question = _("Its name in the planning system:")
            name = widgets.ask_text(_("Rename"), question, opened.review.name_if_accepted(entry))
            if name and opened is self._logic.current:
                self._logic.set_name(name, entry.key)


class ToolRow(Section):
    def __init__(self, panel: PanelContext) -> None:
        follows = Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.TOOL | Changed.PROMPTS | Changed.DISPLAY
        super().__init__(panel, follows)
        logic = panel.logic
        self._more = panel.theme.with_icon(widgets.icon_button("moreTools", _("More tools"), lambda: None), "more")
        self._more.checkable = True
        self._more.setPopupMode(qt.QToolButton.InstantPopup)
        menu = widgets.menu_of(self._more)
        self.item(menu, "smooth", logic.smooth, icon="smooth")
        self.item(menu, "fillHoles", logic.fill_holes, icon="fill")
        self.item(menu, "nextUnsure", logic.unsure.step, icon="next")
        self._buttons = {}
        for tool, (title, tip, key) in _TOOLS.items():
            use: Action[...] = logic.use_tool.shown_as(title, tip)
            if key:
                self._buttons[tool] = self.toggle(f"{tool}Tool", use, partial(self._toggle, tool), tool)
                panel.keys[key] = partial(use, tool)
            else:
                self.item(menu, f"{tool}Tool", use, partial(use, tool), tool)
        self._in_3d = self.toggle("show3d", logic.set_in_3d, icon="cube")
        undo = self.button("undo", logic.undo, icon="undo", repeats=True)
        redo = self.button("redo", logic.redo, icon="redo", repeats=True)
        panel.keys |= {"Ctrl+Z": logic.undo, "Ctrl+Y": logic.redo, "Ctrl+Shift+Z": logic.redo}
        self.widget = widgets.row(*self._buttons.values(), self._more, (qt.QWidget(), 1), self._in_3d, undo, redo)
        self._more_icon = "more"

    def refresh(self, opened: OpenReview | None) -> None:
        active = self._logic.tools.tool
        for tool, button in self._buttons.items():
            button.checked = tool == active
        icon = active if active and active not in self._buttons else "more"
        self._more.checked = icon != "more"
        if icon != self._more_icon:
            self._more_icon = icon
            self._theme.with_icon(self._more, icon)
        self._in_3d.checked = views.is_in_3d(opened.segmentation_node if opened else None)

    def _toggle(self, tool: Tool, on: bool) -> None:
        self._logic.use_tool(tool if on else None)


def _details(opened: OpenReview) -> str:
    entry = opened.selected_entry()
    lines = [_("Exported as {name}, once accepted.").format(name=opened.review.name_if_accepted(entry))]
    if entry.igtv_of:
        lines.append(_("The union of the phases, with no margin. It follows them, and keeps what you correct here."))
    if entry.measurements.mean_hu is not None:
        lines.append(_("Mean {hu:.0f} HU.").format(hu=entry.measurements.mean_hu))
    return "\n".join(lines)
