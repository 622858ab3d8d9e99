"""One slice view, for those who draw in it or listen to its mouse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import qt
import slicer
from numpy.typing import ArrayLike

from LungCancerSegLib.slicer_ui.mrml.scene import Node


@dataclass(frozen=True, eq=False)
class ViewPlane:
    """Where a view lay at one moment. Pixels are (x, y) from its lower left corner."""

    pixels_to_ras: np.ndarray

    @property
    def normal_ras(self) -> np.ndarray:
        normal = np.cross(self.pixels_to_ras[:3, 0], self.pixels_to_ras[:3, 1])
        return np.asarray(normal / np.linalg.norm(normal))

    @property
    def pixel_mm(self) -> float:
        return float(np.linalg.norm(self.pixels_to_ras[:3, 0]))

    def to_ras(self, pixels: ArrayLike) -> np.ndarray:
        return np.asarray(np.asarray(pixels, float) @ self.pixels_to_ras[:3, :2].T + self.pixels_to_ras[:3, 3])

    def to_pixels(self, points_ras: np.ndarray) -> np.ndarray:
        return np.asarray((points_ras - self.pixels_to_ras[:3, 3]) @ np.linalg.pinv(self.pixels_to_ras[:3, :2]).T)

    def heights_mm(self, points_ras: np.ndarray) -> np.ndarray:
        return np.asarray((points_ras - self.pixels_to_ras[:3, 3]) @ self.normal_ras)


@dataclass(frozen=True)
class SliceView:
    """One slice view. It holds no widget, since closing the scene can destroy one."""

    name: str
    node: Node
    interactor: Any

    @classmethod
    def all(cls) -> list["SliceView"]:
        return [cls(name, widget.mrmlSliceNode(), widget.interactor()) for name, widget in _widgets().items()]

    @property
    def plane(self) -> ViewPlane:
        return ViewPlane(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()))

    @property
    def renderer(self) -> Any:
        return self.interactor.GetRenderWindow().GetRenderers().GetFirstRenderer()

    @property
    def background(self) -> Any:
        """The layer that draws the background volume."""
        return slicer.app.applicationLogic().GetSliceLogic(self.node).GetBackgroundLayer()

    @property
    def cursor_pixel(self) -> tuple[float, float] | None:
        """Where the mouse is, or None unless it is in this view."""
        pixel = [0.0] * 3
        return (pixel[0], pixel[1]) if crosshair().GetCursorPositionXYZ(pixel) is self.node else None

    @property
    def is_visible(self) -> bool:
        return bool(_widgets()[self.name].visible)

    def go_to(self, point_ras: ArrayLike) -> None:
        """Scrolls to the slice through that point, as the wheel does: linked views follow."""
        logic = slicer.app.applicationLogic().GetSliceLogic(self.node)
        logic.StartSliceOffsetInteraction()
        self.node.JumpSliceByOffsetting(*np.asarray(point_ras).tolist())
        logic.EndSliceOffsetInteraction()

    def render_soon(self) -> None:
        if widget := _widgets().get(self.name):
            widget.scheduleRender()


def crosshair() -> Node:
    """The node that also knows where the mouse is."""
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")


def render_now() -> None:
    for widget in _widgets().values():
        widget.forceRender()


def show_cross_cursor(shown: bool) -> None:
    for widget in _widgets().values():
        if shown:
            widget.setViewCursor(qt.QCursor(qt.Qt.CrossCursor))
        else:
            widget.unsetViewCursor()


def _widgets() -> dict[str, Any]:
    manager = slicer.app.layoutManager()
    return {name: manager.sliceWidget(name).sliceView() for name in manager.sliceViewNames()} if manager else {}
