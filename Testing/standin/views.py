"""Slicer's real slice and 3D views, drawn offscreen into labels. Mouse clicks reach its real interactor style."""

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

VIEW_PIXELS = 420

_KEYS, _BUTTONS = QtCore.Qt.KeyboardModifier, QtCore.Qt.MouseButton
_BUTTON_NAMES = {_BUTTONS.LeftButton: "Left", _BUTTONS.MiddleButton: "Middle", _BUTTONS.RightButton: "Right"}

_SLICE_MANAGERS = (
    "vtkMRMLCrosshairDisplayableManager",
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLMarkupsDisplayableManager",
)
_3D_MANAGERS = (
    "vtkMRMLCameraDisplayableManager",
    "vtkMRMLViewDisplayableManager",
    "vtkMRMLSegmentationsDisplayableManager3D",
)


class _View(QtWidgets.QLabel):
    """Renders only on `draw`, since software rendering is slow."""

    def __init__(self, application, node, factory, managers):
        super().__init__()
        self.setFixedSize(VIEW_PIXELS, VIEW_PIXELS)
        self.node = node
        self.renderer, self.target = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.target.SetOffScreenRendering(True)
        self.target.SetMultiSamples(0)
        self.target.SetSize(VIEW_PIXELS, VIEW_PIXELS)
        self.target.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self.target)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        factory.SetMRMLApplicationLogic(application)
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def draw(self):
        """Returns the pixels as [row from the top, column, RGB]."""
        self.target.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self.target)
        grabber.ReadFrontBufferOff()
        grabber.Update()
        scalars = grabber.GetOutput().GetPointData().GetScalars()
        pixels = vtk_to_numpy(scalars).reshape(VIEW_PIXELS, VIEW_PIXELS, 3)[::-1].copy()
        image = QtGui.QImage(pixels.data, VIEW_PIXELS, VIEW_PIXELS, QtGui.QImage.Format.Format_RGB888)
        self.setPixmap(QtGui.QPixmap.fromImage(image))
        return pixels


class qMRMLSliceView(_View):
    """It is its own qMRMLSliceWidget too."""

    def __init__(self, application, name, orientation):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        node = logic.AddSliceNode(name)
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        application.GetSliceLogics().AddItem(logic)
        logic.ResizeSliceNode(VIEW_PIXELS, VIEW_PIXELS)
        super().__init__(
            application, node, slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), _SLICE_MANAGERS
        )
        self.logic = logic
        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        background = vtk.vtkActor2D()
        background.SetMapper(self._mapper)
        background.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(background)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(logic)
        self._style.SetDisplayableManagers(self.managers)
        self._style.SetInteractor(self._interactor)
        self.setMouseTracking(True)

    def draw(self):
        self._mapper.SetInputConnection(self.logic.GetImageDataConnection())
        return super().draw()

    def pixel_at(self, world_ras):
        """Column and row from the top."""
        ras_to_xy = vtk.vtkMatrix4x4()
        vtk.vtkMatrix4x4.Invert(self.node.GetXYToRAS(), ras_to_xy)
        x, y, _, _ = ras_to_xy.MultiplyPoint([*world_ras, 1])
        return round(x), VIEW_PIXELS - 1 - round(y)

    def sliceView(self):
        return self

    def VTKWidget(self):
        return self

    def mrmlSliceNode(self):
        return self.node

    def interactor(self):
        return self._interactor

    def scheduleRender(self):
        pass

    def forceRender(self):
        pass

    def setViewCursor(self, cursor):
        self.setCursor(cursor)

    def unsetViewCursor(self):
        self.unsetCursor()

    def mousePressEvent(self, event):
        self._pass_on(event, "MouseMoveEvent")
        self._pass_on(event, f"{_BUTTON_NAMES[event.button()]}ButtonPressEvent")

    def mouseDoubleClickEvent(self, event):
        self._pass_on(event, f"{_BUTTON_NAMES[event.button()]}ButtonDoubleClickEvent")

    def mouseMoveEvent(self, event):
        self._pass_on(event, "MouseMoveEvent")

    def mouseReleaseEvent(self, event):
        self._pass_on(event, f"{_BUTTON_NAMES[event.button()]}ButtonReleaseEvent")

    def wheelEvent(self, event):
        self._pass_on(event, f"MouseWheel{'Forward' if event.angleDelta().y() > 0 else 'Backward'}Event")

    def _pass_on(self, event, name):
        self._interactor.SetEventPosition(round(event.position().x()), VIEW_PIXELS - 1 - round(event.position().y()))
        self._interactor.SetControlKey(bool(event.modifiers() & _KEYS.ControlModifier))
        self._interactor.SetShiftKey(bool(event.modifiers() & _KEYS.ShiftModifier))
        self._interactor.SetAltKey(bool(event.modifiers() & _KEYS.AltModifier))
        self._interactor.InvokeEvent(name)


class qMRMLThreeDView(_View):
    """It is its own qMRMLThreeDWidget too."""

    def __init__(self, application):
        logic = slicer.vtkMRMLViewLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        node = logic.AddViewNode("1")
        application.GetViewLogics().AddItem(logic)
        super().__init__(
            application, node, slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), _3D_MANAGERS
        )

    def threeDView(self):
        return self

    def mrmlViewNode(self):
        return self.node

    def interactor(self):
        return self._interactor

    def scheduleRender(self):
        pass

    def reset_camera(self):
        self.renderer.ResetCamera()
