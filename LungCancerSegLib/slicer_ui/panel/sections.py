"""The whole panel and its keys. Only the step in the middle ever changes its contents.

┌───────────────────────────────────────────┐
│ Patient                              Date │  header.py
│ CT, or the batch's patients               │
│ Review  Motion  PET  Compare      Options │  steps.py
├───────────────────────────────────────────┤
│ One step: the list, the phases, …         │
├───────────────────────────────────────────┤
│ Selected contour ▾     Smaller ─o─ Larger │  contour.py
│ Tools                       3D  Undo Redo │
│ Accept            Reject          Add ▾   │
│ Messages                                  │  messages.py
├───────────────────────────────────────────┤
│ Volume · Dice                      Export │  export.py
└───────────────────────────────────────────┘
"""

from collections.abc import Callable
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml.repeats import DebouncedKey
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.batch import ask_for_batch
from LungCancerSegLib.slicer_ui.panel.breathing import MotionStep
from LungCancerSegLib.slicer_ui.panel.commissioning import CommissioningOptions
from LungCancerSegLib.slicer_ui.panel.compare import CompareStep
from LungCancerSegLib.slicer_ui.panel.contour import ContourBar
from LungCancerSegLib.slicer_ui.panel.export import ExportSection
from LungCancerSegLib.slicer_ui.panel.header import Header
from LungCancerSegLib.slicer_ui.panel.messages import MessageBox
from LungCancerSegLib.slicer_ui.panel.model import ModelOptions, SpeedUp
from LungCancerSegLib.slicer_ui.panel.pet import PetStep
from LungCancerSegLib.slicer_ui.panel.review import ReviewStep
from LungCancerSegLib.slicer_ui.panel.section import PanelContext
from LungCancerSegLib.slicer_ui.panel.steps import Steps
from LungCancerSegLib.slicer_ui.panel.theme import Theme
from LungCancerSegLib.slicer_ui.panel.view import SelectionInSight, ViewOptions
from LungCancerSegLib.slicer_ui.state.events import Changed

_SLICERS_OWN_PARTS = {1000: ("DataProbeCollapsibleWidget",), 800: ("HelpCollapsibleButton", "LogoLabel")}
"""What Slicer shows around a module, by the height of the window in pixels below which it is put away."""


class Sections:
    def __init__(self) -> None:
        logic = self.logic = LungCancerSegLogic()
        self._theme = Theme()
        steps = self._steps = Steps(self._theme)
        panel = PanelContext(logic, self._theme, steps)
        self._sight = SelectionInSight(logic)
        self._put_away: list[widgets.Widget] = []
        header, messages, motion, compare = Header(panel), MessageBox(panel), MotionStep(panel), CompareStep(panel)
        self._speed_up, export = SpeedUp(panel), ExportSection(panel, motion.planning)
        steps.add_page("review", ReviewStep(panel).widget, self._speed_up.widget)
        steps.add_page("motion", motion.widget)
        steps.add_page("pet", PetStep(panel).widget)
        steps.add_page("compare", compare.widget)
        steps.add_page("check", export.check.widget)
        batch = logic.worklist.open
        open_batch = widgets.button("anotherBatch", batch.title, batch.tip, partial(ask_for_batch, logic.worklist))
        steps.add_page(
            "options",
            export.options,
            ViewOptions(panel).widget,
            widgets.group(_("Open"), widgets.row((compare.opener, 1), (open_batch, 1))),
            CommissioningOptions(panel).widget,
            ModelOptions(panel, self._speed_up).widget,
        )
        step = widgets.column(steps.tabs, widgets.rule(), (steps.pages, 1), ContourBar(panel).widget)
        step.layout().setSpacing(0)
        step.layout().setContentsMargins(0, 0, 0, 2)
        step.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        step.setMinimumHeight(step.minimumSizeHint.height())
        self.widget = widgets.column(header.widget, (step, 11), (messages.widget, 2), export.widget)
        self._watcher = widgets.Watcher(self.widget, [qt.QEvent.PaletteChange], lambda _event: self._follow_style())
        for key in (logic.accept.key, logic.reject.key):
            panel.keys[key] = DebouncedKey(getattr(qt.Qt, f"Key_{key}"), panel.keys[key]).press
        self._shortcuts = [self._shortcut(key, run) for key, run in panel.keys.items()]
        self._escape = self._shortcut(logic.leave_tools.key, logic.leave_tools)
        logic.events.draw_on(Changed.TOOL | Changed.PHASES, self._offer_escape)
        steps.show("review")
        logic.events.redraw()

    def enter(self) -> None:
        self.logic.layout.enter()
        self.logic.strip.enter()
        self.logic.unsure.set_shown(True)
        self._sight.set_panel_shown(True)
        self._make_room()
        self._follow_style()
        self.logic.references.find_files_again()  # one may have been imported meanwhile
        if self.logic.worker_pid is None:
            self.logic.warm_up()
            self._speed_up.try_gpu()
        self.logic.choose_ct_soon(self.logic.ct_node)  # not in the same turn as the building of the widgets

    def exit(self) -> None:
        self._sight.set_panel_shown(False)
        for part in self._put_away:
            part.visible = True
        self._put_away = []
        self.logic.leave_tools()
        self.logic.strip.exit()
        self.logic.unsure.set_shown(False)
        self.logic.layout.exit()

    def close(self) -> None:
        self.exit()
        self.logic.close()

    def _follow_style(self) -> None:
        if self._theme.follow_style():
            self.logic.events.redraw()

    def _make_room(self) -> None:
        """Puts Slicer's Data Probe, help and logo away while the panel is shown in a low window."""
        if window := slicer.util.mainWindow():
            names = [name for pixels, each in _SLICERS_OWN_PARTS.items() if window.height < pixels for name in each]
            for part in filter(None, (window.findChild(qt.QWidget, name) for name in names)):
                if not part.isHidden():
                    part.hide()
                    self._put_away.append(part)

    def _offer_escape(self) -> None:
        """Leaves Esc to Slicer, unless there is something for it to end."""
        self._escape.enabled = not self.logic.leave_tools.why_not()

    def _shortcut(self, key: str, run: Callable[[], object]) -> widgets.Widget:
        """Makes a key that works while the panel is visible, in all of Slicer's windows, as it may be undocked."""
        shortcut = qt.QShortcut(self.widget)
        shortcut.setKey(qt.QKeySequence(key))
        shortcut.setAutoRepeat(False)
        shortcut.setContext(qt.Qt.ApplicationShortcut)
        shortcut.connect("activated()", lambda: self._press(run))
        return shortcut

    def _press(self, run: Callable[[], object]) -> None:
        if self._steps.current == "options":  # which hides the list and the selected contour
            self._steps.show("review")
        run()
