"""Named events, by which the features and the panel learn what has changed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Flag, auto
from typing import Generic, ParamSpec

_Arguments = ParamSpec("_Arguments")
_Listener = Callable[[], object]


class Changed(Flag):
    """What has changed. Join several with `|`."""

    REVIEW = auto()
    """Another review is open, or none."""
    RECORD = auto()
    """A review's contours, decisions or runs."""
    SELECTION = auto()
    SCENE = auto()
    """The scene's nodes, a volume's voxels or transform, or the volumes that the views show."""
    DISPLAY = auto()
    """How the review's contours are drawn, or the layout of the views."""
    STATUS = auto()
    """The message to the user."""
    JOB = auto()
    """A job that the user waits for has started or ended."""
    TOOL = auto()
    """What the mouse does in the slice views."""
    PROMPTS = auto()
    """The prompts that await their answers."""
    REFERENCE = auto()
    """The reference, the scores against it, or the CT's contour files."""
    PET = auto()
    PHASES = auto()
    """The 4D-CT in the scene, or whether it is played."""
    EXPORT = auto()
    """What the check before export has found, or the newest export."""
    WORKLIST = auto()
    MODEL = auto()
    """The model, the device or the installed packages."""


NOTHING = Changed(0)
ANYTHING = ~NOTHING
INTERACTION = Changed.TOOL | Changed.PROMPTS | Changed.PHASES
"""What `Session.is_interactive` depends on."""


class Events:
    """Tells each listener of the changes that it follows.

    The features hear first, and may send events of their own. The widgets are redrawn once, when that has ended. So no
    listener may depend on the order among them.
    """

    def __init__(self) -> None:
        self._features: list[tuple[Changed, _Listener]] = []
        self._widgets: list[tuple[Changed, _Listener]] = []
        self._for_features = self._for_widgets = NOTHING
        self._holds_all = self._holds_drawing = 0

    def on(self, changes: Changed, listener: _Listener) -> None:
        self._features.append((changes, listener))

    def draw_on(self, changes: Changed, listener: _Listener) -> None:
        self._widgets.append((changes, listener))

    def add(self, changes: Changed) -> None:
        """Queues these changes for the next `send`."""
        self._for_features |= changes
        self._for_widgets |= changes

    def send(self, changes: Changed = NOTHING) -> None:
        self.add(changes)
        if self._holds_all:
            return
        self._holds_all += 1
        try:
            while due := self._for_features:
                self._for_features = NOTHING
                _tell(self._features, due)
        finally:
            self._holds_all -= 1
        if not self._holds_drawing:
            due, self._for_widgets = self._for_widgets, NOTHING
            _tell(self._widgets, due)

    def redraw(self) -> None:
        _tell(self._widgets, ANYTHING)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Sends all events together at the end, so that no listener sees a change that is half made."""
        self._holds_all += 1
        try:
            yield
        finally:
            self._holds_all -= 1
            self.send()

    @contextmanager
    def drawn_once(self) -> Iterator[None]:
        """Redraws the widgets only once, after several changes in a row. The features still follow each."""
        self._holds_drawing += 1
        try:
            yield
        finally:
            self._holds_drawing -= 1
            self.send()

    def close(self) -> None:
        self._features, self._widgets = [], []


class Signal(Generic[_Arguments]):
    """An event with arguments, as scripts know them from Qt."""

    def __init__(self) -> None:
        self._listeners: list[Callable[_Arguments, object]] = []

    def connect(self, listener: Callable[_Arguments, object]) -> None:
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[_Arguments, object]) -> None:
        self._listeners.remove(listener)

    def emit(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> None:
        for listener in list(self._listeners):
            listener(*arguments, **keywords)


def _tell(listeners: list[tuple[Changed, _Listener]], changes: Changed) -> None:
    for followed, listener in listeners:
        if followed & changes:
            listener()
