"""Warnings as values, so that no code has to read their wording."""

from collections.abc import Iterable
from dataclasses import dataclass

UNREVIEWED = "Unreviewed; research use only."


@dataclass(frozen=True)
class Caution:
    """Something that the user should know before trusting a result.

    `kind` is a stable name, such as "missing_slices". `subject` is the name of the contour that it is about, and is
    empty if it is about the whole scan or run. It takes the place of "{subject}" in `text`.
    """

    kind: str
    text: str
    subject: str = ""

    def __str__(self) -> str:
        return self.text.replace("{subject}", self.subject)


def without_repeats(warnings: Iterable[Caution]) -> tuple[Caution, ...]:
    """The warnings without those that read like an earlier one."""
    by_text: dict[str, Caution] = {}
    for warning in warnings:
        by_text.setdefault(str(warning), warning)
    return tuple(by_text.values())
