"""Taking clicks and drags in the slice views away from Slicer, and leaving it those that move or maximise a view."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import slicer

from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView, ViewPlane, show_cross_cursor

_BEFORE_SLICER = 2.0
_CLICK_PIXELS = 4
"""How far a hand moves during a click."""
_DOUBLE_CLICK_PIXELS = 12
"""How far it moves during a double click, on a fine screen."""


@dataclass(eq=False)
class Gesture:
    """The mouse's way from a press until now. Its pixels are those of `plane`, however the view has moved since."""

    view: SliceView
    plane: ViewPlane
    pixels: list[tuple[int, int]]
    button: str
    include: bool
    is_drag: bool = False

    def is_at(self, view: SliceView) -> bool:
        """Whether all of it lay where the mouse now is in that view."""
        here_ras = view.plane.to_ras(view.interactor.GetEventPosition())
        apart_mm = np.linalg.norm(self.plane.to_ras(self.pixels) - here_ras, axis=1).max()
        return view == self.view and bool(apart_mm <= _DOUBLE_CLICK_PIXELS * self.plane.pixel_mm)


@dataclass(frozen=True)
class Pointer:
    """Where the mouse is, and whether a left click there would include."""

    view: SliceView
    pixel: tuple[int, int]
    include: bool


@dataclass(frozen=True)
class _DoubleClick:
    first: Gesture
    view_pixels: tuple[int, ...]
    time_s: float

    def goes_on_in(self, view: SliceView) -> bool:
        """Whether a press there is a third click. It lands anywhere if the second has maximised the view."""
        is_soon = time.monotonic() - self.time_s < slicer.app.doubleClickInterval / 1000
        return is_soon and (self.first.is_at(view) or self.first.view.node.GetDimensions() != self.view_pixels)


