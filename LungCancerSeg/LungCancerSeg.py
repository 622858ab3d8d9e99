"""The Slicer module. Everything else is in LungCancerSegLib, which is loaded only when the module is used."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# The library lies beside this file in an installed extension, and one folder up in a checkout.
_FOLDER = Path(__file__).resolve().parent
if not (_FOLDER / "LungCancerSegLib").is_dir() and str(_FOLDER.parent) not in sys.path:
    sys.path.append(str(_FOLDER.parent))


def __getattr__(name: str) -> Any:
    """Gives scripts `LungCancerSegLogic`. It is imported on first use, since it needs packages that Slicer lacks."""
    if name != "LungCancerSegLogic":
        raise AttributeError(name)
    from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic

    return LungCancerSegLogic


def _protect_reviews() -> None:
    from LungCancerSegLib.slicer_ui.mrml import frame_guard

    frame_guard.start_guarding()


class LungCancerSeg(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = _("Lung Cancer Segmentation")
        self.parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        self.parent.dependencies = ["Markups", "SegmentEditor", "Segmentations", "Tables"]
        self.parent.contributors = ["The LungCancerSeg contributors"]
        self.parent.helpText = _(
            "<p>Finds lung tumours on a chest CT, for you to accept, correct or reject. Research use only.</p>"
            "<ol><li>Choose the CT and press <b>Run</b>.</li>"
            "<li>Accept (<b>A</b>) or reject (<b>X</b>) each candidate. <b>N</b> and <b>P</b> step through them, "
            "and <b>Ctrl+Z</b> undoes.</li>"
            "<li>To correct a contour, press <b>C</b>. Click a missed part to include it, and right-click a wrong "
            "part to exclude it. <b>D</b> draws the outline on one slice, <b>B</b> is the brush and <b>E</b> the "
            "eraser. <b>Esc</b> puts the tool down.</li>"
            "<li><b>Export</b> the accepted contours with a report. Saving the scene keeps the whole review.</li></ol>"
        )
        self.parent.acknowledgementText = _("Each model's card, under Options, credits its training data.")
        slicer.app.connect("startupCompleted()", _protect_reviews)


class LungCancerSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from LungCancerSegLib.slicer_ui.panel.root import Panel

        super().setup()
        self.panel = Panel()
        self.layout.addWidget(self.panel.widget, 1)
        if self.parent.isEntered:  # Reload calls only setup
            self.enter()

    @property
    def logic(self) -> Any:
        """For `slicer.util.getModuleLogic`. None until the packages are installed."""
        return self.panel.sections.logic if self.panel.sections else None

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()


class LungCancerSegTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def runTest(self) -> None:
        self.setUp()
        self.test_phantom_case()

    def test_phantom_case(self) -> None:
        from LungCancerSegLib.slicer_ui.install import packages

        packages.install_for_first_use(in_testing=True)

        from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
        from LungCancerSegLib.slicer_ui.self_test import play_phantom_case

        widget = getattr(slicer.modules, "LungCancerSegWidget", None)
        logic = LungCancerSegLogic()
        try:
            play_phantom_case(logic)
        finally:
            if not (widget and widget.logic):
                logic.close()
