"""Slicer's real slice and 3D views, drawn offscreen into labels. Mouse clicks reach its real interactor style."""

import slicer
import vtk
from PySide6 import QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

VIEW_PIXELS = 420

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
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.target)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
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


class SliceView(_View):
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
        self._style.SetInteractor(self.interactor)

    def draw(self):
        self._mapper.SetInputConnection(self.logic.GetImageDataConnection())
        return super().draw()

    def pixel_at(self, world_ras):
        """Column and row from the top."""
        ras_to_xy = vtk.vtkMatrix4x4()
        vtk.vtkMatrix4x4.Invert(self.node.GetXYToRAS(), ras_to_xy)
        x, y, _, _ = ras_to_xy.MultiplyPoint([*world_ras, 1])
        return round(x), VIEW_PIXELS - 1 - round(y)

    def mousePressEvent(self, event):
        self.interactor.SetEventPosition(round(event.position().x()), VIEW_PIXELS - 1 - round(event.position().y()))
        self.interactor.MouseMoveEvent()
        self.interactor.LeftButtonPressEvent()

    def mouseReleaseEvent(self, _event):
        self.interactor.LeftButtonReleaseEvent()


class ThreeDView(_View):
    def __init__(self, application):
        logic = slicer.vtkMRMLViewLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        node = logic.AddViewNode("1")
        application.GetViewLogics().AddItem(logic)
        super().__init__(
            application, node, slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), _3D_MANAGERS
        )

    def reset_camera(self):
        self.node.SetBoxVisible(False)
        self.node.SetAxisLabelsVisible(False)
        self.renderer.ResetCamera()
