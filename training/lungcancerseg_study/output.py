"""A study's output folder: CSV tables, report.html, a cache, and study.json, which vouches for the rest."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCancerSegLib import __version__
from LungCancerSegLib.atomic import staged_files
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import write_table
from LungCancerSegLib.reports.page import Page

FORMAT_VERSION = 1
MANIFEST_FILE = "study.json"
REPORT_FILE = "report.html"

Row = Mapping[str, object]

_SIGNIFICANT_DIGITS = 8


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
            self.settings()
        elif not self.cache.is_dir() and any(file.suffix in (".csv", ".html") for file in self.path.glob("*")):
            raise InputError(f"{self.path} holds other tables or pages, which could be overwritten. Choose another -o.")

    def settings(self) -> dict[str, Any]:
        try:
            manifest = json.loads((self.path / MANIFEST_FILE).read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has the newer format {manifest['format_version']}. Update LungCancerSeg."
                )
            command, settings = manifest["command"], dict(manifest["settings"])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is no finished output of '{self.command}'. Give another folder.") from error
        if command != self.command:
            raise InputError(f"{self.path} is the output of '{command}', not '{self.command}'. Give another folder.")
        return settings

    def write(self, tables: Mapping[str, Sequence[Row]], page: Page, settings: Row) -> None:
        """Tables by file name. One without rows is not written, and an earlier run's copy of it goes."""
        manifest = {"format_version": FORMAT_VERSION, "software_version": __version__, "command": self.command}
        with staged_files(self.path, last=MANIFEST_FILE) as staging:
            for name, rows in tables.items():
                if rows:
                    header = list(dict.fromkeys(column for row in rows for column in row))
                    write_table(staging / name, header, ([_cell(row.get(column)) for column in header] for row in rows))
            (staging / REPORT_FILE).write_text(page.html(), encoding="utf-8")
            text = json.dumps(manifest | {"settings": settings}, indent=2)
            (staging / MANIFEST_FILE).write_text(text + "\n", encoding="utf-8")
        for name in (name for name, rows in tables.items() if not rows):
            (self.path / name).unlink(missing_ok=True)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
    return value
