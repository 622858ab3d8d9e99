"""CSV tables: read as spreadsheets save them, and written so that a spreadsheet takes text as text."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError

MAX_TABLE_MB = 500

_DELIMITERS = "\t;,"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "not collected", "unknown"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Also after a semicolon, tab or line break, where a spreadsheet in another locale would begin a new cell.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"']*[=+\-@])")
_FORMULA_GUARD = re.compile(r"(^|[;\t\r\n])'(?=[\s\"']*[=+\-@])")


@dataclass(frozen=True)
class Table:
    """A table whose cells are stripped text. `lines` holds each row's line in the file, for messages."""

    name: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    lines: tuple[int, ...]
    delimiter: str

    def find(self, *names: str) -> str | None:
        """The first of the names that is a column, ignoring case, spaces and punctuation."""
        keys = {_key(column) for column in self.header}
        return next((name for name in names if _key(name) in keys), None)

    def texts(self, column: str) -> list[str]:
        matches = [index for index, name in enumerate(self.header) if name == column]
        matches = matches or [index for index, name in enumerate(self.header) if _key(name) == _key(column)]
        if len(matches) != 1:
            found = "several columns" if matches else "no column"
            raise InputError(f"{self.name} has {found} named '{column}'. Its columns: {', '.join(self.header)}.")
        return [row[matches[0]] for row in self.rows]

    def numbers(self, column: str) -> list[float | None]:
        """A column's numbers, with None for a missing one. The decimal mark is whichever the column shows."""
        cells = [cell.replace("−", "-") for cell in self.texts(column)]
        present = [cell for cell in cells if not is_missing(cell)]
        marks = {mark for cell in present if not _MAYBE_THOUSANDS.fullmatch(cell) for mark in ".," if mark in cell}
        if not marks and self.delimiter != ";":
            marks = {"."}
        return [self._number(cell, marks, column, line) for cell, line in zip(cells, self.lines, strict=True)]

    def _number(self, cell: str, decimal_marks: set[str], column: str, line: int) -> float | None:
        if is_missing(cell):
            return None
        place = f"{self.name}, line {line}, column '{column}': '{cell}'"
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
            raise InputError(f"{place} is not a plain number. Correct it, or leave the cell empty.")
        if _MAYBE_THOUSANDS.fullmatch(cell) and decimal_marks != {cell[-4]}:
            raise InputError(f"{place} could have decimals or thousands. Save numbers without thousands separators.")
        return value


def read_table(path: Path, header_has: Sequence[str] = ()) -> Table:
    """Reads a CSV table, without titles above its header, blank rows and unnamed empty columns.

    The header is the first row with one of the names in `header_has`, or else the first full row.
    """
    text = _text(path)
    delimiter = max(_DELIMITERS, key=lambda delimiter: _evenness(text, delimiter))
    rows = _rows(text, delimiter, path.name)
    if not rows:
        raise InputError(f"{path.name} is empty. Give a table with a header row.")
    lines = list(rows)
    start = _header_line(rows, header_has)
    header = rows[start]
    body = {line: rows[line] for line in lines if line > start and rows[line] != header}
    for line, row in body.items():
        if any(row[len(header) :]):
            raise InputError(f"{path.name}, line {line}, has more cells than the header. Put its text in quotes.")
    padded = [(*row, *[""] * len(header))[: len(header)] for row in body.values()]
    kept = [index for index, name in enumerate(header) if name or any(row[index] for row in padded)]
    names, *cells = (tuple(row[index] for index in kept) for row in (header, *padded))
    return Table(path.name, names, tuple(cells), tuple(body), delimiter)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a UTF-8 table atomically. None is an empty cell, and text that could be a formula gets an apostrophe."""
    with staged_file(path) as staged, staged.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for row in (header, *rows):
            writer.writerow([_FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row])


def write_rows(
    path: Path,
    rows: Sequence[Mapping[str, object]],
    rounded: Callable[[float], float | None],
    header: Sequence[str] = (),
) -> None:
    """Writes rows that are given by column name. Without a header, columns come in the order of first appearance."""
    header = header or list(dict.fromkeys(column for row in rows for column in row))
    cells = ([row.get(column) for column in header] for row in rows)
    write_table(path, header, ([rounded(cell) if isinstance(cell, float) else cell for cell in row] for row in cells))


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_MB * 1e6:
        raise InputError(f"{path.name} is over the limit of {MAX_TABLE_MB} MB for a table. Split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    return re.sub(r"\Asep=.$", "", text, flags=re.MULTILINE | re.IGNORECASE)


def _evenness(text: str, delimiter: str) -> tuple[int, bool]:
    """How many of the first rows the delimiter splits alike. A single column counts as comma-separated."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", text[:1_000_000]).splitlines() if line.strip()]
    counts = Counter(line.count(delimiter) for line in lines[:200])
    rows = max((rows for count, rows in counts.items() if count), default=0)
    return (rows, False) if rows > counts[0] / 2 else (0, delimiter == ",")


def _rows(text: str, delimiter: str, name: str) -> dict[int, tuple[str, ...]]:
    """The rows that hold anything, by line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, tuple(_cleaned(cell) for cell in row)) for row in reader]
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}. Save it again as 'CSV UTF-8'.") from error
    if text.count('"') % 2 and any("\n" in cell for _, row in rows for cell in row):
        raise InputError(f"{name} has a quotation mark that is never closed. Remove it.")
    return {line: row for line, row in rows if any(row)}


def _cleaned(cell: str) -> str:
    """A cell without its formula guard, its spaces, and the NULs with which fixed-width exports pad it."""
    return _FORMULA_GUARD.sub(r"\1", cell).strip().rstrip("\0").strip()


def _header_line(rows: dict[int, tuple[str, ...]], header_has: Sequence[str]) -> int:
    wanted = {_key(name) for name in header_has}
    named = next((line for line, row in rows.items() if wanted.intersection(map(_key, row))), None)
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    most = max(filled.values())
    return named or next(line for line, count in filled.items() if count > most / 2)
