"""Finding a cohort's cases in a folder or a list, and naming them."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan, case_name, read_ct, read_series
from LungCancerSegLib.files.dicom.datasets import open_dataset, text
from LungCancerSegLib.files.dicom.series import CtSeries
from LungCancerSegLib.files.dicom.tree import find_series, scan_tree
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.files.volumes import is_volume_file, require_existing

SUMMARY_FILE = "summary.csv"

_PATH_COLUMNS = ("ct", "path", "image", "file", "input")
_NAME_COLUMNS = ("case", "case_id", "id")
_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_RESERVED_NAME = re.compile(rf"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|{re.escape(SUMMARY_FILE)}|", re.IGNORECASE)
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Case:
    """`source` tells people which input this is. A case with a `problem` is listed but cannot be read."""

    name: str
    source: str
    path: Path | None = None
    series: CtSeries | None = None
    problem: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        if self.problem:
            raise InputError(self.problem)
        return self.series.files if self.series else (self.path,) if self.path else ()

    @property
    def aliases(self) -> set[str]:
        """Its name, its file's (also without nnU-Net's channel number) and its patient ID, in lower case."""
        stem, patient_id = case_name(self.path) if self.path else "", self.series.patient_id if self.series else ""
        return {name.casefold() for name in (self.name, stem, stem.removesuffix("_0000"), patient_id) if name}

    def read(self) -> Scan:
        return read_series(self.series) if self.series else read_ct(self.files[0])

    def without_dicom_paths(self, message: str) -> str:
        """DICOM files and their folders are often named after the patient."""
        for file in self.series.files if self.series else ():
            message = message.replace(str(file), "(of one slice)").replace(f" {file.name}", " (of one slice)")
        return message


def find_cases(path: Path) -> list[Case]:
    """From a folder, searched to any depth for volumes and DICOM CT series, or from a CSV list.

    Names are safe as folder names, and differ in more than letter case.
    """
    require_existing(path)
    path = path.absolute()
    if path.is_dir():
        cases = [*_volumes_under(path), *_series_under(path)]
    else:
        cases = [_volume_case(path, path.name)] if is_volume_file(path) else list(_listed(path))
    if not cases:
        raise InputError("No CT was found. Give a folder of NIfTI, NRRD, MetaImage or DICOM scans, or a CSV list.")
    return _named_apart(cases)


def _volumes_under(folder: Path) -> Iterator[Case]:
    for file in sorted(folder.rglob("*")):
        relative = file.relative_to(folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        if is_volume_file(file) and not hidden and not file.name.lower().endswith(".seg.nrrd"):
            yield _volume_case(file, relative.as_posix())


def _volume_case(file: Path, source: str) -> Case:
    return Case(case_name(file), source, path=file)


def _series_under(folder: Path) -> Iterator[Case]:
    tree = scan_tree(folder)
    yield from map(_series_case, tree.series)
    for parent, count in Counter(file.parent for file in tree.unreadable).items():
        problem = f"{count} DICOM files in one folder are truncated or damaged. Export them again."
        yield Case(f"damaged-{_tag(str(parent.relative_to(folder)))}", "DICOM files", problem=problem)


def _series_case(series: CtSeries) -> Case:
    return Case(_patient_id(series) or f"ct-{_tag(series.selector)}", f"series {series.selector}", series=series)


def _patient_id(series: CtSeries) -> str:
    """Empty where the ID could be, or hold, the patient's name."""
    name = text(open_dataset(series.files[0], stop_before_pixels=True), "PatientName").casefold()
    words = [word for word in re.split(r"[\^=,_\s]+", name) if len(word) > 1 and not re.search(r"\d", word)]
    safe = re.search(r"\d", series.patient_id) and not any(word in series.patient_id.casefold() for word in words)
    return series.patient_id if safe else ""


def _listed(list_file: Path) -> Iterator[Case]:
    table = read_table(list_file, header_has=_PATH_COLUMNS)
    column = table.find(*_PATH_COLUMNS)
    if column is None and len(table.header) == 1:
        column = _PATH_COLUMNS[0]
        if is_volume_file(Path(table.header[0])) or _located(table.header[0], list_file).exists():
            table = replace(table, rows=(table.header, *table.rows), lines=(1, *table.lines))
        table = replace(table, header=(column,))
    paths = table.texts(column or _PATH_COLUMNS[0])
    names, selectors = (
        table.texts(found) if found else [""] * len(paths)
        for found in (table.find(*_NAME_COLUMNS), table.find("series"))
    )
    for line, cell, name, selector in zip(table.lines, paths, names, selectors, strict=True):
        case = _listed_case(cell, selector, list_file, line)
        yield replace(case, name=name or case.name)


def _listed_case(cell: str, selector: str, list_file: Path, line: int) -> Case:
    path, unread = _located(cell, list_file), Case(f"line-{line}", f"line {line}")
    if is_volume_file(path):
        return replace(_volume_case(path, cell), problem="" if path.exists() else "The file does not exist.")
    if not cell or not path.exists():
        return replace(unread, problem="Its path is empty or does not exist. Paths start at the list's folder.")
    try:
        return _series_case(find_series(path, selector or None))
    except InputError as error:
        return replace(unread, problem=str(error).replace("with --series", "in a 'series' column"))


def _located(cell: str, list_file: Path) -> Path:
    return list_file.parent / cell.replace("\\", "/")


def _named_apart(cases: list[Case]) -> list[Case]:
    """Namesakes get a tag from their source, so that it does not change when other cases come or go."""
    names = [_UNSAFE_IN_A_NAME.sub("_", case.name) for case in cases]
    counts, taken, named = Counter(name.casefold() for name in names), Counter[str](), []
    for case, name in zip(cases, names, strict=True):
        if counts[name.casefold()] > 1 or _RESERVED_NAME.fullmatch(name) or len(name.encode()) > 4 * _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME].replace('.', '_')}-{_tag(case.source)}"
        taken[name.casefold()] += 1
        repeat = taken[name.casefold()]
        named.append(replace(case, name=name if repeat == 1 else f"{name}-{repeat}"))
    return named


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
