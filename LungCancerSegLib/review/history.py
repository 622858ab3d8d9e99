"""Undo and redo over immutable states."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_STEPS = 200


@dataclass(frozen=True)
class _Step(Generic[T]):
    state: T
    subject: str


class History(Generic[T]):
    """The present state, and the steps that can be undone and redone.

    On undo and redo, `preserve` gets the present state and the one to return to. It returns the latter, with whatever
    must outlast an undo.
    """

    def __init__(self, state: T, preserve: Callable[[T, T], T] = lambda _, state: state) -> None:
        self.state = state
        self._preserve = preserve
        self._past: deque[_Step[T]] = deque(maxlen=_MAX_STEPS)
        self._future: deque[_Step[T]] = deque()
        self._cleared_future: deque[_Step[T]] = deque()
        self._gesture: object = None

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    def commit(self, state: T, subject: str, gesture: object = None) -> None:
        """Makes `state` the present one. `subject` is the key of what changed, which undo and redo return.

        Successive commits of one gesture, such as the drag of a slider, are undone together.
        """
        if gesture is None or gesture != self._gesture:
            self._past.append(_Step(self.state, subject))
        self._cleared_future, self._future = self._future, deque()
        self.state, self._gesture = state, gesture

    def retract(self) -> None:
        """Takes back the step that was just committed, as if it had never been made: redo is as it was before."""
        self.undo()
        self._future, self._cleared_future = self._cleared_future, deque()

    @property
    def states(self) -> list[T]:
        """The present state, and all that undo and redo can reach."""
        return [self.state, *(step.state for step in (*self._past, *self._future))]

    def amend(self, change: Callable[[T], T]) -> None:
        """Applies a change to the present, past and future states alike, so that it cannot be undone."""
        self.state = change(self.state)
        for steps in (self._past, self._future, self._cleared_future):
            for index, step in enumerate(list(steps)):
                steps[index] = _Step(change(step.state), step.subject)

    def undo(self) -> str:
        """Goes back one step, and returns its subject. Returns an empty string if there is no step."""
        return self._move(self._past, self._future)

    def redo(self) -> str:
        return self._move(self._future, self._past)

    def _move(self, source: deque[_Step[T]], target: deque[_Step[T]]) -> str:
        if not source:
            return ""
        step = source.pop()
        target.append(_Step(self.state, step.subject))
        self.state, self._gesture = self._preserve(self.state, step.state), None
        return step.subject
