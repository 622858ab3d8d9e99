"""Finding the scans of a run in its datasets, with a status and a reason for each."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import monotonic

from lungcancerseg_training.budget import Paused
from lungcancerseg_training.data.patients import Fold, Partition, read_exclusions, read_patient_names, split
from lungcancerseg_training.data.prepared import PreparedScan, prepare
from lungcancerseg_training.settings import LucaSettings, Settings
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.contours import PRIMARY_GTV, ContourSource, SeveralSegments
from LungCancerSegLib.cohort.datasets import labelled_images, sibling_folder
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.cohort.lungs import NO_LUNG_CONTOURS
from LungCancerSegLib.cohort.patients import linked_keys, patient_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import write_table
from LungCancerSegLib.networks.manifest import LungOrigin
from LungCancerSegLib.review.reviewed_batch import CaseReview, case_reviews, has_reviews

_MOST_THREADS = 8
_NOT_PAIRED = "No RTSTRUCT or SEG file belongs to it, or the list gives it no reference."
_LEAST_READING_S = 60
"""So that each call gets past the scans that earlier ones have read."""
_RADIOGENOMICS_KEY, _DECATHLON_KEY = re.compile(r"r01_\d{3}"), re.compile(r"lung_\d{3}")
_MAYBE_TWICE = "The Decathlon's patients are in NSCLC-Radiogenomics under other names. Give theirs with --patients."


@dataclass(frozen=True)
class Datasets:
    """What the user named. `patients` are tables that say which cases are the same patient."""

    training: Sequence[Path]
    test: Sequence[Path] = ()
    exclude: Path | None = None
    patients: Sequence[Path] = ()
    labels: Sequence[str] = ()
    lungs: LungOrigin | None = None


@dataclass
class Cohort:
    """A run's scans by partition. `lungs` says which lung masks they have, or is None if none are used."""

    used: dict[Partition, list[PreparedScan]] = field(
        default_factory=lambda: {"training": [], "validation": [], "test": []}
    )
    left_out: list[tuple[Case, str]] = field(default_factory=list)
    unmatched_exclusions: int = 0
    folds: list[Fold] = field(default_factory=list)
    lungs: LungOrigin | None = None

    def write_table(self, path: Path) -> None:
        fold_of = {scan.folder: str(fold.number) for fold in self.folds for scan in fold.held_out}
        entries = [
            (scan.source, str(part), " ".join(scan.facts.warnings), fold_of.get(scan.folder, ""))
            for part in self.used
            for scan in self.used[part]
        ]
        entries += [(case, "left out", reason, "") for case, reason in self.left_out]
        rows = sorted((case.patient, case.name, case.dataset, *rest) for case, *rest in entries)
        write_table(path, ("patient", "case", "dataset", "status", "reason", "fold"), rows)


def gather(
    datasets: Datasets,
    settings: Settings,
    cache: Path,
    check: Callable[[PreparedScan], None],
    seen: Iterable[str] = (),
    pause_at: float = math.inf,
) -> Cohort:
    """Prepares and splits the scans. `check` raises for an unusable one. An initial model has `seen` some patients."""
    cohort, seen_keys = Cohort(), set(map(patient_key, seen))
    table = read_patient_names(datasets.patients)
    offered, named_test = _cases(datasets, table)
    excluded = _excluded(datasets.exclude, offered + named_test, seen_keys, cohort)
    offered = _without(offered, excluded, "The patient is on the exclusion list.", cohort)
    unlinked = _unlinked_decathlon_keys(offered + named_test, table)
    offered, named_test = (_without(cases, unlinked, _MAYBE_TWICE, cohort) for cases in (offered, named_test))
    offered = _without(offered, _keys(named_test), "The patient is in the test data.", cohort)
    named_test = _without(named_test, seen_keys, "The initial model was trained on this patient.", cohort)
    cohort.lungs = datasets.lungs or (_lungs_at_hand(offered) if isinstance(settings, LucaSettings) else None)
    pause_at = max(pause_at, monotonic() + _LEAST_READING_S)
    scans = _prepared(offered, cache, check, cohort, pause_at)
    cohort.used["test"] = _prepared(named_test, cache, lambda _: None, cohort, pause_at)
    by_dataset = [
        [scan.source.patient.casefold() for scan in scans if scan.source.dataset == str(folder)]
        for folder in datasets.training
    ]
    shares: dict[Partition, float] = {
        "test": 0 if datasets.test else settings.test_share,
        "validation": settings.validation_share,
    }
    parts = split(by_dataset, shares, settings.seed)
    for scan in scans:
        part = parts[scan.source.patient.casefold()]
        cohort.used["training" if part == "test" and scan.source.keys & seen_keys else part].append(scan)
    return cohort


def _lungs_at_hand(cases: Sequence[Case]) -> LungOrigin:
    """Whether to use given or computed lungs. A structure set's are used only when they are asked for."""
    count = sum(bool(case.lungs and case.lungs.is_dedicated) for case in cases)
    if 0 < count < len(cases):
        raise InputError(
            f"Only {count} of {len(cases)} scans have a lung mask, and a model takes one kind. "
            "Add --lungs given to leave the others out, or --lungs computed to use none of the masks."
        )
    return "given" if count else "computed"


