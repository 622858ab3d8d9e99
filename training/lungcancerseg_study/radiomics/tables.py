"""The tables that `features` writes, and `survival` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.cohort.splits import HELD_OUT, TRAINED_ON, UNKNOWN
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table

CASES_FILE, MANUAL_FILE, AUTOMATIC_FILE = "cases.csv", "manual.csv", "automatic.csv"


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Features as `values` [case, feature], NaN where one is undefined."""

    cases: tuple[str, ...]
    features: tuple[str, ...]
    values: np.ndarray

    def rows_of(self, cases: Sequence[str]) -> np.ndarray:
        rows = {patient_key(case): row for row, case in enumerate(self.cases)}
        return self.values[[rows[patient_key(case)] for case in cases]]


def read_features(path: Path) -> FeatureTable:
    table = read_table(path, header_has=["case"])
    cases = table.texts("case")
    if len(set(map(patient_key, cases))) < len(cases):
        raise InputError(f"{path.name} lists a case twice, which would put it on both sides of a fold. Keep one.")
    features = tuple(column for column in table.header if column.casefold() != "case")
    return FeatureTable(tuple(cases), features, np.array([table.numbers(name) for name in features], float).T)


def read_splits(folder: Path, format_version: int) -> dict[str, str]:
    """Whether the model that drew each automatic contour trained on the patient, by case name.

    Format 1 says "held out" of any name that was not found, even in an empty list, so that is read as unknown.
    """
    table = read_table(folder / CASES_FILE, header_has=["case"])
    trusted = (TRAINED_ON, HELD_OUT) if format_version > 1 else (TRAINED_ON,)
    rows = zip(*map(table.texts, ("case", "split")), strict=True)
    return {case: split if split in trusted else UNKNOWN for case, split in rows}
