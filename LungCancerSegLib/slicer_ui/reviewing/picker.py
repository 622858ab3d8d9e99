"""Asking the user for one click in a slice view."""

from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture, Mouse
from LungCancerSegLib.slicer_ui.state.signals import Signal


class Picker:
    """`picked` gives the click. `taken_back` follows if that was half of a double click.

    `abandoned` says that the user has right-clicked or chosen another mouse mode instead.
    """

    def __init__(self) -> None:
        self.picked: Signal[[Gesture]] = Signal()
        self.taken_back: Signal[[]] = Signal()
        self.abandoned: Signal[[]] = Signal()
        self._mouse = Mouse(self._on_gesture, self.taken_back.emit, self.abandoned.emit)

    @property
    def is_active(self) -> bool:
        return self._mouse.is_held

    @property
    def is_delivering(self) -> bool:
        """While the button is down."""
        return self._mouse.gesture is not None

    def start(self) -> None:
        self._mouse.take()

    def stop(self) -> None:
        self._mouse.give_back()

    def _on_gesture(self, gesture: Gesture) -> None:
        if gesture.include:
            self._mouse.let_go()
            self.picked.emit(gesture)
        else:
            self.abandoned.emit()
