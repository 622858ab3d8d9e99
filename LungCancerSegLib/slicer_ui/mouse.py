"""Taking clicks and drags in the slice views away from Slicer, and leaving it the ones that scroll, zoom and pan."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import slicer

from LungCancerSegLib.slicer_ui.slice_view import SliceView, ViewPlane, show_cross_cursor

_BEFORE_SLICER = 2.0
_CLICK_PIXELS = 4
"""A hand moves this far during a click."""


@dataclass(eq=False)
class Gesture:
    """The mouse's way from a press until now. Its pixels are those of `plane`, however the view has moved since."""

    view: SliceView
    plane: ViewPlane
    pixels: list[tuple[int, int]]
    button: str
    include: bool
    is_drag: bool = False


class Mouse:
    """The left button includes, and with Ctrl or Alt it excludes, as a right click does.

    `on_gesture` gets each gesture that is complete. `redraw` gets a view that is new, or whose `gesture` has changed.
    """

    def __init__(self, on_gesture: Callable[[Gesture], object], redraw: Callable[[SliceView], object]) -> None:
        self.gesture: Gesture | None = None
        self._on_gesture, self._redraw = on_gesture, redraw
        self._observers: dict[SliceView, dict[str, int]] = {}
        self._is_handing_back = False

    def take(self) -> None:
        if not self._observers and slicer.app.layoutManager():
            slicer.app.layoutManager().connect("layoutChanged(int)", self._observe_new_views)
            self._observe_new_views()

    def give_back(self) -> None:
        if self._observers and slicer.app.layoutManager():
            slicer.app.layoutManager().disconnect("layoutChanged(int)", self._observe_new_views)
            show_cross_cursor(False)
        for view, tags in self._observers.items():
            for tag in tags.values():
                view.interactor.RemoveObserver(tag)
        self._observers, self.gesture = {}, None

    def _observe_new_views(self) -> None:
        handlers: dict[str, Callable[[SliceView], bool]] = {"MouseMoveEvent": self._moved}
        for way in ("Forward", "Backward"):
            handlers[f"MouseWheel{way}Event"] = lambda _view: self.gesture is not None
        for button in ("Left", "Right"):
            # The second of two fast clicks comes as a double click.
            for event in (f"{button}ButtonPressEvent", f"{button}ButtonDoubleClickEvent"):
                handlers[event] = partial(self._pressed, button)
            handlers[f"{button}ButtonReleaseEvent"] = partial(self._released, button)
        for view in set(SliceView.all()) - self._observers.keys():
            self._observers[view] = {
                event: view.interactor.AddObserver(event, partial(self._handle, view, handler), _BEFORE_SLICER)
                for event, handler in handlers.items()
            }
            self._redraw(view)
        show_cross_cursor(True)

    def _handle(self, view: SliceView, handler: Callable[[SliceView], bool], _source: object, event: str) -> None:
        """A handler returns whether it has used the event up."""
        command = view.interactor.GetCommand(self._observers[view][event])
        if not self._is_handing_back and handler(view):
            command.AbortFlagOn()

    def _pressed(self, button: str, view: SliceView) -> bool:
        """A press during a gesture gives that up."""
        interactor, given_up, self.gesture = view.interactor, self.gesture, None
        if given_up:
            self._redraw(given_up.view)
        if not interactor.GetShiftKey():
            include = button == "Left" and not (interactor.GetControlKey() or interactor.GetAltKey())
            self.gesture = Gesture(view, view.plane, [interactor.GetEventPosition()], button, include)
        return self.gesture is not None

    def _moved(self, view: SliceView) -> bool:
        gesture, pixel = self.gesture, view.interactor.GetEventPosition()
        if gesture is None or gesture.view != view:
            return False
        if pixel != gesture.pixels[-1]:
            gesture.pixels.append(pixel)
            gesture.is_drag |= math.dist(pixel, gesture.pixels[0]) > _CLICK_PIXELS
        if gesture.is_drag and gesture.button == "Right":
            self._hand_back_zoom(view)
        elif gesture.is_drag:
            self._redraw(view)
        return True

    def _released(self, button: str, view: SliceView) -> bool:
        gesture = self.gesture
        if gesture and gesture.button == button:
            self.gesture = None
            self._on_gesture(gesture)
            self._redraw(gesture.view)
        return gesture is not None

    def _hand_back_zoom(self, view: SliceView) -> None:
        """The press was held back, since Slicer would answer a right click with its menu."""
        self.gesture, self._is_handing_back = None, True
        try:
            view.interactor.InvokeEvent("RightButtonPressEvent")
            view.interactor.InvokeEvent("MouseMoveEvent")
        finally:
            self._is_handing_back = False
