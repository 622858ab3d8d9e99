"""Batch folders from before release 0.3, which had no batch.json."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from LungCancerSegLib.files.tables import Table
    from LungCancerSegLib.outputs.case_report import CaseReport

_SUMMARY_COLUMNS = ("case", "status", "reason", "source")
_STATUSES = {"ok": "done", "failed": "failed"}


def cases_in_summary(summary: Table) -> list[dict[str, str]]:
    """The rows of summary.csv as batch.json would list them. Empty for a table that `batch` did not write."""
    if not all(map(summary.find, _SUMMARY_COLUMNS)):
        return []
    return [
        {"name": name, "status": _STATUSES.get(status, "pending"), "reason": reason, "source": source}
        for name, status, reason, source in zip(*map(summary.texts, _SUMMARY_COLUMNS), strict=True)
    ]


def held_out_warning(report: CaseReport) -> str:
    """Why a report's "not in the training set" cannot be believed; empty if it can.

    Those releases said so of any name that they did not find, even in an empty list.
    """
    if report.in_training_set is False and report.software_version.startswith(("0.1.", "0.2.")):
        return "An older release ran this batch, and its 'held out' cannot be trusted. Run 'batch' again."
    return ""
