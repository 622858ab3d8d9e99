"""One press does one thing. Its repeat would act on the next contour or patient, which nobody has seen yet."""

import functools
import math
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


class DebouncedKey(qt.QObject):
    """Calls the action for a press of the key, unless that key was pressed or released a moment ago.

    Keys bounce. And the repeats of a held key can look like new presses: on a busy X server, or a remote desktop.
    """

    def __init__(self, key: int, action: Callable[[], object]) -> None:
        super().__init__()
        self._key, self._action, self._used_s = key, action, -math.inf

    def press(self) -> None:
        if window := qt.QGuiApplication.focusWindow():
            window.installEventFilter(self)
        if time.monotonic() - self._used_s >= SECOND_LOOK_S:
            self._action()
        self._used_s = time.monotonic()

    def eventFilter(self, _window: Any, event: Any) -> bool:
        if event.type() == qt.QEvent.KeyRelease and event.key() == self._key:
            self._used_s = time.monotonic()
        return False


@functools.cache
def _filter() -> _RepeatFilter:
    return _RepeatFilter()
