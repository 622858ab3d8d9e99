"""A section of the panel: widgets that are redrawn on the events that they follow, and that run actions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.steps import Steps
from LungCancerSegLib.slicer_ui.panel.theme import Theme
from LungCancerSegLib.slicer_ui.panel.widgets import Widget
from LungCancerSegLib.slicer_ui.state.actions import Action
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


@dataclass
class PanelContext:
    """What the sections share. `keys` has what each shortcut runs."""

    logic: LungCancerSegLogic
    theme: Theme
    steps: Steps
    keys: dict[str, Callable[[], object]] = field(default_factory=dict)


class Section:
    """A subclass builds its `widget`, and shows the logic's state in `refresh`.

    That is called when another review is opened, and after each of the changes that the section `follows`.
    """

    widget: Widget

    def __init__(self, panel: PanelContext, follows: Changed) -> None:
        self._panel, self._logic, self._theme, self._steps = panel, panel.logic, panel.theme, panel.steps
        self._bound: list[tuple[Widget, Action[...], str]] = []
        panel.logic.events.draw_on(Changed.REVIEW | follows, self.redraw)

    def redraw(self) -> None:
        for widget, action, tip in self._bound:
            why_not = action.why_not()
            widget.enabled = not why_not
            widget.toolTip = f"{tip}\n{why_not}".strip()
        self.refresh(self._logic.current)

    def refresh(self, opened: OpenReview | None) -> None:
        raise NotImplementedError

    def button(
        self,
        name: str,
        action: Action[...],
        run: Callable[[], object] | None = None,
        icon: str = "",
        repeats: bool = False,
    ) -> Widget:
        """Makes the action's button and shortcut. They call `run`, if the action needs arguments.

        A button with an `icon` shows only that, and has its title in the tooltip.
        """
        run = self._with_key(action, run)
        if not icon:
            return self.bind(widgets.button(name, action.title, action.tip, run, repeats), action)
        widget = self._theme.with_icon(widgets.icon_button(name, action.title, run, repeats), icon)
        return self.bind(widget, action, f"{action.title}\n{action.tip}")

    def toggle(
        self, name: str, action: Action[...], run: Callable[[bool], object] | None = None, icon: str = ""
    ) -> Widget:
        """Makes a button that stays down. `run` is told whether it is down, and by default is the action."""
        answer = self.then_redraw(run or action)
        widget = self.button(name, action.shown_as(action.title, action.tip), lambda: answer(widget.checked), icon)
        widget.checkable = True
        return widget

    def tick(self, name: str, action: Action[...]) -> Widget:
        """Makes a check box for an action that takes whether it is ticked."""
        widget, answer = widgets.check_box(name, action.title, action.tip), self.then_redraw(action)
        widget.connect("clicked()", lambda: answer(widget.checked))
        return self.bind(widget, action)

    def item(
        self, menu: Widget, name: str, action: Action[...], run: Callable[[], object] | None = None, icon: str = ""
    ) -> Widget:
        """Adds the action to a menu."""
        answer = self._with_key(action, run)
        item = widgets.menu_item(menu, name, action.title, lambda: self.then_redraw(lambda _nothing: answer())(None))
        return self.bind(self._theme.with_icon(item, icon) if icon else item, action)

    def combo(self, name: str, on_choice: Callable[[str], object]) -> Widget:
        return widgets.combo(name, self.then_redraw(on_choice))

    def bind(self, widget: Widget, action: Action[...], tip: str = "") -> Widget:
        """Enables the widget only while the action can run, and tells why not in its tooltip."""
        self._bound.append((widget, action, tip or action.tip))
        return widget

    def then_redraw(self, run: Callable[[Any], object]) -> Callable[[Any], None]:
        """Wraps the answer to a control that changes by itself, so that it is set back if nothing came of it."""

        def answer(value: Any) -> None:
            run(value)
            self.redraw()

        return answer

    def _with_key(self, action: Action[...], run: Callable[[], object] | None) -> Callable[[], object]:
        if action.key:
            self._panel.keys[action.key] = run or action
        return run or action
