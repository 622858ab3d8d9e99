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
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pydicom
import slicer
from driving import dialogs, faults, nodes
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtTest import QTest

from standin import pythonqt, widgets
from standin.dicom_database import DicomDatabase
from standin.editor import editor_module, qMRMLSegmentEditorWidget
from standin.pythonqt import unwrap, wrap
from standin.scene import start_scene
from standin.scripting import Pip, add_scripting_modules
from standin.views import qMRMLSliceView, qMRMLThreeDView

MODULE_FILE = Path(
    os.environ.get("LUNGCANCERSEG_MODULE") or Path(__file__).resolve().parents[2] / "LungCancerSeg" / "LungCancerSeg.py"
)
PANEL_PIXELS = 400
# What Slicer leaves a module on a screen of 1366 x 768, with the Data Probe folded.
_PANEL_HEIGHT_PIXELS = 570
_SLICERS_OWN_PIXELS = 115

_PLAIN, _CONTROL = QtCore.Qt.KeyboardModifier.NoModifier, QtCore.Qt.KeyboardModifier.ControlModifier
_VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
_FOUR_UP, _RED_ALONE = 3, 6
_LAYOUTS = {0: [*_VIEWS, "1"], 2: [*_VIEWS, "1"], _FOUR_UP: [*_VIEWS, "1"], _RED_ALONE: ["Red"]}
_VIEW = '<view singletontag="{}"/>'


class qSlicerScriptedLoadableModule(QtCore.QObject):
    title = widgets.stored_property(str, "title", "")
    helpText = widgets.stored_property(str, "helpText", "")
    acknowledgementText = widgets.stored_property(str, "acknowledgementText", "")
    categories = widgets.stored_property("QStringList", "categories", [])
    dependencies = widgets.stored_property("QStringList", "dependencies", [])
    contributors = widgets.stored_property("QStringList", "contributors", [])


class qSlicerLayoutManager(QtCore.QObject):
    layoutChanged = QtCore.Signal(int)

    def __init__(self):
        super().__init__()
        self._node = slicer.vtkMRMLLayoutNode()
        self._node.SetSingletonTag("vtkMRMLLayoutNode")
        slicer.mrmlScene.AddNode(self._node)
        for layout, names in _LAYOUTS.items():
            self._node.AddLayoutDescription(layout, f"<layout>{''.join(map(_VIEW.format, names))}</layout>")
        self._shown = _FOUR_UP
        self._node.SetViewArrangement(_FOUR_UP)
        self._node.AddObserver("ModifiedEvent", self._arrange, 10.0)
        slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.EndBatchProcessEvent, self._arrange, 10.0)

    def setLayout(self, layout):
        self._node.SetViewArrangement(layout)

    def _arrange(self, *_event):
        """Makes the views that are new, and hides those that the layout lacks. All keep their size."""
        layout = self._node.GetViewArrangement()
        if slicer.mrmlScene.IsBatchProcessing() or layout == self._shown:
            return
        if layout == self._node.SlicerLayoutNone:  # the scene was closed
            self.setLayout(self._shown)
            return
        self._shown, application = layout, start()
        tags = [
            view.get("singletontag") for view in ET.fromstring(self._node.GetLayoutDescription(layout)).iter("view")
        ]
        for name in set(tags) - {"1", *application.slices}:
            application.slices[name] = qMRMLSliceView(application.logic, name, "Axial")
            application.window.layout().addWidget(application.slices[name], 0, 3)
        for name, view in {"1": application.three_d, **application.slices}.items():
            view.setVisible(name in tags)
        self.layoutChanged.emit(layout)

    def sliceViewNames(self):
        return list(start().slices)

    def sliceWidget(self, name):
        return start().slices[name]

    def threeDWidget(self, _index):
        return start().three_d

    def mrmlSliceLogics(self):
        return start().logic.GetSliceLogics()

    def resetThreeDViews(self):
        start().three_d.reset_camera()


class qSlicerModuleSelectorToolBar(QtCore.QObject):
    moduleSelected = QtCore.Signal(str)
    selectedModule = QtCore.Property(str, lambda _self: start().selected_module or "")

    def selectModule(self, name):
        start().select_module(name)


class qSlicerMainWindow(QtWidgets.QWidget):
    def moduleSelector(self):
        return start().module_selector

    def findChild(self, _class_name, _name):
        """There is no Data Probe, help or logo."""


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    isEntered = QtCore.Property(bool, lambda _self: start().selected_module == "LungCancerSeg")


class qSlicerApplication(QtCore.QObject):
    startupCompleted = QtCore.Signal()
    cachePath = QtCore.Property(str, lambda _self: str(start().cache_folder))
    doubleClickInterval = QtCore.Property(int, lambda _self: QtWidgets.QApplication.doubleClickInterval())

    def testingEnabled(self):
        return start().pip.testing

    def allWidgets(self):
        return [unwrap(start().editor)]

    def applicationLogic(self):
        return start().logic

    def layoutManager(self):
        return start().layout_manager if start().has_window else None

    def topLevelWidgets(self):
        return [start().window] if start().has_window else []

    def processEvents(self):
        QtWidgets.QApplication.processEvents()


