"""Undo and redo over a review's immutable records."""

from collections import deque
from collections.abc import Callable

from LungCancerSegLib.review.record import Record

_MAX_STEPS = 200

_Steps = deque[tuple[Record, str]]
"""States, each with the subject of its step."""


class History:
    """The present state, and the steps that can be undone and redone. The time spent reviewing outlasts both."""

    def __init__(self, state: Record) -> None:
        self.state = state
        self._past: _Steps = deque(maxlen=_MAX_STEPS)
        self._future: _Steps = deque()
        self._cleared_future: _Steps = deque()
        self._gesture: object = None

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    @property
    def previous(self) -> Record:
        """The state that undo would bring back, or the present one if there is none."""
        return self._past[-1][0] if self._past else self.state

    def commit(self, state: Record, subject: str, gesture: object = None) -> None:
        """Makes `state` the present one. `subject` is the key of what changed, which undo and redo return.

        Successive commits of one gesture, such as the drag of a slider, are undone together.
        """
        if gesture is None or gesture != self._gesture:
            self._past.append((self.state, subject))
        self._cleared_future, self._future = self._future, deque()
        self.state, self._gesture = state, gesture

    def retract(self) -> None:
        """Takes back the step that was just committed, as if it had never been made: redo is as it was before."""
        self.undo()
        self._future, self._cleared_future = self._cleared_future, deque()

    @property
    def states(self) -> list[Record]:
        """The present state, and all that undo and redo can reach."""
        return [self.state, *(state for state, _ in (*self._past, *self._future))]

    def amend(self, change: Callable[[Record], Record]) -> None:
        """Applies a change to the present, past and future states alike, so that it cannot be undone."""
        self.state = change(self.state)
        for steps in (self._past, self._future, self._cleared_future):
            for index, (state, subject) in enumerate(list(steps)):
                steps[index] = (change(state), subject)

    def undo(self) -> str:
        """Goes back one step, and returns its subject. Returns an empty string if there is no step."""
        return self._move(self._past, self._future)

    def redo(self) -> str:
        return self._move(self._future, self._past)

    def _move(self, source: _Steps, target: _Steps) -> str:
        if not source:
            return ""
        state, subject = source.pop()
        target.append((self.state, subject))
        for key, image in self.state.images.items():
            if key in state.images and state.images[key].active_s != image.active_s:
                state = state.with_image(key, active_s=image.active_s)
        self.state, self._gesture = state, None
        return subject
