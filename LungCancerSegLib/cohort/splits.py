"""Whether a model was trained on a case's patient. "Held out" is said only where that is known."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Final, Literal

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.networks.manifest import Manifest

PatientSplit = Literal["held out", "trained on", "unknown"]
HELD_OUT: Final = "held out"
TRAINED_ON: Final = "trained on"
UNKNOWN: Final = "unknown"

IN_TRAINING_SET: dict[PatientSplit, bool | None] = {TRAINED_ON: True, HELD_OUT: False, UNKNOWN: None}
"""As report.json and summary.csv say it."""

UNLISTED_PATIENTS = "(others, not listed)"
"""An entry of a manifest's `training_patients` that says that the list is incomplete."""

_IMPORTED_ARCHITECTURE = "nnunet"
_NAMELESS = re.compile(r"ct_[0-9a-f]{8}")


def split_of(case: Case, manifest: Manifest) -> PatientSplit:
    listed = _keys(manifest.training_patients)
    if not case.keys.isdisjoint(listed):
        return TRAINED_ON
    # A scan without a usable patient ID is named after its series, so its patient's other scans have other names.
    nameless = _NAMELESS.fullmatch(patient_key(case.name)) and any(map(_NAMELESS.fullmatch, listed))
    return HELD_OUT if lists_every_patient(manifest) and not nameless else UNKNOWN


def lists_every_patient(manifest: Manifest) -> bool:
    """Nobody knows whom an imported network was trained on, even after fine-tuning or inside an ensemble."""
    imported = any(member.architecture.kind == _IMPORTED_ARCHITECTURE for member in manifest.members.values())
    return bool(manifest.training_patients) and UNLISTED_PATIENTS not in manifest.training_patients and not imported


def inherited_patients(manifests: Iterable[Manifest]) -> set[str]:
    """The training patients of a model that is made from these."""
    patients: set[str] = set()
    for manifest in manifests:
        patients.update(manifest.training_patients)
        if not lists_every_patient(manifest):
            patients.add(UNLISTED_PATIENTS)
    return patients


def headline_splits(splits: Iterable[str]) -> set[str]:
    """The splits that headline figures come from: never the model's training patients, unless there are no others."""
    return set(splits) - {TRAINED_ON} or {TRAINED_ON}


@lru_cache(maxsize=4)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(patient_key, names))
