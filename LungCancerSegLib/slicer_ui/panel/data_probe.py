"""Making room on a small screen. Slicer's Data Probe takes a quarter of the panel's height there."""

import slicer

from LungCancerSegLib.slicer_ui.panel.widgets import Widget

_SHORT_WINDOW_PIXELS = 1000


class DataProbeFolder:
    """Folds the probe while the panel is shown. The user can open it again."""

    def __init__(self) -> None:
        self._folded: Widget = None

    def fold(self) -> None:
        window = slicer.util.mainWindow()
        if window and window.height < _SHORT_WINDOW_PIXELS:
            probe = window.findChild("ctkCollapsibleButton", "DataProbeCollapsibleWidget")
            if probe and not probe.collapsed:
                probe.collapsed, self._folded = True, probe

    def restore(self) -> None:
        if self._folded:
            self._folded.collapsed, self._folded = False, None
