"""One press does one thing. Its repeat would act on the next contour or patient, which nobody has seen yet."""

import functools
import time
from collections.abc import Callable
from typing import Any

import qt
import slicer

SECOND_LOOK_S = 0.25
"""Nobody judges a contour in less time than this."""


class _RepeatFilter(qt.QObject):
    """Drops all clicks of a double or triple click but the first, and the repeats of a key that is held.

    Qt sends the second click to whatever is under the mouse by then, so a button that has just moved there is safe too.
    """

    _is_dropping = False
    _dropped: tuple[Any, float] = (None, 0.0)

    def eventFilter(self, widget: Any, event: Any) -> bool:
        kind = event.type()
        if kind == qt.QEvent.KeyPress:
            return bool(event.isAutoRepeat())
        if kind == qt.QEvent.MouseButtonRelease:
            was_dropping, self._is_dropping = self._is_dropping, False
            return was_dropping
        if kind not in (qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonDblClick):
            return False
        last_widget, last_s = self._dropped
        is_third = widget is last_widget and time.monotonic() - last_s < slicer.app.doubleClickInterval / 1000
        self._is_dropping = is_third or kind == qt.QEvent.MouseButtonDblClick
        self._dropped = (widget if self._is_dropping else None, time.monotonic())
        return self._is_dropping


def drop_repeats(widget: Any) -> None:
    widget.installEventFilter(_filter())


def once_a_look(action: Callable[[], object]) -> Callable[[], None]:
    """For a key. It does nothing when it bounces, or when a remote desktop repeats it as separate presses."""
    pressed_s = -SECOND_LOOK_S

    def press() -> None:
        nonlocal pressed_s
        if time.monotonic() - pressed_s >= SECOND_LOOK_S:
            action()
        pressed_s = time.monotonic()

    return press


@functools.cache
def _filter() -> _RepeatFilter:
    return _RepeatFilter()
