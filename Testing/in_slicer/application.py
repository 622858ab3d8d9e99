"""The real Slicer, with the same verbs as the stand-in's application."""

import functools
import os
from contextlib import contextmanager
from pathlib import Path

import ctk
import numpy as np
import pydicom
import qt
import slicer
import vtk
from DICOMLib import DICOMUtils
from driving import dialogs, faults
from vtk.util.numpy_support import vtk_to_numpy

SMALL_SCREEN = (1366, 768)
PANEL_PIXELS = 400

_MODULE = "LungCancerSeg"


class RealSlicer:
    """`widget` is the scripted module's widget while the module is open."""

    def __init__(self):
        self.window = slicer.util.mainWindow()
        self.widget = None
        self.cache_folder = Path(os.environ["LUNGCANCERSEG_SCRATCH"], "cache")
        slicer.app.cachePath = str(self.cache_folder)
        self.panel_area = slicer.util.findChild(self.window, "ModulePanel").findChild(qt.QScrollArea)
        self._dock = slicer.util.findChild(self.window, "PanelDockWidget")
        # Slicer's own Data Probe widens the dock for whatever was last under the mouse, in an earlier test too.
        probe = slicer.util.findChild(self.window, "DataProbeCollapsibleWidget")
        probe.setSizePolicy(qt.QSizePolicy.Ignored, probe.sizePolicy.verticalPolicy())
        self._axial = slicer.app.layoutManager().sliceWidget("Red")
        DICOMUtils.openTemporaryDatabase(str(self.cache_folder / "dicom-database"))
        dialogs.install(qt)
        faults.listen()
        slicer.app.pauseRender()  # without a graphics card, drawing would take most of the time

    @property
    def editor(self):
        return slicer.modules.segmenteditor.widgetRepresentation().self().editor

    @property
    def selected_module(self):
        return slicer.util.selectedModule()

    def open_module(self):
        """Slicer makes a module's widget only once, so each later opening is a reload."""
        if hasattr(slicer.modules, f"{_MODULE}Widget"):
            slicer.util.reloadScriptedModule(_MODULE)
        self.select_module(_MODULE)
        self.widget = slicer.util.getModuleWidget(_MODULE)
        self._fit_panel()

    def reload_module(self):
        slicer.util.reloadScriptedModule(_MODULE)
        self.widget = slicer.util.getModuleWidget(_MODULE)

    def select_module(self, name):
        slicer.util.selectModule(name)

    def close_module(self):
        self.select_module("Welcome")
        if self.widget:
            self.widget.cleanup()
            self.widget.panel.widget.delete()
        self.widget = None

    def reset(self, screen=SMALL_SCREEN):
        """As on a first start."""
        self.close_module()
        slicer.mrmlScene.Clear(0)
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        qt.QSettings().remove(_MODULE)
        dialogs.reset()
        self._dock.floating = False
        self.set_screen(screen)

    def set_screen(self, screen):
        self.window.resize(*screen)
        self._fit_panel()

    def undock_panel(self):
        self._dock.floating = True

    def save_scene(self, bundle):
        assert slicer.util.saveScene(str(bundle))

    def load_scene(self, bundle):
        slicer.util.loadScene(str(bundle))

    def import_dicom(self, folder):
        DICOMUtils.importDicom(str(folder))

    def load_from_dicom_module(self, folder):
        self.import_dicom(folder)
        series_uid = pydicom.dcmread(next(folder.iterdir()), stop_before_pixels=True).SeriesInstanceUID
        return slicer.util.getNode(DICOMUtils.loadSeriesByUID([series_uid])[0])

    def load_4d_from_dicom_module(self, folder, form):
        """Loads all the series together. `form` is what Slicer makes of them, and so what the stand-in imitates."""
        self.import_dicom(folder)
        uids = {pydicom.dcmread(file, stop_before_pixels=True).SeriesInstanceUID for file in folder.iterdir()}
        DICOMUtils.loadSeriesByUID(sorted(uids))
        has_multi_volume = bool(slicer.util.getNodesByClass("vtkMRMLMultiVolumeNode"))
        has_sequence = bool(slicer.util.getNodesByClass("vtkMRMLSequenceNode"))
        assert (has_multi_volume, has_sequence) == (form != "stack", form == "sequence")

    def screenshot(self, file, widget=None):
        with _rendering():
            slicer.util.forceRenderAllViews()
            assert ctk.ctkWidgetsUtils.grabWidget(widget or self.window).save(str(file))

    def set_dark(self, dark):
        slicer.app.setStyle("Dark Slicer" if dark else "Light Slicer")
        slicer.app.setPalette(slicer.app.style().standardPalette())

    def draw_axial_view(self, name="Red"):
        """Returns the pixels as [row from the top, column, RGB]."""
        view = slicer.app.layoutManager().sliceWidget(name).sliceView()
        with _rendering():
            view.forceRender()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(view.renderWindow())
        grabber.Update()
        width, height, _ = grabber.GetOutput().GetDimensions()
        return np.array(vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1])

    def click_in_axial_view(self, world_ras):
        self.drag_in_axial_view(world_ras, world_ras)

    def drag_in_axial_view(self, start_ras, end_ras):
        view = self._axial.sliceView()
        start, end = (tuple(round(value) for value in view.convertRASToXYZ(at)[:2]) for at in (start_ras, end_ras))
        slicer.util.clickAndDrag(self._axial, button="None", start=start, end=start, steps=1)
        slicer.util.clickAndDrag(self._axial, start=start, end=end, steps=1 if start == end else 20)

    def press_in_axial_view(self, key, with_control=False):
        self.focus(self._axial.sliceView())
        self.press(self._axial.sliceView(), key, with_control)

    def focus(self, widget):
        slicer.app.setActiveWindow(widget.window())
        widget.setFocus()

    def click(self, widget, x, y, with_control):
        if widget.focusPolicy & qt.Qt.ClickFocus:
            self.focus(widget)
        left, modifier = qt.Qt.LeftButton, qt.Qt.ControlModifier if with_control else qt.Qt.NoModifier
        for kind, held in ((qt.QEvent.MouseButtonPress, left), (qt.QEvent.MouseButtonRelease, qt.Qt.NoButton)):
            slicer.app.sendEvent(widget, qt.QMouseEvent(kind, qt.QPointF(x, y), left, held, modifier))

    def press(self, widget, key, with_control=False):
        text = key.lower() if len(key) == 1 and not with_control else ""
        self._send_key(widget, getattr(qt.Qt, f"Key_{key}"), text, with_control)

    def type(self, widget, text):
        for letter in text:
            self._send_key(widget, ord(letter.upper()), letter)

    def scroll_down(self, widget, with_control=False):
        self.turn_wheel(widget, -120, "Control" if with_control else "No")

    def turn_wheel(self, widget, delta, key, pixel=(8, 8)):
        keys = getattr(qt.Qt, f"{key}Modifier")
        slicer.app.sendEvent(widget, qt.QWheelEvent(qt.QPointF(*pixel), delta, qt.Qt.NoButton, keys))

    def stroke(self, labelmap, erase):
        """As the Paint and Erase effects end a stroke."""
        self.editor.setActiveEffectByName("Erase" if erase else "Paint")
        effect, modes = self.editor.activeEffect(), slicer.qSlicerSegmentEditorAbstractEffect
        effect.saveStateForUndo()
        effect.modifySelectedSegmentByLabelmap(
            labelmap, modes.ModificationModeRemove if erase else modes.ModificationModeAdd
        )

    def press_editor_button(self, name):
        button = self.editor.findChild(qt.QWidget, f"{name.capitalize()}Button")
        enabled = button.enabled
        button.click()
        return enabled

    def _send_key(self, widget, code, text, with_control=False):
        keys = qt.Qt.ControlModifier if with_control else qt.Qt.NoModifier
        for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
            slicer.app.sendEvent(widget, qt.QKeyEvent(kind, code, keys, text))

    def _fit_panel(self):
        slicer.app.processEvents()
        self.window.resizeDocks([self._dock], [PANEL_PIXELS], qt.Qt.Horizontal)
        slicer.app.processEvents()


@contextmanager
def _rendering():
    slicer.app.resumeRender()
    try:
        slicer.app.processEvents()
        yield
    finally:
        slicer.app.pauseRender()


@functools.cache
def start():
    """The one application of this process."""
    return RealSlicer()
