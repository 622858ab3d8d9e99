"""Warnings as values, so that no code has to read their wording."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

NO_NODE_SEARCH = "Lymph nodes were not searched for."
UNREVIEWED = f"Unreviewed; research use only. {NO_NODE_SEARCH}"


@dataclass(frozen=True)
class Caution:
    """A warning: something that the user should know before trusting a result. `str()` gives its full text.

    Attributes:
        kind: A stable name to test for, such as "missing_slices".
        text: The wording, in which "{subject}" stands for the subject.
        subject: The name of the contour that it is about. Empty if it is about the whole scan or run.

    Example:
        >>> has_gaps = any(warning.kind == "missing_slices" for warning in scan.warnings)
    """

    kind: str
    text: str
    subject: str = ""

    def __str__(self) -> str:
        return self.text.replace("{subject}", self.subject)


Warn = Callable[[Caution], None]
"""Is told each warning as it arises."""


def without_repeats(warnings: Iterable[Caution]) -> tuple[Caution, ...]:
    """The warnings without those that read like an earlier one."""
    by_text: dict[str, Caution] = {}
    for warning in warnings:
        by_text.setdefault(str(warning), warning)
    return tuple(by_text.values())
