"""A section of the panel: widgets that are redrawn on the events that they follow, and that run actions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.widgets import Widget
from LungCancerSegLib.slicer_ui.state.actions import Action
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


@dataclass
class PanelContext:
    """What the sections share.

    `keys` has what each shortcut runs. `commit_name` takes in a half-typed contour name, and tells whether it is valid.
    """

    logic: LungCancerSegLogic
    keys: dict[str, Callable[[], object]] = field(default_factory=dict)
    commit_name: Callable[[], bool] = lambda: True


class Section:
    """A subclass builds its `widget`, and shows the logic's state in `refresh`.

    That is called when another review is opened, and after each of the changes that the section `follows`.
    """

    widget: Widget

    def __init__(self, panel: PanelContext, follows: Changed) -> None:
        self._panel, self._logic = panel, panel.logic
        self._bound: list[tuple[Widget, Action[...]]] = []
        panel.logic.events.draw_on(Changed.REVIEW | follows, self.redraw)

    def redraw(self) -> None:
        for widget, action in self._bound:
            why_not = action.why_not()
            widget.enabled = not why_not
            widget.toolTip = f"{action.tip}\n{why_not}".strip()
        self.refresh(self._logic.current)

    def refresh(self, opened: OpenReview | None) -> None:
        raise NotImplementedError

    def button(
        self, name: str, action: Action[...], run: Callable[[], object] | None = None, repeats: bool = False
    ) -> Widget:
        """Makes the action's button and shortcut. They call `run`, if the action needs arguments."""
        run = run or action
        if action.key:
            self._panel.keys[action.key] = run
        return self.bind(widgets.button(name, action.title, action.tip, run, repeats), action)

    def toggle(self, name: str, action: Action[...], run: Callable[[bool], object] | None = None) -> Widget:
        """Makes a button that stays down. `run` is told whether it is down, and by default is the action."""
        answer = self.then_redraw(run or action)
        widget = widgets.button(name, action.title, action.tip, lambda: answer(bool(widget.checked)))
        widget.checkable = True
        return self.bind(widget, action)

    def combo(self, name: str, on_choice: Callable[[str], object]) -> Widget:
        return widgets.combo(name, self.then_redraw(on_choice))

    def bind(self, widget: Widget, action: Action[...]) -> Widget:
        """Enables the widget only while the action can run, and tells why not in its tooltip."""
        self._bound.append((widget, action))
        return widget

    def then_redraw(self, run: Callable[[Any], object]) -> Callable[[Any], None]:
        """Wraps the answer to a control that changes by itself, so that it is set back if nothing came of it."""

        def answer(value: Any) -> None:
            run(value)
            self.redraw()

        return answer

    def after_naming(self, run: Callable[..., object], *arguments: object) -> None:
        """Runs this once a half-typed contour name has been taken in. An invalid name stops it."""
        if self._panel.commit_name():
            run(*arguments)