class Mouse:
    """Turns clicks and drags into gestures. The left button includes; Ctrl, Alt or a right click excludes.

    `on_gesture` gets each gesture that is complete, without waiting to see whether a second click follows.
    `take_back` is called if the newest one turns out to be half of a double click, with which Slicer maximises a view.
    A double click that excludes is one click. `on_lost` is called when the user chooses one of Slicer's mouse modes.
    `redraw` gets a view that is new, or whose `gesture` or `pointer` has changed.

    While `resize_brush` is set, the mouse is a brush: its `pointer` is followed, a right drag is a gesture and does not
    zoom, and Shift with the wheel calls `resize_brush` with whether the brush is to grow.
    """

    def __init__(
        self,
        on_gesture: Callable[[Gesture], object],
        take_back: Callable[[], object],
        on_lost: Callable[[], object],
        redraw: Callable[[SliceView], object],
    ) -> None:
        self.gesture: Gesture | None = None
        self.pointer: Pointer | None = None
        self.resize_brush: Callable[[bool], object] | None = None
        self.is_held = False
        self._on_gesture, self._take_back, self._on_lost, self._redraw = on_gesture, take_back, on_lost, redraw
        self._observers: dict[SliceView, dict[str, int]] = {}
        self._modes = slicer.util.VTKObservationMixin()
        self._newest: Gesture | None = None
        self._double_click: _DoubleClick | None = None
        self._is_handing_back = self._is_ignoring = False

    def take(self) -> None:
        if self.is_held:
            return
        self.is_held = True
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        interaction.SetCurrentInteractionMode(interaction.ViewTransform)
        self._modes.addObserver(interaction, interaction.InteractionModeChangedEvent, self._on_other_mode)
        if not self._observers and slicer.app.layoutManager():
            slicer.app.layoutManager().connect("layoutChanged(int)", self._observe_new_views)
        self._observe_new_views()

    def let_go(self) -> None:
        """Gives Slicer the mouse again, but lets a second click still take back the newest gesture."""
        if self.is_held:
            self.is_held = False
            self._modes.removeObservers()
            self.gesture = self.pointer = self.resize_brush = None
            show_cross_cursor(False)

    def give_back(self) -> None:
        self.let_go()
        if self._observers and slicer.app.layoutManager():
            slicer.app.layoutManager().disconnect("layoutChanged(int)", self._observe_new_views)
        for view, tags in self._observers.items():
            for tag in tags.values():
                view.interactor.RemoveObserver(tag)
        self._observers, self._newest, self._double_click, self._is_ignoring = {}, None, None, False

    def _on_other_mode(self, *_event: object) -> None:
        self._on_lost()

    def _observe_new_views(self) -> None:
        handlers: dict[str, Callable[[SliceView], bool]] = {"MouseMoveEvent": self._moved, "LeaveEvent": self._left}
        for way in ("Forward", "Backward", "Left", "Right"):  # macOS turns the wheel sideways while Shift is held
            handlers[f"MouseWheel{way}Event"] = partial(self._wheel_turned, way in ("Forward", "Left"))
        for button in ("Left", "Right"):
            handlers[f"{button}ButtonPressEvent"] = partial(self._pressed, button)
            handlers[f"{button}ButtonDoubleClickEvent"] = partial(self._pressed_again, button)
            handlers[f"{button}ButtonReleaseEvent"] = partial(self._released, button)
        for view in set(SliceView.all()) - self._observers.keys():
            self._observers[view] = {
                event: view.interactor.AddObserver(event, partial(self._handle, view, handler), _BEFORE_SLICER)
                for event, handler in handlers.items()
            }
            self._redraw(view)
        if self.is_held:
            show_cross_cursor(True)

    def _handle(self, view: SliceView, handler: Callable[[SliceView], bool], _source: object, event: str) -> None:
        """Runs the handler, and keeps the event from Slicer if that returns True."""
        command = view.interactor.GetCommand(self._observers[view][event])
        if not self._is_handing_back and handler(view):
            command.AbortFlagOn()

    def _pressed(self, button: str, view: SliceView) -> bool:
        """Begins a gesture, and gives up any that is under way."""
        if not self.is_held:
            self.give_back()
            return False
        interactor, given_up, self.gesture, self._newest = view.interactor, self.gesture, None, None
        if given_up:
            self._redraw(given_up.view)
        self._is_ignoring = bool(self._double_click and self._double_click.goes_on_in(view))
        if not (self._is_ignoring or interactor.GetShiftKey()):
            include = button == "Left" and _includes(view)
            self.gesture = Gesture(view, view.plane, [interactor.GetEventPosition()], button, include)
            if self.resize_brush:
                self._point_at(view)
        return self._is_ignoring or self.gesture is not None

    def _pressed_again(self, button: str, view: SliceView) -> bool:
        first, self._newest = self._newest, None
        if not (first and first.button == button and first.is_at(view)):
            return self._pressed(button, view)
        if first.include:
            self._take_back()
        self._double_click = _DoubleClick(first, view.node.GetDimensions(), time.monotonic())
        self._is_ignoring = not first.include
        return self._is_ignoring

    def _moved(self, view: SliceView) -> bool:
        gesture, pixel = self.gesture, view.interactor.GetEventPosition()
        if gesture is None or gesture.view != view:
            if self.resize_brush:
                self._point_at(view)
            return False
        if pixel != gesture.pixels[-1]:
            gesture.pixels.append(pixel)
            gesture.is_drag |= math.dist(pixel, gesture.pixels[0]) > _CLICK_PIXELS
        if self.resize_brush:
            self._point_at(view)
        elif gesture.is_drag and gesture.button == "Right":
            self._hand_back_zoom(view)
        elif gesture.is_drag:
            self._redraw(view)
        return True

    def _left(self, view: SliceView) -> bool:
        if self.pointer and self.pointer.view == view:
            self.pointer = None
            self._redraw(view)
        return False

    def _point_at(self, view: SliceView) -> None:
        if self.pointer and self.pointer.view != view:
            self._left(self.pointer.view)
        include = self.gesture.include if self.gesture else _includes(view)
        self.pointer = Pointer(view, view.interactor.GetEventPosition(), include)
        self._redraw(view)

    def _wheel_turned(self, is_forward: bool, view: SliceView) -> bool:
        if self.gesture is None and self.resize_brush and view.interactor.GetShiftKey():
            self.resize_brush(is_forward)
            self._point_at(view)
            return True
        return self.gesture is not None

    def _released(self, button: str, view: SliceView) -> bool:
        gesture, was_ignoring, self._is_ignoring = self.gesture, self._is_ignoring, False
        if gesture and gesture.button == button:
            self.gesture, self._newest = None, gesture
            self.pointer = self.pointer and replace(self.pointer, include=_includes(view))
            self._on_gesture(gesture)
            self._redraw(gesture.view)
        return was_ignoring or gesture is not None

    def _hand_back_zoom(self, view: SliceView) -> None:
        """Replays a right drag's press to Slicer. It was held back, as a right click would open Slicer's menu."""
        self.gesture, self._is_handing_back = None, True
        try:
            view.interactor.InvokeEvent("RightButtonPressEvent")
            view.interactor.InvokeEvent("MouseMoveEvent")
        finally:
            self._is_handing_back = False


def _includes(view: SliceView) -> bool:
    return not (view.interactor.GetControlKey() or view.interactor.GetAltKey())
