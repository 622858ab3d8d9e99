"""Who takes part, read from the output of `features`: each cohort on its own, and all of them pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungcancerseg_study.output import AUTOMATIC_FILE, CASES_FILE, MANUAL_FILE, StudyFolder
from lungcancerseg_study.radiomics.families import feature_sets
from lungcancerseg_study.survival.clinical import Patient
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.cohort.splits import HELD_OUT, TRAINED_ON, UNKNOWN
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table

MANUAL, AUTOMATIC = "manual", "automatic"
POOLED = "All cohorts pooled"
NO_RECORD, NO_MANUAL, NO_AUTOMATIC = "No clinical record.", "No manual features.", "No automatic features."


@dataclass(frozen=True)
class Participant:
    """A case of the features folder. `reason` says why it is left out."""

    name: str
    cohort: str
    alive: bool | None
    split: str
    reason: str


@dataclass(frozen=True, eq=False)
class Population:
    """The patients of one analysis. `features` holds [patient, feature] by feature set, then by contour."""

    name: str
    members: list[Participant]
    features: dict[str, dict[str, np.ndarray]]

    @property
    def alive(self) -> np.ndarray:
        return np.array([member.alive for member in self.members], bool)

    @property
    def cohorts(self) -> np.ndarray:
        return np.array([member.cohort for member in self.members])

    @property
    def smaller_class(self) -> int:
        return int(np.bincount(self.alive, minlength=2).min())


def read_populations(folder: Path, patients: Mapping[str, Patient]) -> tuple[list[Participant], list[Population]]:
    """Every case, and the populations of those that can take part."""
    study = StudyFolder(folder, "features").record()
    tables = {MANUAL: read_features(folder / MANUAL_FILE)}
    if (folder / AUTOMATIC_FILE).exists():
        tables[AUTOMATIC] = read_features(folder / AUTOMATIC_FILE)
        if tables[AUTOMATIC].features != tables[MANUAL].features:
            raise InputError(f"{MANUAL_FILE} and {AUTOMATIC_FILE} have different columns. Give both the same ones.")
    present = {contour: set(map(patient_key, table.cases)) for contour, table in tables.items()}
    splits = read_splits(folder, study.format_version)
    names = {patient_key(name): name for name in (*tables[MANUAL].cases, *splits)}
    members = [
        _member(name, patients.get(key), splits.get(name, UNKNOWN), [c for c in tables if key not in present[c]])
        for key, name in sorted(names.items())
    ]
    if all(member.reason == NO_RECORD for member in members):
        raise InputError(f"The clinical tables list none of the cases, such as '{min(splits)}'. Check the ID column.")
    sets = feature_sets(tables[MANUAL].features)

    def population(name: str, chosen: list[Participant]) -> Population:
        rows = {contour: table.rows_of([member.name for member in chosen]) for contour, table in tables.items()}
        by_set = {set_: {contour: rows[contour][:, columns] for contour in rows} for set_, columns in sets.items()}
        return Population(name, chosen, by_set)

    return members, [population(name, chosen) for name, chosen in _grouped(members)]


def _member(name: str, patient: Patient | None, split: str, lacking: Sequence[str]) -> Participant:
    if patient is None:
        return Participant(name, "", None, split, NO_RECORD)
    missing = {MANUAL: NO_MANUAL, AUTOMATIC: NO_AUTOMATIC}[lacking[0]] if lacking else ""
    return Participant(name, patient.cohort, patient.alive, split, patient.reason or missing)


def _grouped(members: Sequence[Participant]) -> list[tuple[str, list[Participant]]]:
    included = [member for member in members if not member.reason]
    cohorts = sorted({member.cohort for member in included})
    groups = [(cohort, [member for member in included if member.cohort == cohort]) for cohort in cohorts]
    return [*groups, (POOLED, included)] if len(cohorts) > 1 else groups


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
