"""The datasets and sizes that cases are grouped by."""

import re
from collections.abc import Collection
from pathlib import Path

from LungCancerSegLib.cohort.patients import CASE_COLUMNS, PATIENT_COLUMNS, patient_key, without_channel
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import Table, read_table

ALL = "all"
SIZES = ("under 15 cm³", "15 to 60 cm³", "over 60 cm³")

_OTHER = "other"
_MOST_GUESSED_DATASETS = 8
_CASE_COLUMNS = (*CASE_COLUMNS, *PATIENT_COLUMNS)
_GROUPING_COLUMNS = ("dataset", "split", "group", "status", "partition")

Grouping = tuple[dict[str, str], str]
"""Each case's dataset by its key, and a sentence on where they come from."""


def size_of(volume_cm3: float) -> str:
    rounded = round(volume_cm3, 6)
    if rounded < 15:
        return SIZES[0]
    return SIZES[1] if rounded <= 60 else SIZES[2]


def datasets_by_name(names: Collection[str]) -> Grouping:
    """Groups by the name without its last number, 'LUNG1' for 'LUNG1-009'. One group if that gives many."""
    stems = {patient_key(name): re.sub(r"[-_. ]*\d+$", "", without_channel(name)) or _OTHER for name in names}
    if len(set(stems.values())) > _MOST_GUESSED_DATASETS:
        return dict.fromkeys(stems, _OTHER), "The cases' names show no datasets. To set some, give --groups."
    return stems, "A case's dataset is its name without the last number."


def datasets_by_table(names: Collection[str], path: Path, column: str | None = None) -> Grouping:
    """Groups by a column of a table. Cases that it lacks are 'other'."""
    table, keys = read_table(path, header_has=_CASE_COLUMNS), set(map(patient_key, names))
    cases, column = _case_names(table, keys), column or _only_grouping_column(table)
    listed: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for case, cell in zip(cases, table.texts(column), strict=True):
        dataset = spellings.setdefault(cell.casefold(), cell)
        if case and listed.setdefault(patient_key(case), dataset) != dataset:
            raise InputError(f"{path.name} puts {case} in two datasets. Keep one.")
    if not listed.keys() & keys:
        raise InputError(f"{path.name} lists none of the cases, such as '{min(names)}'. Check its 'case' column.")
    origin = f"The datasets are from the column '{column}' of {path.name}."
    if unlisted := sum(not listed.get(key) for key in keys):
        origin += f" It gives none for {unlisted} cases, which are '{_OTHER}'."
    return {key: listed.get(key) or _OTHER for key in keys}, origin


def _case_names(table: Table, keys: set[str]) -> list[str]:
    """The column 'case', or else the one that names the cases, if no other could be meant."""
    columns = {name: table.texts(name) for name in _CASE_COLUMNS if table.find(name)}
    if "case" in columns or not columns:
        return table.texts("case")
    readings = {
        name: [key if key in keys else "" for key in map(patient_key, cells)] for name, cells in columns.items()
    }
    fitting = [name for name, reading in readings.items() if any(reading)] or list(columns)
    if any(readings[name] != readings[fitting[0]] for name in fitting):
        raise InputError(f"The columns {' and '.join(fitting)} of {table.name} name different cases. Call one 'case'.")
    return columns[fitting[0]]


def _only_grouping_column(table: Table) -> str:
    named = [name for name in _GROUPING_COLUMNS if table.find(name)]
    if len(named) != 1:
        raise InputError(
            f"Choose the groups' column of {table.name} with --group-column. It has: {', '.join(table.header)}."
        )
    return named[0]
