"""How the reports write figures and lists."""

import math
from collections import defaultdict
from collections.abc import Iterable

from LungCancerSegLib.reports.page import Page

UNDEFINED = "–"


def number(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None or not math.isfinite(value) else f"{value:.{digits}f}"


def share(count: int, total: int) -> str:
    return f"{count} ({100 * count / total:.0f} %)" if total else UNDEFINED


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value)


def list_left_out(page: Page, reasons: Iterable[tuple[str, str]]) -> None:
    """From (case, reason) pairs."""
    cases = defaultdict(list)
    for case, reason in reasons:
        cases[reason].append(case)
    if cases:
        page.table(("Reason", "Cases", "Names"), [(why, len(names), ", ".join(names)) for why, names in cases.items()])
    else:
        page.paragraph("None.")
