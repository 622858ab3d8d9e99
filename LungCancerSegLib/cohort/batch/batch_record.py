"""batch.json: which of a batch folder's results are current. It names no file, so it can be shared."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cohort.splits import (
    HELD_OUT,
    IN_TRAINING_SET,
    PARTITION_OF,
    TRAINED_ON,
    UNKNOWN,
    PatientPartition,
    PatientSplit,
)
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.files.tables import read_table, write_rows
from LungCancerSegLib.imaging.identity import Place
from LungCancerSegLib.outputs.case_folder import SEGMENTATION_FILE, read_report
from LungCancerSegLib.outputs.case_report import CaseReport
from LungCancerSegLib.outputs.result_folder import BATCH_RECORD_FILE

FORMAT_VERSION = 1
RECORD_FILE, SUMMARY_FILE = BATCH_RECORD_FILE, "summary.csv"
SUPERSEDED = "The last run of 'batch' no longer had this case."

CaseStatus = Literal["done", "failed", "pending", "stale"]

_LARGEST = ("volume_cm3", "diameter_mm", "side", "confidence")
_HEADER = (
    *("case", "status", "reason", "candidates", "total_volume_cm3"),
    *(f"largest_{key}" for key in _LARGEST),
    *("warnings", "hidden_specks", "reviewed", "in_training_set", "model", "model_sha256", "device", "source"),
    *("partition", "fold", "lungs"),
)
_UNVERIFIED_RELEASES = ("0.1.", "0.2.")
_UNVERIFIED = "An older release ran this batch, and its 'held out' cannot be trusted. Run 'batch' again."


class BatchEntry(msgspec.Struct, frozen=True):
    """`cohort` is a hash of the path that `batch` was given, and is empty where that was not recorded.

    `model` is the whole model, even if its `fold` drew the contours. A failed case was `left_out` if it never came
    before the model, for lack of lung contours.

    `fingerprint` is that of a finished case's report. A failed case has no report, so its scan is recorded here.
    """

    name: str
    status: CaseStatus
    reason: str = ""
    source: str = ""
    cohort: str = ""
    split: PatientSplit = UNKNOWN
    model: str = ""
    model_sha256: str = ""
    warnings: tuple[str, ...] = ()
    partition: PatientPartition = UNKNOWN
    fold: int | None = None
    given_lungs: bool = False
    left_out: bool = False
    fingerprint: str = ""
    scan_sha256: str = ""
    scan_place_mm: Place = ()


class _BatchRecord(msgspec.Struct):
    format_version: int
    cases: list[BatchEntry]


def write_record(folder: Path, entries: Sequence[BatchEntry]) -> None:
    with staged_file(folder / RECORD_FILE) as file:
        file.write_bytes(msgspec.json.format(msgspec.json.encode(_BatchRecord(FORMAT_VERSION, list(entries)))) + b"\n")


def read_record(folder: Path) -> list[BatchEntry]:
    """An entry for every case that is listed or has a folder. Results of `segment` count as done."""
    if (folder / RECORD_FILE).is_file():
        entries = _decoded(folder / RECORD_FILE)
    else:
        entries = list(_from_summary(folder)) if (folder / SUMMARY_FILE).is_file() else []
    listed = {entry.name.casefold() for entry in entries}
    for file in sorted(folder.glob(f"[!.]*/{SEGMENTATION_FILE}")):
        if file.parent.name.casefold() not in listed:
            report = read_report(file.parent)
            entry = _described(BatchEntry(file.parent.name, "done"), report)
            superseded = listed and report and report.fingerprint
            entries.append(msgspec.structs.replace(entry, status="stale", reason=SUPERSEDED) if superseded else entry)
    return list(map(_with_partition, entries))


def _with_partition(entry: BatchEntry) -> BatchEntry:
    """Up to 0.3.0, only the split was recorded."""
    return msgspec.structs.replace(entry, partition=PARTITION_OF[entry.split]) if entry.partition == UNKNOWN else entry


def _decoded(file: Path) -> list[BatchEntry]:
    data = file.read_bytes()
    try:
        codec.format_version(data, FORMAT_VERSION)
        return _inside_the_folder(msgspec.json.decode(data, type=_BatchRecord).cases)
    except codec.NewerFormat as error:
        raise InputError(f"{file} has the newer format {error}. Update LungCancerSeg.") from error
    except codec.DAMAGE as error:
        raise InputError(f"{file} is damaged. Delete it, and run 'batch' again.") from error


def _from_summary(folder: Path) -> Iterator[BatchEntry]:
    """Before 0.3.0, the summary was the only record."""
    table = read_table(folder / SUMMARY_FILE, header_has=["case"])
    columns = ("case", "status", "reason", "source")
    if not all(map(table.find, columns)):
        return
    statuses: dict[str, CaseStatus] = {"ok": "done", "failed": "failed"}
    rows = zip(*map(table.texts, columns), strict=True)
    entries = [
        BatchEntry(name, statuses.get(status, "pending"), reason, source) for name, status, reason, source in rows
    ]
    for entry in _inside_the_folder(entries):
        yield _described(entry, read_report(folder / entry.name))


def _inside_the_folder(entries: list[BatchEntry]) -> list[BatchEntry]:
    return [entry for entry in entries if entry.name not in ("", "..") and Path(entry.name).name == entry.name]


def _described(entry: BatchEntry, report: CaseReport | None) -> BatchEntry:
    if report is None:
        return entry
    entry = msgspec.structs.replace(entry, model=report.model, model_sha256=report.model_sha256)
    if report.in_training_set is None:
        return entry
    # These releases wrote false for any name that they did not find, even in an empty list.
    if not report.in_training_set and report.software_version.startswith(_UNVERIFIED_RELEASES):
        return msgspec.structs.replace(entry, warnings=(_UNVERIFIED,))
    return msgspec.structs.replace(entry, split=TRAINED_ON if report.in_training_set else HELD_OUT)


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
