"""Who takes part: each cohort on its own, and all of them pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungcancerseg_study.output import StudyFolder
from lungcancerseg_study.radiomics.families import feature_sets
from lungcancerseg_study.radiomics.tables import AUTOMATIC_FILE, MANUAL_FILE, read_features, read_splits
from lungcancerseg_study.survival.clinical import Patient
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.cohort.splits import UNKNOWN
from LungCancerSegLib.errors import InputError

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
