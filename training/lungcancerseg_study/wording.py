"""How the reports write figures and lists."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import SupportsFloat

from LungCancerSegLib.reports.page import Page

UNDEFINED = "–"


def number(value: SupportsFloat | None, digits: int = 3) -> str:
    return UNDEFINED if value is None or not math.isfinite(value) else f"{float(value):.{digits}f}"


def with_spread(mean: float, sd: float, digits: int = 3) -> str:
    return _unbroken(f"{number(mean, digits)} ± {number(sd, digits)}") if math.isfinite(sd) else number(mean, digits)


def interval(low: float, high: float, digits: int = 3) -> str:
    return _unbroken(f"{low:.{digits}f} to {high:.{digits}f}") if low <= high else UNDEFINED


def share(count: int, total: int) -> str:
    return _unbroken(f"{count} ({100 * count / total:.0f} %)") if total else UNDEFINED


def p_value(value: float) -> str:
    return _unbroken("< 0.001") if value < 0.001 else number(value)


def list_left_out(page: Page, reasons: Iterable[tuple[str, str]]) -> None:
    """From (case, reason) pairs."""
    cases = defaultdict(list)
    for case, reason in reasons:
        cases[reason].append(case)
    if cases:
        page.table(("Reason", "Cases", "Names"), [(why, len(names), ", ".join(names)) for why, names in cases.items()])
    else:
        page.paragraph("None.")


def _unbroken(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")
