"""The tables that `features` writes, and `survival` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungcancerseg_study.contours import UNKNOWN, case_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table

CASES_FILE, MANUAL_FILE, AUTOMATIC_FILE = "cases.csv", "manual.csv", "automatic.csv"


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """`values` is [case, feature], NaN where a feature is undefined."""

    cases: tuple[str, ...]
    features: tuple[str, ...]
    values: np.ndarray

    def rows_of(self, cases: Sequence[str]) -> np.ndarray:
        rows = {case_key(case): row for row, case in enumerate(self.cases)}
        return self.values[[rows[case_key(case)] for case in cases]]


def read_features(path: Path) -> FeatureTable:
    table = read_table(path, header_has=["case"])
    cases = table.texts("case")
    if len(set(map(case_key, cases))) < len(cases):
        raise InputError(f"{path.name} lists a case twice, which would put it on both sides of a fold. Keep one.")
    features = tuple(column for column in table.header if column.casefold() != "case")
    return FeatureTable(tuple(cases), features, np.array([table.numbers(name) for name in features], float).T)


def read_splits(folder: Path) -> dict[str, str]:
    """By case name: whether the model that drew the automatic contour trained on the patient."""
    table = read_table(folder / CASES_FILE, header_has=["case"])
    return {case: split or UNKNOWN for case, split in zip(*map(table.texts, ("case", "split")), strict=True)}
