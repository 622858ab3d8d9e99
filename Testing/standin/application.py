"""The application: its window, its modules, and how it loads a scripted one."""

import atexit
import functools
import importlib.util
import os
import shlex
import shutil
import sys
import tempfile
import types
from pathlib import Path

import slicer
from PySide6 import QtCore, QtGui, QtWidgets

from standin import faults, pythonqt, widgets
from standin.editor import editor_module, qMRMLSegmentEditorWidget
from standin.pythonqt import wrap
from standin.scene import start_scene
from standin.scripting import Pip, add_scripting_modules
from standin.views import VIEW_PIXELS, SliceView, ThreeDView

MODULE_FILE = Path(
    os.environ.get("LUNGCANCERSEG_MODULE") or Path(__file__).resolve().parents[2] / "LungCancerSeg" / "LungCancerSeg.py"
)
PANEL_PIXELS = 400

_VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


class qSlicerScriptedLoadableModule(QtCore.QObject):
    title = widgets.stored_property(str, "title", "")
    helpText = widgets.stored_property(str, "helpText", "")
    acknowledgementText = widgets.stored_property(str, "acknowledgementText", "")
    categories = widgets.stored_property("QStringList", "categories", [])
    dependencies = widgets.stored_property("QStringList", "dependencies", [])
    contributors = widgets.stored_property("QStringList", "contributors", [])


class qSlicerLayoutManager(QtCore.QObject):
    def mrmlSliceLogics(self):
        return start().logic.GetSliceLogics()

    def resetThreeDViews(self):
        start().three_d.reset_camera()


class qSlicerModuleSelectorToolBar(QtCore.QObject):
    def selectModule(self, name):
        start().select_module(name)


class qSlicerMainWindow(QtWidgets.QWidget):
    def moduleSelector(self):
        return qSlicerModuleSelectorToolBar(self)


class qSlicerApplication(QtCore.QObject):
    cachePath = QtCore.Property(str, lambda _self: str(start().folder / "cache"))

    def applicationLogic(self):
        return start().logic

    def layoutManager(self):
        return qSlicerLayoutManager(self) if start().has_window else None

    def topLevelWidgets(self):
        return [start().window] if start().has_window else []

    def processEvents(self):
        QtWidgets.QApplication.processEvents()


class Slicer:
    """`widget` is the scripted module's widget while the module is open."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="standin-"))
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        self.qt = _start_qt(self.folder)
        faults.listen()
        self.logic = start_scene(self.folder / "bundles")
        self.pip, self.has_window = Pip(), True
        self.widget = self.host = self.selected_module = None
        self.editor = qMRMLSegmentEditorWidget(self.logic)
        self.slices = {name: SliceView(self.logic, name, orientation) for name, orientation in _VIEWS.items()}
        self.three_d = ThreeDView(self.logic)
        self.window, self.panel_area = _main_window([self.slices["Red"], self.three_d, *list(self.slices.values())[1:]])
        self._publish()
        _put_launcher_on_path(self.folder)
        self.module = _load_module(MODULE_FILE)

    def open_module(self):
        self.host = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self.host).setContentsMargins(6, 6, 6, 6)
        self.widget = slicer.modules.LungCancerSegWidget = self.module.LungCancerSegWidget(wrap(self.host))
        self.widget.setup()
        self.panel_area.setWidget(self.host)
        self.select_module("LungCancerSeg")

    def select_module(self, name):
        if self.selected_module == "LungCancerSeg":
            self.widget.exit()
        self.selected_module = name
        self.host.setVisible(name == "LungCancerSeg")
        if name == "LungCancerSeg":
            self.widget.enter()

    def close_module(self):
        if self.widget:
            self.widget.cleanup()
            del slicer.modules.LungCancerSegWidget
            self.panel_area.takeWidget().deleteLater()
            self.qt.sendPostedEvents(None, QtCore.QEvent.Type.DeferredDelete)
        self.widget = self.host = self.selected_module = None

    def reset(self):
        """As on a first start."""
        self.close_module()
        slicer.mrmlScene.Clear(0)
        QtCore.QSettings().clear()
        widgets.QFileDialog.answers.clear()
        self.pip, self.has_window = Pip(), True

    def screenshot(self):
        for view in (*self.slices.values(), self.three_d):
            view.draw()
        self.qt.processEvents()
        return self.window.grab()

    def _publish(self):
        sys.modules["qt"] = pythonqt.qt_module(
            {kind.__name__: kind for kind in (widgets.QFileDialog, widgets.QDesktopServices)}
        )
        sys.modules["ctk"] = types.ModuleType("ctk")
        sys.modules["ctk"].ctkCollapsibleButton = pythonqt.proxy_class(widgets.ctkCollapsibleButton)
        sys.modules["ctk"].ctkComboBox = pythonqt.proxy_class(widgets.ctkComboBox)
        slicer.qMRMLNodeComboBox = pythonqt.proxy_class(widgets.qMRMLNodeComboBox)
        slicer.app = wrap(qSlicerApplication())
        slicer.modules.segmenteditor = editor_module(wrap(self.editor))
        add_scripting_modules(lambda: self.pip)


@functools.cache
def start():
    """The one application of this process."""
    return Slicer()


def _start_qt(folder):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
    application.setStyle("Fusion")
    application.setFont(QtGui.QFont("Liberation Sans", 10))
    application.setOrganizationName("standin")
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.Format.IniFormat)
    QtCore.QSettings.setPath(QtCore.QSettings.Format.IniFormat, QtCore.QSettings.Scope.UserScope, str(folder))
    return application


def _main_window(views):
    window, panel_area = qSlicerMainWindow(), QtWidgets.QScrollArea()
    window.setObjectName("qSlicerMainWindow")
    panel_area.setWidgetResizable(True)
    panel_area.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
    panel_area.setFixedSize(PANEL_PIXELS, 2 * VIEW_PIXELS + 2)
    layout = QtWidgets.QGridLayout(window)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(2)
    layout.addWidget(panel_area, 0, 0, 2, 1)
    for index, view in enumerate(views):
        layout.addWidget(view, index // 2, 1 + index % 2)
    window.show()
    window.activateWindow()
    return window, panel_area


def _put_launcher_on_path(folder):
    """Like the real PythonSlicer, it runs Python as a child, which killing the launcher does not stop."""
    launcher = folder / "bin" / "PythonSlicer"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    launcher.chmod(0o700)
    os.environ["PATH"] += os.pathsep + str(launcher.parent)


def _load_module(path):
    sys.path.append(str(path.parent))
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    module.info = qSlicerScriptedLoadableModule()
    getattr(module, path.stem)(wrap(module.info))
    return module
