"""The sections of the panel, top to bottom in the order of the work, and its keys."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml.repeats import DebouncedKey
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.breathing import BreathingSection, OtherScanSection
from LungCancerSegLib.slicer_ui.panel.candidates import CandidatesSection
from LungCancerSegLib.slicer_ui.panel.compare import CompareSection
from LungCancerSegLib.slicer_ui.panel.contour import ContourSection
from LungCancerSegLib.slicer_ui.panel.export import ExportSection
from LungCancerSegLib.slicer_ui.panel.feedback import OriginSection
from LungCancerSegLib.slicer_ui.panel.model import ModelSection, SpeedUp
from LungCancerSegLib.slicer_ui.panel.pet import PetRow
from LungCancerSegLib.slicer_ui.panel.run import RunSection
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.panel.view import SelectionInSight, ViewRow
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import Notice

_SHORT_WINDOW_PIXELS = 1000


class Sections:
    def __init__(self) -> None:
        logic = self.logic = LungCancerSegLogic()
        panel = PanelContext(logic)
        self._sight = SelectionInSight(logic)
        self._folded_probe: widgets.Widget = None
        self._speed_up, self._export, run = SpeedUp(panel), ExportSection(panel), RunSection(panel)
        self.widget = widgets.column(
            run.widget,
            BreathingSection(panel).widget,
            run.start,
            CandidatesSection(panel).widget,
            StatusLine(panel).widget,
            ContourSection(panel).widget,
            PetRow(panel).widget,
            self._export.widget,
            OtherScanSection(panel).widget,
            self._speed_up.widget,
            ViewRow(panel).widget,
            CompareSection(panel).widget,
            OriginSection(panel).widget,
            ModelSection(panel, self._speed_up).widget,
        )
        for key in (logic.accept.key, logic.reject.key):
            panel.keys[key] = DebouncedKey(getattr(qt.Qt, f"Key_{key}"), panel.keys[key]).press
        self._shortcuts = [self._shortcut(key, run) for key, run in panel.keys.items()]
        self._escape = self._shortcut(logic.leave_tools.key, logic.leave_tools)
        logic.events.draw_on(Changed.TOOL | Changed.PHASES, self._offer_escape)
        logic.events.redraw()

    def enter(self) -> None:
        self.logic.layout.enter()
        self.logic.strip.enter()
        self._sight.set_panel_shown(True)
        self._fold_data_probe()
        self.logic.references.find_files_again()  # one may have been imported meanwhile
        if self.logic.worker_pid is None:
            self.logic.warm_up()
            self._speed_up.try_gpu()
        self.logic.choose_ct_soon(self.logic.ct_node)  # not in the same turn as the building of the widgets

    def exit(self) -> None:
        self._sight.set_panel_shown(False)
        if self._folded_probe:
            self._folded_probe.collapsed, self._folded_probe = False, None
        self.logic.leave_tools()
        self.logic.strip.exit()
        self.logic.layout.exit()

    def close(self) -> None:
        self.exit()
        self._export.close()
        self.logic.close()

    def _fold_data_probe(self) -> None:
        """Makes room in a short window. The user can open the probe again."""
        window = slicer.util.mainWindow()
        if window and window.height < _SHORT_WINDOW_PIXELS:
            probe = window.findChild("ctkCollapsibleButton", "DataProbeCollapsibleWidget")
            if probe and not probe.collapsed:
                probe.collapsed, self._folded_probe = True, probe

    def _offer_escape(self) -> None:
        """Leaves Esc to Slicer, unless there is something for it to end."""
        self._escape.enabled = not self.logic.leave_tools.why_not()

    def _shortcut(self, key: str, run: Callable[[], object]) -> widgets.Widget:
        """Makes a key that works while the panel is visible, in all of Slicer's windows, as it may be undocked."""
        shortcut = qt.QShortcut(self.widget)
        shortcut.setKey(qt.QKeySequence(key))
        shortcut.setAutoRepeat(False)
        shortcut.setContext(qt.Qt.ApplicationShortcut)
        shortcut.connect("activated()", lambda: run())
        return shortcut


class StatusLine(Section):
    """The status. It lies below the list, so that neither the rows nor Accept move under the mouse."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.STATUS | Changed.JOB | Changed.TOOL)
        self.widget = widgets.small(widgets.paragraph("notice"))

    def refresh(self, opened: OpenReview | None) -> None:
        notice = self._logic.notice
        if self._logic.tools.is_picking:
            notice = Notice(_("Click the lesion in a slice view. Esc cancels."))
        elif opened is None and not notice.text and not self._logic.activity:
            notice = Notice(_("Load a chest CT, or try the sample."))
        widgets.show_banner(self.widget, notice.text, notice.tone)
