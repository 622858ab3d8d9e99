"""A study's output folder: CSV tables, report.html, a cache, and study.json, which marks it as finished."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from LungCancerSegLib import __version__
from LungCancerSegLib.atomic import staged_files
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.files.tables import write_rows
from LungCancerSegLib.outputs.page import Page

FORMAT_VERSION = 2
MANIFEST_FILE = "study.json"
REPORT_FILE = "report.html"
CASES_FILE, MANUAL_FILE, AUTOMATIC_FILE = "cases.csv", "manual.csv", "automatic.csv"
"""The tables that `features` writes, and `survival` reads."""

Row = Mapping[str, object]

_SIGNIFICANT_DIGITS = 8


class StudyRecord(msgspec.Struct, frozen=True):
    format_version: int
    command: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class StudyFolder:
    path: Path
    command: str

    @property
    def cache(self) -> Path:
        return self.path.absolute() / "cache"

    def check_writable(self) -> None:
        """Refuses a folder whose tables or report belong to something else."""
        if (self.path / MANIFEST_FILE).exists():
            self.record()
        elif not self.cache.is_dir() and any(file.suffix in (".csv", ".html") for file in self.path.glob("*")):
            raise InputError(f"{self.path} holds other tables or pages, which could be overwritten. Choose another -o.")

    def record(self) -> StudyRecord:
        unfinished = f"is no finished output of '{self.command}'. Give another folder."
        file, messages = self.path / MANIFEST_FILE, codec.ErrorMessages.about(self.path, unfinished)
        if not file.is_file():
            raise InputError(messages.damaged)
        record = codec.decode_versioned(file.read_bytes(), StudyRecord, FORMAT_VERSION, messages)
        if record.command != self.command:
            raise InputError(
                f"{self.path} is the output of '{record.command}', not '{self.command}'. Give another folder."
            )
        return record

    def write(self, tables: Mapping[str, Sequence[Row]], page: Page, settings: Row) -> None:
        """Writes the tables, given by file name, and the page. A table without rows is deleted or not written."""
        manifest = {"format_version": FORMAT_VERSION, "software_version": __version__, "command": self.command}
        with staged_files(self.path, last=MANIFEST_FILE) as staging:
            for name, rows in tables.items():
                if rows:
                    write_rows(staging / name, rows, _rounded)
            (staging / REPORT_FILE).write_text(page.html(), encoding="utf-8")
            text = json.dumps(manifest | {"settings": settings}, indent=2)
            (staging / MANIFEST_FILE).write_text(text + "\n", encoding="utf-8")
        for name in (name for name, rows in tables.items() if not rows):
            (self.path / name).unlink(missing_ok=True)


def _rounded(number: float) -> float | None:
    return float(f"{number:.{_SIGNIFICANT_DIGITS}g}") if math.isfinite(number) else None
