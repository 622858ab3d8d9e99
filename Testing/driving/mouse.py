"""A person's mouse in one slice view. It sends Qt's own events, so everything between Qt and the module is used."""

import numpy as np
import qt
import slicer

from driving import nodes

SAMPLE_CLICKS = (
    ((45.4, -204.7, -465.5), "Red", "Left"),
    ((67.9, -160.7, -456.5), "Red", "Left"),
)
"""The tutorial's repair of LUNG1-001: the missed parts beside and behind the hilum."""

_PRESS, _MOVE, _RELEASE = qt.QEvent.MouseButtonPress, qt.QEvent.MouseMove, qt.QEvent.MouseButtonRelease


class ViewMouse:
    """Points are in LPS mm of the CT under review. `button` is "Left", "Middle" or "Right"; `key` is as "Shift"."""

    SECOND_PRESS = qt.QEvent.MouseButtonDblClick

    def __init__(self, user, view="Red"):
        self.user = user
        slice_view = slicer.app.layoutManager().sliceWidget(view).sliceView()
        self.node, self.widget, self.interactor = (
            slice_view.mrmlSliceNode(),
            slice_view.VTKWidget(),
            slice_view.interactor(),
        )

    def world(self, point):
        world = [0.0] * 3
        self.user.opened.ct_node.TransformPointToWorld(nodes.ras(point), world)
        return world

    def pixel(self, point):
        """Column, and row from the top."""
        x, y, _, _ = np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*self.world(point), 1])
        return round(x), self.widget.height - 1 - round(y)

    def look_at(self, point):
        self.node.JumpSliceByCentering(*self.world(point))

    def click(self, point, button="Left", key="No", is_second=False):
        """The second of two fast clicks reaches a widget as a double click."""
        self.look_at(point)
        self.drag_pixels([self.pixel(point)], button, key, qt.QEvent.MouseButtonDblClick if is_second else _PRESS)

    def double_click(self, point, button="Left", key="No", between=None, clicks=2):
        """As Qt delivers it. `between` is called after the first click, and may wait for its answer."""
        self.look_at(point)
        pixel = self.pixel(point)
        with self.user.hurried():
            self.drag_pixels([pixel], button, key)
            if between:
                between()
            for press in (qt.QEvent.MouseButtonDblClick, _PRESS)[: clicks - 1]:
                self.drag_pixels([pixel], button, key, press)

    def drag(self, points, button="Left", key="No"):
        self.look_at(np.mean(points, axis=0))
        self.drag_pixels([self.pixel(point) for point in points], button, key)

    def drag_pixels(self, pixels, button="Left", key="No", press=_PRESS):
        self.hold(pixels, button, key, press)
        self.release(pixels[-1], button, key)

    def hold(self, pixels, button="Left", key="No", press=_PRESS):
        self._send(_MOVE, pixels[0], "No", "No", "No")
        self._send(press, pixels[0], button, button, key)
        for pixel in pixels[1:]:
            self._send(_MOVE, pixel, "No", button, key)

    def release(self, pixel, button="Left", key="No"):
        self._send(_RELEASE, pixel, button, "No", key)
        if self.user.waits:
            self.user.wait()

    def move_to(self, pixel, key="No"):
        self._send(_MOVE, pixel, "No", "No", key)

    def turn_wheel(self, notches, key="No"):
        """Away from the user if `notches` is positive."""
        for _ in range(abs(notches)):
            self.user.application.turn_wheel(self.widget, 120 if notches > 0 else -120, key, (200, 200))

    def scroll(self, with_control=False):
        self.user.application.scroll_down(self.widget, with_control)

    def _send(self, kind, pixel, button, held, key):
        buttons = getattr(qt.Qt, f"{button}Button"), getattr(qt.Qt, f"{held}Button")
        at = qt.QPointF(*map(float, pixel))
        event = qt.QMouseEvent(kind, at, at, *buttons, getattr(qt.Qt, f"{key}Modifier"))
        qt.QApplication.sendEvent(self.widget, event)
