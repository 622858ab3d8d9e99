"""Actions: what users run by a button, by a key or from a script.

Each is declared once, with its texts and its conditions. The panel makes its buttons, keys and tooltips from that, and
a script is refused in the same words.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec, Self

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.state.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import NO_CT, OTHER_CT_OPENED, SceneWatcher

_Arguments = ParamSpec("_Arguments")

Condition = Callable[[Any], object]
"""A function of the action's feature, which raises an InputError that says why the action cannot run now."""


@dataclass(frozen=True)
class Session:
    """What all features share: the scene, the job runner, and what the user is in the middle of."""

    scene: SceneWatcher
    runner: JobRunner
    is_correcting: Callable[[], bool]
    is_playing: Callable[[], bool]
    is_interactive: Callable[[], bool]


class Feature:
    """An object that has actions."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._scene, self._runner, self._events = session.scene, session.runner, session.scene.events


@dataclass(eq=False)
class Action(Generic[_Arguments]):
    """A method of a `Feature` that checks its conditions first. If it is refused, it says why and returns False."""

    _method: Callable[Concatenate[Any, _Arguments], bool]
    title: str
    tip: str
    key: str
    _needs: Sequence[Condition]
    _offered_if: Sequence[Condition]
    _after_corrections: bool
    _feature: Feature = field(init=False, repr=False)

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self._method)

    def __get__(self, feature: Feature, _class: type) -> Self:
        bound = copy.copy(self)
        bound._feature = feature
        return bound

    def __call__(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> bool:
        if error := self._error():
            return self._feature._scene.refuse(error)
        return self._method(self._feature, *arguments, **keywords)

    def why_not(self) -> str:
        """Why its button is disabled now, or an empty text."""
        return self.why_refused() or self._first_unmet(self._offered_if)

    def why_refused(self) -> str:
        """Why it would be refused now, or an empty text."""
        return self._first_unmet(self._needs)

    def shown_as(self, title: str, tip: str, key: str = "") -> Self:
        """A copy of the action with other texts, for another button."""
        other = copy.copy(self)
        other.title, other.tip, other.key = title, tip, key
        return other

    def _error(self) -> str:
        scene, seen = self._feature._scene, self._feature._scene.current
        if self._after_corrections and self._feature._session.is_correcting():
            return _("A correction was still under way, so nothing was done. Look at it first.")
        if not self.why_refused():
            return ""
        scene.synchronise()  # a script may have changed the scene just now
        return self.why_refused() if seen in (None, scene.current) else OTHER_CT_OPENED

    def _first_unmet(self, conditions: Sequence[Condition]) -> str:
        try:
            for condition in conditions:
                condition(self._feature)
        except InputError as error:
            return str(error)
        return ""


def action(
    title: str = "",
    tip: str = "",
    *,
    key: str = "",
    needs: Sequence[Condition] = (),
    offered_if: Sequence[Condition] = (),
    after_corrections: bool = False,
) -> Callable[[Callable[Concatenate[Any, _Arguments], bool]], Action[_Arguments]]:
    """Declares a method of a `Feature` as an action.

    - `title`, `tip` and `key`: its button's text, tooltip and shortcut.
    - `needs`: without these it is refused, and its button is disabled.
    - `offered_if`: without these only its button is disabled. Running it anyway is harmless, or is checked later.
    - `after_corrections`: it is refused while prompts await their answers, as nobody has seen their outcome yet. That
      is over so soon that its button stays enabled.
    """
    return lambda method: Action(method, title, tip, key, needs, offered_if, after_corrections)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def open_review(feature: Feature) -> OpenReview:
    """The condition that a CT is chosen. Returns its review."""
    if feature._scene.current is None:
        raise InputError(NO_CT)
    return feature._scene.current


def a_selection(feature: Feature) -> None:
    open_review(feature).selected_entry()


def no_job(feature: Feature) -> None:
    feature._runner.require_idle()