class StandInSlicer:
    """`widget` is the scripted module's widget while the module is open."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="standin-"))
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        self.cache_folder = self.folder / "cache"
        self.qt = _start_qt(self.folder)
        faults.listen()
        self.logic = start_scene(self.folder / "bundles")
        self.pip, self.has_window = Pip(), True
        self.widget = self.host = self.selected_module = None
        self.module_selector = qSlicerModuleSelectorToolBar()
        self.editor = wrap(qMRMLSegmentEditorWidget(self.logic))
        self.slices = {name: qMRMLSliceView(self.logic, name, orientation) for name, orientation in _VIEWS.items()}
        self.three_d, self.layout_manager = qMRMLThreeDView(self.logic), qSlicerLayoutManager()
        self.window, self._area = _main_window([self.slices["Red"], self.three_d, *list(self.slices.values())[1:]])
        self.panel_area = wrap(self._area)
        self._publish()
        _put_launcher_on_path(self.folder)
        self.module = _load_module(MODULE_FILE)
        unwrap(slicer.app).startupCompleted.emit()

    def open_module(self):
        self._set_up_widget()
        self.select_module("LungCancerSeg")

    def reload_module(self):
        """Slicer calls `setup` on the new widget, and not `enter`."""
        self._drop_widget()
        self._set_up_widget()

    def select_module(self, name):
        before, self.selected_module = self.selected_module, name
        if before == "LungCancerSeg":
            self.widget.exit()
        self.editor.setVisible(name == "SegmentEditor")
        if self.host:
            self.host.setVisible(name == "LungCancerSeg")
        if name == "LungCancerSeg":
            self.widget.enter()
        elif name == "SegmentEditor":
            unwrap(self.editor)._enter()
        self.module_selector.moduleSelected.emit(name)

    def close_module(self):
        if self.widget:
            self._drop_widget()
        self.widget = self.host = self.selected_module = None

    def reset(self):
        """As on a first start."""
        self.close_module()
        unwrap(self.editor)._reset()
        slicer.mrmlScene.Clear(0)
        self.layout_manager.setLayout(_FOUR_UP)
        QtCore.QSettings().clear()
        dialogs.reset()
        self.pip, self.has_window = Pip(), True
        self._area.setFixedHeight(_PANEL_HEIGHT_PIXELS)
        if self._area.isWindow():
            self.window.layout().addWidget(self._area, 0, 0, 2, 1)
            self._area.setWindowFlags(QtCore.Qt.WindowType.Widget)
            self._area.show()

    def set_screen(self, screen):
        """Gives the panel the height that Slicer leaves a module on that screen, in device-independent pixels."""
        self._area.setFixedHeight(screen[1] - _SLICERS_OWN_PIXELS)

    def set_dark(self, dark):
        self.qt.setPalette(QtGui.QPalette(QtGui.QColor("#373737" if dark else "#efefef")))

    def undock_panel(self):
        self.window.layout().removeWidget(self._area)
        self._area.setParent(None)
        self._area.show()

    def save_scene(self, bundle):
        assert slicer.mrmlScene.WriteToMRB(str(bundle))

    def load_scene(self, bundle):
        assert slicer.mrmlScene.ReadFromMRB(str(bundle), True)

    def import_dicom(self, folder):
        slicer.dicomDatabase.add(folder)

    def load_from_dicom_module(self, folder):
        """Copies what that module leaves: instance UIDs, a database, a patient, and any acquisition transform."""
        images = {file: pydicom.dcmread(file, stop_before_pixels=True) for file in folder.iterdir()}
        node, first = nodes.add_dicom_files(folder), next(iter(images.values()))
        origins = np.array(sorted((image.ImagePositionPatient for image in images.values()), key=lambda at: at[2]))
        if np.ptp(np.diff(origins[:, 2])) > 0.1:
            even, node = node, nodes.add_uneven_volume(slicer.util.arrayFromVolume(node), origins)
            slicer.mrmlScene.RemoveNode(even)
        node.SetAndObserveStorageNodeID(None)
        node.SetAttribute("DICOM.instanceUIDs", " ".join(image.SOPInstanceUID for image in images.values()))
        self.import_dicom(folder)
        nodes.file_under_patient(node, first.PatientID, name=str(first.PatientName))
        return node

    def load_4d_from_dicom_module(self, folder, form):
        """As a "MultiVolume", a "stack" of all slices, or a "sequence" of each position's images in order of time.

        A sequence comes with a MultiVolume of the same frames, and with a volume for each series but the first.
        """
        self.import_dicom(folder)
        images = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda image: image.get("AcquisitionTime", ""))
        images.sort(key=lambda image: image.ImagePositionPatient[2])
        count = len(images) // len({image.ImagePositionPatient[2] for image in images})
        frames = [images[number::count] for number in range(count)]
        loaded = [nodes.add_slices(images) if form == "stack" else nodes.add_multi_volume(frames)]
        if form == "sequence":
            browser, proxy = nodes.add_sequence([nodes.add_slices(frame) for frame in frames], as_from_dicom=True)
            files = ",".join(str(image.filename) for frame in frames for image in frame)
            browser.GetMasterSequenceNode().SetAttribute("MultiVolume.FrameFileList", files)
            uids = sorted({image.SeriesInstanceUID for image in images})[1:]
            loaded += [proxy, *(nodes.add_slices([i for i in images if i.SeriesInstanceUID == uid]) for uid in uids)]
        nodes.file_under_patient(loaded[0], images[0].PatientID, *loaded[1:], name=str(images[0].PatientName))

    def draw_axial_view(self, name="Red"):
        """Returns the pixels as [row from the top, column, RGB]."""
        return self.slices[name].draw()

    def click_in_axial_view(self, world_ras):
        self.click(self.slices["Red"], *self.slices["Red"].pixel_at(world_ras), False)

    def press_in_axial_view(self, key, with_control=False):
        self.focus(self.slices["Red"])
        self.press(self.window.windowHandle(), key, with_control)

    def focus(self, widget):
        unwrap(widget).activateWindow()
        self.qt.processEvents()
        widget.setFocus()

    def click(self, widget, x, y, with_control):
        modifier = _CONTROL if with_control else _PLAIN
        QTest.mouseClick(unwrap(widget), QtCore.Qt.MouseButton.LeftButton, modifier, QtCore.QPoint(x, y))

    def press(self, widget, key, with_control=False):
        QTest.keyClick(unwrap(widget), getattr(QtCore.Qt.Key, f"Key_{key}"), _CONTROL if with_control else _PLAIN)

    def type(self, widget, text):
        QTest.keyClicks(unwrap(widget), text)

    def scroll_down(self, widget, with_control=False):
        self.turn_wheel(widget, -120, "Control" if with_control else "No")

    def turn_wheel(self, widget, delta, key, pixel=(8, 8)):
        at, notch, phase = QtCore.QPointF(*pixel), QtCore.QPoint(0, delta), QtCore.Qt.ScrollPhase.NoScrollPhase
        keys = getattr(QtCore.Qt.KeyboardModifier, f"{key}Modifier")
        event = QtGui.QWheelEvent(at, at, QtCore.QPoint(), notch, QtCore.Qt.MouseButton.NoButton, keys, phase, False)
        self.qt.sendEvent(unwrap(widget), event)

    def stroke(self, labelmap, erase):
        unwrap(self.editor)._stroke(labelmap, erase)

    def press_editor_button(self, name):
        return unwrap(self.editor)._press(name)

    def _set_up_widget(self):
        self.host = qSlicerScriptedLoadableModuleWidget()
        # As in Slicer, the module gets no less than the width that it would like.
        self.host.setSizePolicy(QtWidgets.QSizePolicy.Policy.Minimum, QtWidgets.QSizePolicy.Policy.Preferred)
        QtWidgets.QVBoxLayout(self.host).setContentsMargins(6, 6, 6, 6)
        self.widget = slicer.modules.LungCancerSegWidget = self.module.LungCancerSegWidget(wrap(self.host))
        self.widget.setup()
        contents = QtWidgets.QWidget()
        layout = QtWidgets.QVBoxLayout(contents)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.host, 1)
        self._area.setWidget(contents)

    def _drop_widget(self):
        self.widget.cleanup()
        del slicer.modules.LungCancerSegWidget
        self._area.takeWidget().deleteLater()
        self.qt.sendPostedEvents(None, QtCore.QEvent.Type.DeferredDelete)

    def _publish(self):
        sys.modules["qt"] = pythonqt.qt_module()
        dialogs.install(sys.modules["qt"])
        sys.modules["ctk"] = types.ModuleType("ctk")
        sys.modules["ctk"].ctkComboBox = pythonqt.proxy_class(widgets.ctkComboBox)
        slicer.dicomDatabase = DicomDatabase()
        slicer.app = wrap(qSlicerApplication())
        slicer.modules.segmenteditor = editor_module(self.editor)
        slicer.qMRMLSegmentEditorWidget = type(self.editor)
        add_scripting_modules(lambda: self.pip)


@functools.cache
def start():
    """The one application of this process."""
    return StandInSlicer()


def _start_qt(folder):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
    application.setStyle("Fusion")
    application.setFont(QtGui.QFont("DejaVu Sans", 9))
    application.setOrganizationName("standin")
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.Format.IniFormat)
    QtCore.QSettings.setPath(QtCore.QSettings.Format.IniFormat, QtCore.QSettings.Scope.UserScope, str(folder))
    return application


def _main_window(views):
    window, panel_area = qSlicerMainWindow(), QtWidgets.QScrollArea()
    window.setObjectName("qSlicerMainWindow")
    panel_area.setWidgetResizable(True)
    panel_area.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
    panel_area.setFixedSize(PANEL_PIXELS, _PANEL_HEIGHT_PIXELS)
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
