"""batch.json and summary.csv: a batch's cases and their results. batch.json names no file, so it can be shared."""

from collections.abc import Iterable, Sequence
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
from LungCancerSegLib.files import codec
from LungCancerSegLib.files.tables import read_table, write_rows
from LungCancerSegLib.imaging.identity import Place
from LungCancerSegLib.outputs.case_folder import SEGMENTATION_FILE, read_report
from LungCancerSegLib.outputs.case_report import CaseReport
from LungCancerSegLib.outputs.result_folder import BATCH_RECORD_FILE
from LungCancerSegLib.upgrades.batches import cases_in_summary, held_out_warning

FORMAT_VERSION = 1
RECORD_FILE, SUMMARY_FILE = BATCH_RECORD_FILE, "summary.csv"
SUPERSEDED = "The last run of 'batch' no longer had this case."

CaseStatus = Literal["done", "failed", "pending", "stale"]

_LARGEST = ("volume_cm3", "diameter_mm", "side", "confidence")
_STAGED = ("longest_mm", "solid_mm")
_HEADER = (
    *("case", "status", "reason", "candidates", "total_volume_cm3"),
    *(f"largest_{key}" for key in _LARGEST),
    *("warnings", "hidden_specks", "reviewed", "in_training_set", "model", "model_sha256", "device", "source"),
    *("partition", "fold", "lungs"),
    *(f"largest_{key}" for key in _STAGED),
)


class BatchEntry(msgspec.Struct, frozen=True):
    """One case in batch.json.

    `cohort` is a hash of the path that `batch` was given, and is empty where that was not recorded. `model` is the
    whole model, even if its `fold` drew the contours. A failed case was `left_out` if the model never saw it, for lack
    of lung contours. `fingerprint` is that of a finished case's report. A failed case has no report, so its scan is
    recorded here.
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
    entries = _listed_entries(folder)
    listed = {entry.name.casefold() for entry in entries}
    for file in sorted(folder.glob(f"[!.]*/{SEGMENTATION_FILE}")):
        if file.parent.name.casefold() not in listed:
            report = read_report(file.parent)
            entry = _described(BatchEntry(file.parent.name, "done"), report)
            superseded = listed and report and report.fingerprint
            entries.append(msgspec.structs.replace(entry, status="stale", reason=SUPERSEDED) if superseded else entry)
    return list(map(_with_partition, entries))


def _with_partition(entry: BatchEntry) -> BatchEntry:
    """The entry with the partition that its split implies, if it has no finer one."""
    return msgspec.structs.replace(entry, partition=PARTITION_OF[entry.split]) if entry.partition == UNKNOWN else entry


def _listed_entries(folder: Path) -> list[BatchEntry]:
    if (file := folder / RECORD_FILE).is_file():
        messages = codec.ErrorMessages.about(file, "is damaged. Delete it, and run 'batch' again.")
        return _inside_the_folder(
            codec.decode_versioned(file.read_bytes(), _BatchRecord, FORMAT_VERSION, messages).cases
        )
    if not (folder / SUMMARY_FILE).is_file():
        return []
    entries = msgspec.convert(
        cases_in_summary(read_table(folder / SUMMARY_FILE, header_has=["case"])), list[BatchEntry]
    )
    return [_described(entry, read_report(folder / entry.name)) for entry in _inside_the_folder(entries)]


def _inside_the_folder(entries: list[BatchEntry]) -> list[BatchEntry]:
    return [entry for entry in entries if entry.name not in ("", "..") and Path(entry.name).name == entry.name]


def _described(entry: BatchEntry, report: CaseReport | None) -> BatchEntry:
    if report is None:
        return entry
    entry = msgspec.structs.replace(entry, model=report.model, model_sha256=report.model_sha256)
    if report.in_training_set is None:
        return entry
    if warning := held_out_warning(report):
        return msgspec.structs.replace(entry, warnings=(warning,))
    return msgspec.structs.replace(entry, split=TRAINED_ON if report.in_training_set else HELD_OUT)


def write_summary(folder: Path, cases: Iterable[tuple[BatchEntry, CaseReport | None]]) -> None:
    rows = [_row(entry, report) for entry, report in cases if entry.status != "stale"]
    write_rows(folder / SUMMARY_FILE, rows, lambda number: round(number, 4), _HEADER)


def _row(entry: BatchEntry, report: CaseReport | None) -> dict[str, object]:
    row: dict[str, object] = {"case": entry.name, "source": entry.source}
    if entry.status != "done" or report is None:
        return row | {"status": "failed" if entry.status == "failed" else "pending", "reason": entry.reason}
    candidates = report.candidates
    return row | {
        "status": "ok",
        "candidates": len(candidates),
        "total_volume_cm3": sum(candidate.volume_cm3 for candidate in candidates),
        **{f"largest_{key}": getattr(candidate, key) for candidate in candidates[:1] for key in _LARGEST + _STAGED},
        "warnings": " ".join(report.warnings),
        "in_training_set": IN_TRAINING_SET[entry.split],
        "partition": entry.partition,
        "fold": entry.fold,
        "lungs": "given" if entry.given_lungs else "",
        **{key: getattr(report, key) for key in ("hidden_specks", "reviewed", "model", "model_sha256", "device")},
    }
