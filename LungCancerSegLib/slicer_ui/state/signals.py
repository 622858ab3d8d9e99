"""What the logic tells those who listen: the panel, and scripts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, ParamSpec

Tone = Literal["plain", "good", "warning", "error"]

_Arguments = ParamSpec("_Arguments")


class Signal(Generic[_Arguments]):
    def __init__(self) -> None:
        self._listeners: list[Callable[_Arguments, object]] = []

    def connect(self, listener: Callable[_Arguments, object]) -> None:
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[_Arguments, object]) -> None:
        self._listeners.remove(listener)

    def emit(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> None:
        for listener in list(self._listeners):
            listener(*arguments, **keywords)


@dataclass(frozen=True)
class Notice:
    """What the user is told about the last thing that happened."""

    text: str = ""
    tone: Tone = "plain"
