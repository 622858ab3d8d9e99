"""The user's tables of patients, and dividing the patients into training, validation and test, and into folds."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.settings import Settings
from LungCancerSegLib.cohort.patients import CASE_COLUMNS, PATIENT_COLUMNS, patient_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table

Partition = Literal["training", "validation", "test"]


def read_exclusions(path: Path) -> set[str]:
    """The keys in a list with one ID a line, or in a table's patient or case column."""
    table = read_table(path, header_has=(*PATIENT_COLUMNS, *CASE_COLUMNS))
    if column := table.find(*PATIENT_COLUMNS, *CASE_COLUMNS):
        return {patient_key(cell) for cell in table.texts(column) if cell}
    if len(table.header) > 1 and table.rows:
        raise InputError(f"{path.name} has several columns, and none is named 'patient'. Name the ID column 'patient'.")
    return {patient_key(cell) for row in (table.header, *table.rows) for cell in row if cell}


def read_patient_names(paths: Sequence[Path]) -> dict[str, str]:
    """Each case's patient, by the case's key, from tables with a patient column and a column of cases."""
    names: dict[str, str] = {}
    for path in paths:
        for case, patient in _cases_and_patients(path):
            if patient_key(names.setdefault(patient_key(case), patient)) != patient_key(patient):
                raise InputError(f"{path.name} gives the case {case} two patients. Keep one.")
    return names


def _cases_and_patients(path: Path) -> list[tuple[str, str]]:
    table = read_table(path, header_has=PATIENT_COLUMNS)
    patient_column, case_column = table.find(*PATIENT_COLUMNS), table.find(*CASE_COLUMNS)
    if patient_column and not case_column and len(table.header) == 2:
        first, second = table.header
        case_column = second if table.texts(first) == table.texts(patient_column) else first
    if not (patient_column and case_column):
        raise InputError(f"{path.name} must have the columns 'case' and 'patient'. Add a header row that names them.")
    rows = list(filter(all, zip(table.texts(case_column), table.texts(patient_column), strict=True)))
    if not rows:
        raise InputError(f"{path.name} has no row with both a case and a patient. Fill it in, or leave it out.")
    return rows


def shuffled(keys: Iterable[str], seed: int) -> list[str]:
    """An order that depends only on the seed and the keys, on every machine and in every release."""
    return sorted(set(keys), key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())


def split(datasets: Sequence[Iterable[str]], shares: Mapping[Partition, float], seed: int) -> dict[str, Partition]:
    """Each patient's partition. Each in turn takes its share of those that are left, evenly from every dataset."""
    parts: dict[str, Partition] = {}
    left = []
    for keys in datasets:
        left.append([key for key in shuffled(keys, seed) if key not in parts])
        parts |= dict.fromkeys(left[-1], "training")
    for part, share in shares.items():
        counts = [round(share * len(keys)) for keys in left]
        if share and left and not any(counts):
            counts[left.index(max(left, key=len))] = 1
        for keys, count in zip(left, counts, strict=True):
            parts |= dict.fromkeys(keys[:count], part)
            del keys[:count]
    return parts


@dataclass(frozen=True)
class Fold:
    """One fold, numbered from 1. The `held_out` scans must shape nothing of its model."""

    number: int
    training: list[PreparedScan]
    validation: list[PreparedScan]
    held_out: list[PreparedScan]


def divided_by_patient(datasets: Sequence[Sequence[PreparedScan]], count: int, seed: int) -> list[list[PreparedScan]]:
    """The scans in so many groups, by patient and evenly from each dataset."""
    patients = dict.fromkeys(key for scans in datasets for key in shuffled(map(_patient, scans), seed))
    group_of = {key: index % count for index, key in enumerate(patients)}
    return [
        [scan for scans in datasets for scan in scans if group_of[_patient(scan)] == group] for group in range(count)
    ]


def folds_of(
    training: list[PreparedScan], validation: list[PreparedScan], datasets: Sequence[Path], settings: Settings
) -> list[Fold]:
    """The run's folds. Validation patients are held out too, so the folds do not depend on their share."""
    if settings.folds == "all":
        return []
    scans = [*training, *validation]
    if (patients := len(set(map(_patient, scans)))) < settings.folds:
        raise InputError(f"{patients} patients cannot fill {settings.folds} folds. Add --set folds=all.")
    by_dataset = [[scan for scan in scans if scan.source.dataset == str(path)] for path in dict.fromkeys(datasets)]
    folds = []
    for number, held_out in enumerate(divided_by_patient(by_dataset, settings.folds, settings.seed), 1):
        unseen = set(map(_patient, held_out))
        rest = [scan for scan in scans if _patient(scan) not in unseen]
        validating = set(map(_patient, validation)) - unseen or _drawn_for_validation(rest, settings)
        own = [scan for scan in rest if _patient(scan) not in validating]
        if not any(len(scan.tumour_voxels) for scan in own):
            raise InputError(f"Fold {number} has no tumour left to train on. Add data, or add --set folds=all.")
        folds.append(Fold(number, own, [scan for scan in rest if _patient(scan) in validating], held_out))
    return folds


def _drawn_for_validation(scans: Sequence[PreparedScan], settings: Settings) -> set[str]:
    parts = split([map(_patient, scans)], {"validation": settings.validation_share}, settings.seed)
    return {patient for patient, part in parts.items() if part == "validation"}


def _patient(scan: PreparedScan) -> str:
    return patient_key(scan.source.patient)
