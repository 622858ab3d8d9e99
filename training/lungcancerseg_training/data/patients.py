"""Who is who, and who is trained on. Patients are compared without regard to letter case."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import case_name
from LungCancerSegLib.files.tables import read_table

Role = Literal["training", "validation", "test"]

_PATIENT_COLUMNS = ("patient", "patient_id", "subject", "subject_id")
_ID_COLUMNS = (*_PATIENT_COLUMNS, "case", "case_id", "id")


def patient_key(name: str) -> str:
    return case_name(Path(name.replace("/", "_"))).casefold()


def read_exclusions(path: Path) -> set[str]:
    """The keys in a list with one ID a line, or in a table's patient or case column."""
    table = read_table(path, header_has=_ID_COLUMNS)
    if column := table.find(*_ID_COLUMNS):
        return {patient_key(cell) for cell in table.texts(column) if cell}
    if len(table.header) > 1 and table.rows:
        raise InputError(f"{path.name} has several columns, and none is named 'patient'. Name the one with the IDs so.")
    return {patient_key(cell) for row in (table.header, *table.rows) for cell in row if cell}


def read_patient_names(path: Path) -> dict[str, str]:
    """Each case's patient, by the case's key, from a table with a patient column and a column of cases."""
    table = read_table(path, header_has=_PATIENT_COLUMNS)
    column = table.find(*_PATIENT_COLUMNS)
    if column is None or len(table.header) < 2 or not (table.find("case") or len(table.header) == 2):
        raise InputError(f"{path.name} must have the columns 'case' and 'patient'. Add a header row that names them.")
    patients = table.texts(column)
    cases = (
        table.texts("case")
        if table.find("case")
        else [row[row[0] == name] for row, name in zip(table.rows, patients, strict=True)]
    )
    names: dict[str, str] = {}
    for case, patient in zip(cases, patients, strict=True):
        if patient and names.setdefault(patient_key(case), patient) != patient:
            raise InputError(f"{path.name} gives the case {case} two patients. Keep one.")
    return names


def shuffled(keys: Iterable[str], seed: int) -> list[str]:
    """An order that depends only on the seed and the keys, on every machine and in every release."""
    return sorted(set(keys), key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())


def split(datasets: Sequence[Iterable[str]], shares: Mapping[Role, float], seed: int) -> dict[str, Role]:
    """Each role in turn takes its share of the patients that are left, evenly from every dataset."""
    roles: dict[str, Role] = {}
    left = []
    for keys in datasets:
        left.append([key for key in shuffled(keys, seed) if key not in roles])
        roles |= dict.fromkeys(left[-1], "training")
    for role, share in shares.items():
        counts = [round(share * len(keys)) for keys in left]
        if share and left and not any(counts):
            counts[left.index(max(left, key=len))] = 1
        for keys, count in zip(left, counts, strict=True):
            roles |= dict.fromkeys(keys[:count], role)
            del keys[:count]
    return roles
