"""Whether a model was trained on a case's patient. "Held out" is said only where that is known."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Final, Literal

from msgspec.structs import replace

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.networks.manifest import Manifest

PatientSplit = Literal["held out", "trained on", "unknown"]
HELD_OUT: Final = "held out"
TRAINED_ON: Final = "trained on"
UNKNOWN: Final = "unknown"

PatientPartition = Literal["training", "validation", "training or validation", "test", "unknown"]
"""Finer than a split: "trained on" is one of the first three, and "held out" is "test"."""
TRAINING: Final = "training"
VALIDATION: Final = "validation"
TRAINING_OR_VALIDATION: Final = "training or validation"
TEST: Final = "test"

PARTITION_OF: dict[PatientSplit, PatientPartition] = {
    TRAINED_ON: TRAINING_OR_VALIDATION,
    HELD_OUT: TEST,
    UNKNOWN: UNKNOWN,
}
"""The partition to give where only the split is known."""

IN_TRAINING_SET: dict[PatientSplit, bool | None] = {TRAINED_ON: True, HELD_OUT: False, UNKNOWN: None}
"""A split as report.json and summary.csv state it."""

UNLISTED_PATIENTS = "(others, not listed)"
"""An entry of a manifest's `training_patients` that says that the list is incomplete."""

_IMPORTED_ARCHITECTURE = "nnunet"
_NAMELESS = re.compile(r"ct_[0-9a-f]{8}")


@dataclass(frozen=True)
class SplitAssignment:
    """What a case is to the model that segments it: the fold with this number, or else the whole model."""

    split: PatientSplit
    partition: PatientPartition
    fold: int | None = None


def split_assignment_of(case: Case, manifest: Manifest, folds: Sequence[Manifest] = ()) -> SplitAssignment:
    """A case's split and partition. A training patient gets a fold that never saw them, if there is one."""
    split = split_of(case, manifest)
    if split != TRAINED_ON:
        return SplitAssignment(split, PARTITION_OF[split])
    for number, fold in enumerate(folds, 1):
        if (own := split_of(case, fold)) != TRAINED_ON:
            return SplitAssignment(own, PARTITION_OF[own], number)
    if manifest.validation_patients is None:
        return SplitAssignment(split, TRAINING_OR_VALIDATION)
    only_validated = case.keys & _keys(manifest.training_patients) <= _keys(manifest.validation_patients)
    return SplitAssignment(split, VALIDATION if only_validated else TRAINING)


def split_of(case: Case, manifest: Manifest) -> PatientSplit:
    listed = _keys(manifest.training_patients)
    if not case.keys.isdisjoint(listed):
        return TRAINED_ON
    # A scan without a usable patient ID is named after its series, so its patient's other scans have other names.
    nameless = _NAMELESS.fullmatch(patient_key(case.name)) and any(map(_NAMELESS.fullmatch, listed))
    return HELD_OUT if lists_every_patient(manifest) and not nameless else UNKNOWN


def lists_every_patient(manifest: Manifest) -> bool:
    """Whether all training patients are known. They never are for an imported network, even after fine-tuning."""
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


def with_patients_of(manifest: Manifest, sources: Sequence[Manifest]) -> Manifest:
    """The manifest with the patients of the models that it is made from.

    A patient stays a validation patient only if none of the sources may have trained on them.
    """
    trained = {
        key for source in sources for key in _keys(source.training_patients) - _keys(source.validation_patients or ())
    }
    validated = {name for source in sources for name in source.validation_patients or ()}
    validation = tuple(sorted(name for name in validated if patient_key(name) not in trained))
    return replace(
        manifest,
        training_patients=tuple(sorted(inherited_patients(sources))),
        validation_patients=None if all(source.validation_patients is None for source in sources) else validation,
    )


def headline_splits(splits: Iterable[str]) -> set[str]:
    """The splits that headline figures come from: never the model's training patients, unless there are no others."""
    return set(splits) - {TRAINED_ON} or {TRAINED_ON}


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(patient_key, names))
