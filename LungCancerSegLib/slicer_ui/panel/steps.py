"""The steps of the work, of which one is shown at a time, and the one place for their messages."""

from functools import partial
from typing import Literal

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.theme import Theme
from LungCancerSegLib.slicer_ui.panel.widgets import Widget
from LungCancerSegLib.slicer_ui.state.events import Signal

Step = Literal["review", "motion", "pet", "compare", "check", "options"]

_TITLES: dict[Step, str] = {
    "review": _("Review"),
    "motion": _("Motion"),
    "pet": _("PET"),
    "compare": _("Compare"),
    "check": _("Check"),
    "options": _("Options"),
}
_MARK = " •"
_TAB = """
QPushButton { color: INK; background: transparent; border: none; border-bottom: 3px solid transparent; padding: 4px 0 }
QPushButton:hover { background: rgba(128, 128, 128, 35) }
QPushButton:checked { border-bottom-color: #2b7de0; font-weight: bold }
"""
_LOWEST_PAGE_PIXELS = 66


class Steps:
    """The `tabs` and the `pages`. A step has a tab only while it applies.

    `messages` holds every section's messages. Those of one step are shown only with that step.
    """

    def __init__(self, theme: Theme) -> None:
        self.current: Step = "review"
        self.turned: Signal[[]] = Signal()
        self._before: Step = "review"
        self._tabs = {step: theme.styled(self._tab(step), _TAB) for step in _TITLES}
        *work, options = self._tabs.values()
        self.tabs = widgets.row(*work, (qt.QWidget(), 1), options)
        self.tabs.layout().setSpacing(0)
        self.pages = qt.QStackedWidget()
        self.pages.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        self.pages.setMinimumHeight(_LOWEST_PAGE_PIXELS)
        self._pages: dict[Step, Widget] = {}
        self._messages = {step: widgets.column(name=f"{step}Messages") for step in (None, *_TITLES)}
        self.messages = widgets.column(*self._messages.values())
        self.messages.layout().setSpacing(0)

    def add_page(self, step: Step, *parts: Widget) -> None:
        self._pages[step] = widgets.scrolled(f"{step}Page", *parts)
        self.pages.addWidget(self._pages[step])

    def message(self, name: str, step: Step | None = None) -> Widget:
        """Makes a label for `widgets.show_banner`, in the place for messages."""
        label = widgets.small(widgets.paragraph(name))
        label.hide()
        self._messages[step].layout().addWidget(label)
        return label

    def offer(self, step: Step, applies: bool, needs_a_look: bool = False) -> None:
        """Shows or hides the step's tab, and marks it if something there waits for the user."""
        self._tabs[step].visible = applies
        self._tabs[step].text = _TITLES[step] + (_MARK if needs_a_look else "")
        if self.current == step and not applies:
            self.show("review" if self._tabs[self._before].isHidden() else self._before)

    def show(self, step: Step) -> None:
        if step != self.current:
            self._before, self.current = self.current if self.current != "options" else "review", step
        self.pages.setCurrentWidget(self._pages[step])
        for each, tab in self._tabs.items():
            tab.checked = self._messages[each].visible = each == step
        self.turned.emit()

    def scroll_to(self, step: Step, widget: Widget) -> None:
        self._pages[step].ensureWidgetVisible(widget, 0, 0)

    def _tab(self, step: Step) -> Widget:
        tab = widgets.button(f"{step}Tab", _TITLES[step] + _MARK, "", partial(self.show, step))
        tab.checkable = True
        tab.setFixedWidth(widgets.bold(qt.QLabel()).fontMetrics().horizontalAdvance(tab.text) + 4)
        tab.text = _TITLES[step]
        return tab
