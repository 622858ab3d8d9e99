"""A part of a slice view that takes the mouse for itself, before any tool and before Slicer."""

from collections.abc import Callable
from functools import partial

from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

Pixel = tuple[int, int]

_BEFORE_TOOLS = 3.0


class MouseArea:
    """Keeps every click on the pixels that it `holds`. A drag that began elsewhere passes over it.

    `on_point` gets the pixel of a left press there, and of each move until the release. `on_hover` is called when
    `is_hovered` or `was_pressed` has changed. The latter holds from a press until the mouse leaves the area.
    """

    def __init__(
        self,
        view: SliceView,
        holds: Callable[[Pixel], bool],
        on_point: Callable[[Pixel], object],
        on_hover: Callable[[], object],
    ) -> None:
        self.view = view
        self.is_hovered = self.was_pressed = False
        self._holds, self._on_point, self._on_hover = holds, on_point, on_hover
        self._held_button = ""
        self._is_passing = False
        handlers: dict[str, Callable[[Pixel], bool]] = {"MouseMoveEvent": self._moved, "LeaveEvent": self._left}
        for button in ("Left", "Right"):
            for press in ("Press", "DoubleClick"):
                handlers[f"{button}Button{press}Event"] = partial(self._pressed, button)
            handlers[f"{button}ButtonReleaseEvent"] = self._released
        self._observers = {
            event: view.interactor.AddObserver(event, partial(self._handle, handler), _BEFORE_TOOLS)
            for event, handler in handlers.items()
        }

    def remove(self) -> None:
        for tag in self._observers.values():
            self.view.interactor.RemoveObserver(tag)

    def _handle(self, handler: Callable[[Pixel], bool], _source: object, event: str) -> None:
        command = self.view.interactor.GetCommand(self._observers[event])
        if handler(self.view.interactor.GetEventPosition()):
            command.AbortFlagOn()

    def _pressed(self, button: str, pixel: Pixel) -> bool:
        is_own = self._holds(pixel)
        self._held_button, self._is_passing = button if is_own else "", not is_own
        return self._moved(pixel)

    def _moved(self, pixel: Pixel) -> bool:
        self._hover(bool(self._held_button) or (self._holds(pixel) and not self._is_passing))
        if self._held_button == "Left":
            self._on_point(pixel)
        return bool(self._held_button)

    def _released(self, pixel: Pixel) -> bool:
        was_own, self._held_button, self._is_passing = bool(self._held_button), "", False
        self._moved(pixel)
        return was_own

    def _left(self, _pixel: Pixel) -> bool:
        self._is_passing = False  # Slicer's menu, or a view that was maximised, may have had the release
        self._hover(bool(self._held_button))
        return False

    def _hover(self, is_hovered: bool) -> None:
        was_pressed = is_hovered and (self.was_pressed or bool(self._held_button))
        if (is_hovered, was_pressed) != (self.is_hovered, self.was_pressed):
            self.is_hovered, self.was_pressed = is_hovered, was_pressed
            self._on_hover()
