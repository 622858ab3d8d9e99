"""How the reports write figures and lists."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import SupportsFloat

from LungCancerSegLib.outputs.page import Page

UNDEFINED = "–"

_SMALLEST_P = 0.001


def number(value: SupportsFloat | None, digits: int = 3) -> str:
    return UNDEFINED if value is None or not math.isfinite(value) else f"{float(value):.{digits}f}"


def with_spread(mean: float, sd: float, digits: int = 3) -> str:
    return _unbroken(f"{number(mean, digits)} ± {number(sd, digits)}") if math.isfinite(sd) else number(mean, digits)


def interval(low: float, high: float, digits: int = 3) -> str:
    return _unbroken(f"{low:.{digits}f} to {high:.{digits}f}") if low <= high else UNDEFINED


def share(count: int, total: int) -> str:
    return _unbroken(f"{count} ({100 * count / total:.0f} %)") if total else UNDEFINED


def p_value(value: float) -> str:
    return _unbroken(f"< {_SMALLEST_P}") if value < _SMALLEST_P else number(value)


def p_equation(value: float) -> str:
    return f"p {p_value(value)}" if value < _SMALLEST_P else f"p = {p_value(value)}"


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def list_left_out(page: Page, reasons: Iterable[tuple[str, str]]) -> None:
    """Adds a table of cases by reason, from (case, reason) pairs."""
    cases = defaultdict(list)
    for case, reason in reasons:
        cases[reason].append(case)
    if cases:
        page.table(("Reason", "Cases", "Names"), [(why, len(names), ", ".join(names)) for why, names in cases.items()])
    else:
        page.paragraph("None.")


def _unbroken(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")
