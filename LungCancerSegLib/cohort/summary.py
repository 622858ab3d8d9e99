"""summary.csv: one row for every case of a batch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.execution import Outcome
from LungCancerSegLib.files.tables import write_table
from LungCancerSegLib.reports.case_report import CaseReport

_LARGEST = ("volume_cm3", "diameter_mm", "side", "confidence")
_COPIED = ("hidden_specks", "reviewed", "in_training_set", "model", "model_sha256", "device")
_HEADER = (
    *("case", "status", "reason", "candidates", "total_volume_cm3"),
    *(f"largest_{key}" for key in _LARGEST),
    *("warnings", *_COPIED, "source"),
)


def write_summary(path: Path, cases: Sequence[Case], outcomes: Mapping[str, Outcome[Case, CaseReport]]) -> None:
    """A case without an outcome is pending."""
    rows = [{"case": case.name, "source": case.source, **_cells(outcomes.get(case.name))} for case in cases]
    write_table(path, _HEADER, ([_rounded(row.get(column)) for column in _HEADER] for row in rows))


def _cells(outcome: Outcome[Case, CaseReport] | None) -> dict[str, object]:
    if outcome is None:
        return {"status": "pending"}
    report = outcome.value
    if report is None:
        return {"status": "failed", "reason": outcome.case.without_dicom_paths(outcome.failure)}
    candidates = report.candidates
    return {
        "status": "ok",
        "candidates": len(candidates),
        "total_volume_cm3": sum(candidate.volume_cm3 for candidate in candidates),
        **{f"largest_{key}": getattr(candidate, key) for candidate in candidates[:1] for key in _LARGEST},
        "warnings": " ".join(report.warnings),
        **{key: getattr(report, key) for key in _COPIED},
    }


def _rounded(cell: object) -> object:
    return round(cell, 4) if isinstance(cell, float) else cell
