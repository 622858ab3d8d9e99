"""summary.csv: one row for every current case of a batch."""

from collections.abc import Iterable
from pathlib import Path

from LungCancerSegLib.cohort.batch.batch_record import SUMMARY_FILE, BatchEntry
from LungCancerSegLib.cohort.splits import IN_TRAINING_SET
from LungCancerSegLib.files.tables import write_rows
from LungCancerSegLib.outputs.case_report import CaseReport

_LARGEST = ("volume_cm3", "diameter_mm", "side", "confidence")
_HEADER = (
    *("case", "status", "reason", "candidates", "total_volume_cm3"),
    *(f"largest_{key}" for key in _LARGEST),
    *("warnings", "hidden_specks", "reviewed", "in_training_set", "model", "model_sha256", "device", "source"),
    *("partition", "fold", "lungs"),
)


def write_summary(folder: Path, cases: Iterable[tuple[BatchEntry, CaseReport | None]]) -> None:
    rows = [_row(entry, report) for entry, report in cases if entry.status != "stale"]
    write_rows(folder / SUMMARY_FILE, rows, _rounded, _HEADER)


def _row(entry: BatchEntry, report: CaseReport | None) -> dict[str, object]:
    row: dict[str, object] = {"case": entry.name, "source": entry.source}
    if entry.status != "done" or report is None:
        return row | {"status": "failed" if entry.status == "failed" else "pending", "reason": entry.reason}
    candidates = report.candidates
    return row | {
        "status": "ok",
        "candidates": len(candidates),
        "total_volume_cm3": sum(candidate.volume_cm3 for candidate in candidates),
        **{f"largest_{key}": getattr(candidate, key) for candidate in candidates[:1] for key in _LARGEST},
        "warnings": " ".join(report.warnings),
        "in_training_set": IN_TRAINING_SET[entry.split],
        "partition": entry.partition,
        "fold": entry.fold,
        "lungs": "given" if entry.given_lungs else "",
        **{key: getattr(report, key) for key in ("hidden_specks", "reviewed", "model", "model_sha256", "device")},
    }


def _rounded(number: float) -> float:
    return round(number, 4)