def _cases(datasets: Datasets, table: dict[str, str]) -> tuple[list[Case], list[Case]]:
    """The training and the test cases. All those of one patient get the same `patient`, and all of their keys."""
    training, test = (
        [case for folder in dict.fromkeys(folders) for case in find_sources(folder, datasets.labels, for_testing)]
        for folders, for_testing in ((datasets.training, False), (datasets.test, True))
    )
    linked = linked_keys(
        [*(case.keys for case in training + test), *({key, patient_key(name)} for key, name in table.items())]
    )
    own_names = defaultdict(list)
    for case in training + test:
        own_names[linked[case.key]].append(case.patient)

    def identified(case: Case) -> Case:
        keys = linked[case.key]
        patient = min([table[key] for key in keys if key in table] or own_names[keys])
        return replace(case, patient=patient, aliases=tuple(sorted(keys)))

    return list(map(identified, training)), list(map(identified, test))


def _keys(cases: Iterable[Case]) -> set[str]:
    return {key for case in cases for key in case.keys}


def _unlinked_decathlon_keys(cases: list[Case], table: dict[str, str]) -> set[str]:
    """The Decathlon's cases that could be another case's patient, and so lie on both sides of a split."""
    if not any(_is_of_radiogenomics(case) for case in cases):
        return set()
    return {case.key for case in cases if _DECATHLON_KEY.fullmatch(case.key) and case.key not in table}


def _is_of_radiogenomics(case: Case) -> bool:
    return not _DECATHLON_KEY.fullmatch(case.key) and any(map(_RADIOGENOMICS_KEY.fullmatch, case.keys))


def _excluded(path: Path | None, cases: list[Case], seen: set[str], cohort: Cohort) -> set[str]:
    """The keys to exclude. Listing one case, by any name or by its source, excludes all of its patient's."""
    listed = read_exclusions(path) if path else set()
    matched = [case for case in cases if case.keys & listed or patient_key(case.source) in listed]
    cohort.unmatched_exclusions = len(listed - _keys(matched) - {patient_key(case.source) for case in matched})
    if leaked := seen & (listed | _keys(matched)):
        raise InputError(
            f"The initial model was trained on {len(leaked)} excluded patient(s). Start from another, or none."
        )
    return _keys(matched)


def _without(cases: list[Case], keys: set[str], reason: str, cohort: Cohort) -> list[Case]:
    cohort.left_out += [(case, reason) for case in cases if case.keys & keys]
    return [case for case in cases if not case.keys & keys]


def _prepared(
    cases: list[Case], cache: Path, check: Callable[[PreparedScan], None], cohort: Cohort, pause_at: float
) -> list[PreparedScan]:
    scans, given = [], cohort.lungs == "given"
    cases = cases if given else [replace(case, lungs=None) for case in cases]
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as executor:
        for outcome in all_outcomes(partial(_checked, cache, check, given, pause_at), cases, executor, "Reading"):
            if isinstance(outcome.value, Paused):
                raise outcome.value
            if isinstance(outcome.value, SeveralSegments):
                raise InputError(f"{outcome.case.name}: {outcome.value}")
            if outcome.value:
                scans.append(outcome.value)
            else:
                cohort.left_out.append((outcome.case, outcome.failure))
    return sorted(scans, key=lambda scan: (scan.source.name, scan.folder.name))


def _checked(
    cache: Path, check: Callable[[PreparedScan], None], given_lungs: bool, pause_at: float, case: Case
) -> PreparedScan | SeveralSegments | Paused:
    """Prepares and checks a scan. Unnamed segments stop the whole run, since another mask's may be a lung."""
    if monotonic() > pause_at:
        return Paused()
    try:
        scan = prepare(case, cache)
    except SeveralSegments as error:
        return error
    if given_lungs and not case.lungs and scan.chest:
        raise InputError(NO_LUNG_CONTOURS)
    check(scan)
    return scan


def find_sources(dataset: Path, labels: Sequence[str] = (), for_testing: bool = False) -> list[Case]:
    """A dataset's cases, each with a reference, which may be unusable. `labels` are the tumour's names."""
    if has_reviews(dataset):
        return [replace(_reviewed_case(review), dataset=str(dataset)) for review in case_reviews(dataset)]
    if images := labelled_images(dataset, ("Ts", "", "Tr") if for_testing else ("", "Tr")):
        cases = find_cases(images[0])
        error = f"It has no file in {(sibling_folder(images[0], 'labels') or dataset).name}/."
    else:
        # Volumes further down are left alone: they may be another dataset's, or a test split.
        cases, error = [case for case in find_cases(dataset) if dataset.is_file() or not case.path], _NOT_PAIRED
    if not any(case.reference for case in cases):
        raise InputError(
            f"{dataset} is not a dataset. Give a folder that holds images/ and labels/, imagesTr/ and labelsTr/, "
            "or DICOM CTs with their RTSTRUCTs; a batch with saved reviews; or a list with the columns 'ct' and "
            "'reference'."
        )
    return [replace(case, dataset=str(dataset), reference=_tumour(case, error, labels)) for case in cases]


def _reviewed_case(review: CaseReview) -> Case:
    case = review.as_case()
    error = review.error or ("" if case.has_ct else "Its CT is no longer where 'batch' found it.")
    return replace(case, reference=ContourSource(error=error)) if error else case


def _tumour(case: Case, error: str, labels: Sequence[str]) -> ContourSource:
    """Chooses the tumour's contours. A structure set's only one may be the body, so it is never taken unnamed.

    The exception is NSCLC-Radiogenomics, whose files hold only the tumour, under names such as 'Heart'.
    """
    contours = case.reference or ContourSource(error=error)
    needs_a_name = contours.is_dicom and not _is_of_radiogenomics(case)
    return contours.choosing(labels or ([PRIMARY_GTV] if needs_a_name else []), "--label")
