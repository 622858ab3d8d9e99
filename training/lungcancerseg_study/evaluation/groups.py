"""The datasets and sizes that cases are grouped by."""

import re
from collections.abc import Collection
from pathlib import Path

from LungCancerSegLib.cohort.patients import CASE_COLUMNS, PATIENT_COLUMNS, patient_key, without_channel
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table

ALL = "all"
SIZES = ("under 15 cm³", "15 to 60 cm³", "over 60 cm³")

_OTHER = "other"
_MOST_GUESSED_DATASETS = 8
_CASE_COLUMNS, _DATASET_COLUMNS = (*CASE_COLUMNS, *PATIENT_COLUMNS), ("dataset", "split", "group")


def size_of(volume_cm3: float) -> str:
    rounded = round(volume_cm3, 6)
    return SIZES[(rounded >= 15) + (rounded > 60)]


def datasets_by_name(names: Collection[str]) -> dict[str, str]:
    """By case key: the name without its last number, 'LUNG1' for 'LUNG1-009'. One dataset if that gives many."""
    stems = {patient_key(name): re.sub(r"[-_. ]*\d+$", "", without_channel(name)) or _OTHER for name in names}
    return stems if len(set(stems.values())) <= _MOST_GUESSED_DATASETS else dict.fromkeys(stems, _OTHER)


def datasets_by_table(names: Collection[str], path: Path) -> dict[str, str]:
    """By case key. Cases that the table lacks are 'other'."""
    table = read_table(path, header_has=_CASE_COLUMNS)
    cases, datasets = (table.texts(table.find(*choices) or choices[0]) for choices in (_CASE_COLUMNS, _DATASET_COLUMNS))
    listed: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for case, cell in zip(cases, datasets, strict=True):
        dataset = spellings.setdefault(cell.casefold(), cell)
        if case and listed.setdefault(patient_key(case), dataset) != dataset:
            raise InputError(f"{path.name} puts {case} in two datasets. Keep one.")
    if not listed.keys() & set(map(patient_key, names)):
        raise InputError(f"{path.name} lists none of the cases, such as '{min(names)}'. Check its 'case' column.")
    return {key: listed.get(key) or _OTHER for key in map(patient_key, names)}
