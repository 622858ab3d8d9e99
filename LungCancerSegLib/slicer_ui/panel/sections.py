"""The sections of the panel, top to bottom, and its keys."""

from collections.abc import Callable

import qt

from LungCancerSegLib.slicer_ui import views
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.candidates import CandidatesSection
from LungCancerSegLib.slicer_ui.panel.compare import CompareSection
from LungCancerSegLib.slicer_ui.panel.contour import ContourSection
from LungCancerSegLib.slicer_ui.panel.export import ExportSection
from LungCancerSegLib.slicer_ui.panel.model import ModelSection
from LungCancerSegLib.slicer_ui.panel.notice import NoticeLine
from LungCancerSegLib.slicer_ui.panel.run import RunSection
from LungCancerSegLib.slicer_ui.panel.speed_up import SpeedUp
from LungCancerSegLib.slicer_ui.panel.view import ViewRow


class Sections:
    def __init__(self) -> None:
        logic = self.logic = Logic()
        self._entered = False
        self._case: Case | None = None
        self._speed_up = SpeedUp(logic)
        self._contour, self._view = ContourSection(logic), ViewRow(logic)
        self._parts = (
            RunSection(logic),
            self._speed_up,
            CandidatesSection(logic, self._accept),
            NoticeLine(logic),
            self._contour,
            self._view,
            ExportSection(logic, self._contour.commit_name),
            CompareSection(logic),
            ModelSection(logic, self._speed_up),
        )
        self.widget = widgets.column(*(part.widget for part in self._parts))
        self._shortcuts = [self._shortcut(key, action) for key, action in self._keys().items()]
        logic.session.listeners.append(self._refresh)
        logic.session.announce()

    def enter(self) -> None:
        self._entered, self._case = True, None
        if self.logic.work.client.pid is None:
            self.logic.finder.warm_up()
        self.logic.session.schedule()  # not in the same turn as the building of the widgets

    def exit(self) -> None:
        self._entered = False
        self.logic.finder.stop_picking()

    def _refresh(self) -> None:
        case = self.logic.session.case
        if self._entered and not self.logic.session.follow_new_volume() and case and case is not self._case:
            views.show_ct(case.ct_node)
        self._case = case
        for part in self._parts:
            part.refresh(case)

    def _accept(self) -> None:
        if self._contour.commit_name():
            self.logic.decider.accept()

    def _keys(self) -> dict[str, Callable[[], object]]:
        decider = self.logic.decider
        return {
            "A": self._accept,
            "X": decider.reject,
            "N": lambda: decider.step(1),
            "P": lambda: decider.step(-1),
            "Z": decider.undo,
            "Y": decider.redo,
            "L": lambda: self._view.set_window(views.LUNG_WINDOW),
            "M": lambda: self._view.set_window(views.MEDIASTINAL_WINDOW),
        }

    def _shortcut(self, key: str, action: Callable[[], object]) -> widgets.Widget:
        """Works all over Slicer's window, but only while this panel is visible."""
        shortcut = qt.QShortcut(self.widget)
        shortcut.setKey(qt.QKeySequence(key))
        shortcut.setAutoRepeat(False)
        shortcut.connect("activated()", action)
        return shortcut
