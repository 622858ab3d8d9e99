"""The sections of the panel, top to bottom in the order of the work, and its keys."""

from collections.abc import Callable

import qt

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.breathing import BreathingSection
from LungCancerSegLib.slicer_ui.panel.candidates import CandidatesSection
from LungCancerSegLib.slicer_ui.panel.compare import CompareSection
from LungCancerSegLib.slicer_ui.panel.contour import ContourSection
from LungCancerSegLib.slicer_ui.panel.data_probe import DataProbeFolder
from LungCancerSegLib.slicer_ui.panel.export import ExportSection
from LungCancerSegLib.slicer_ui.panel.model import ModelSection
from LungCancerSegLib.slicer_ui.panel.notice import NoticeLine
from LungCancerSegLib.slicer_ui.panel.origin import OriginSection
from LungCancerSegLib.slicer_ui.panel.other_scan import OtherScanSection
from LungCancerSegLib.slicer_ui.panel.pet import PetRow
from LungCancerSegLib.slicer_ui.panel.repeats import OnceALook
from LungCancerSegLib.slicer_ui.panel.run import RunSection
from LungCancerSegLib.slicer_ui.panel.sight import SelectionInSight
from LungCancerSegLib.slicer_ui.panel.speed_up import SpeedUp
from LungCancerSegLib.slicer_ui.panel.view import ViewRow
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class Sections:
    def __init__(self) -> None:
        logic = self.logic = LungCancerSegLogic()
        self._entered = False
        self._opened: OpenReview | None = None
        self._sight = SelectionInSight(logic)
        self._data_probe = DataProbeFolder()
        self._speed_up = SpeedUp(logic, self._refresh)
        contour = ContourSection(logic)
        self._candidates = CandidatesSection(logic, contour.commit_name)
        self._export = ExportSection(logic, contour.commit_name)
        run = RunSection(logic, contour.commit_name)
        self._parts = (
            run,
            BreathingSection(logic, contour.commit_name),
            self._candidates,
            NoticeLine(logic),
            contour,
            PetRow(logic),
            self._export,
            OtherScanSection(logic, contour.commit_name),
            self._speed_up,
            ViewRow(logic),
            CompareSection(logic),
            OriginSection(),
            ModelSection(logic, self._speed_up),
        )
        rows = [part.widget for part in self._parts]
        self.widget = widgets.column(*rows[:2], run.start, *rows[2:])
        self._shortcuts = [self._shortcut(key, action) for key, action in self._keys().items()]
        self._escape = self._shortcut("Esc", logic.leave_tools)
        logic.changed.connect(self._refresh)
        self._refresh()

    def enter(self) -> None:
        self._entered, self._opened = True, None
        self._data_probe.fold()
        self.logic.references.find_files_again()  # one may have been imported meanwhile
        if self.logic.worker_pid is None:
            self.logic.warm_up()
            self._speed_up.try_gpu()
        self.logic.choose_ct_soon(self.logic.ct_node)  # not in the same turn as the building of the widgets

    def exit(self) -> None:
        self._entered = False
        self._data_probe.restore()
        self.logic.leave_tools()

    def close(self) -> None:
        self.exit()
        self._export.close()
        self.logic.close()

    def _refresh(self) -> None:
        opened = self.logic.current
        if self._entered and opened and opened is not self._opened and opened.ct_node is self.logic.ct_node:
            views.show_ct(opened.ct_node)
        self._opened = opened
        self._sight.follow(is_panel_shown=self._entered)
        self._escape.enabled = self.logic.is_picking or self.logic.tool is not None or self.logic.phases.is_playing
        for part in self._parts:
            part.refresh(opened)

    def _keys(self) -> dict[str, Callable[[], object]]:
        logic, candidates = self.logic, self._candidates
        return {
            "A": OnceALook(qt.Qt.Key_A, candidates.accept).press,
            "X": OnceALook(qt.Qt.Key_X, candidates.reject).press,
            "N": lambda: candidates.step(1),
            "P": lambda: candidates.step(-1),
            "C": lambda: logic.use_tool("click"),
            "D": lambda: logic.use_tool("outline"),
            "Z": logic.undo,
            "Y": logic.redo,
            "L": lambda: logic.set_window(views.LUNG_WINDOW),
            "M": lambda: logic.set_window(views.MEDIASTINAL_WINDOW),
        }

    def _shortcut(self, key: str, action: Callable[[], object]) -> widgets.Widget:
        """Works in all of Slicer's windows, since the panel can be undocked, but only while the panel is visible."""
        shortcut = qt.QShortcut(self.widget)
        shortcut.setKey(qt.QKeySequence(key))
        shortcut.setAutoRepeat(False)
        shortcut.setContext(qt.Qt.ApplicationShortcut)
        shortcut.connect("activated()", action)
        return shortcut
