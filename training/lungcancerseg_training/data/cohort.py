"""Assembling the scans of a run, with a status and a reason for each."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from lungcancerseg_training.data.patients import Role, patient_key, read_exclusions, read_patient_names, split
from lungcancerseg_training.data.prepared import PreparedScan, prepare
from lungcancerseg_training.data.sources import Source, find_sources
from lungcancerseg_training.settings import Settings
from LungCancerSegLib.cohort.execution import run_cases
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import write_table

_MOST_THREADS = 8


@dataclass(frozen=True)
class Datasets:
    """What the user named. `patients` is a table that says which cases are the same patient."""

    training: Sequence[Path]
    test: Sequence[Path] = ()
    exclude: Path | None = None
    patients: Path | None = None
    labels: Sequence[str] = ()


@dataclass
class Cohort:
    used: dict[Role, list[PreparedScan]] = field(default_factory=lambda: {"training": [], "validation": [], "test": []})
    left_out: list[tuple[Source, str]] = field(default_factory=list)
    unmatched_exclusions: int = 0

    def write_table(self, path: Path) -> None:
        entries = [
            (scan.source, str(role), " ".join(scan.facts.warnings)) for role in self.used for scan in self.used[role]
        ]
        entries += [(source, "left out", reason) for source, reason in self.left_out]
        rows = sorted((source.patient, source.case.name, source.dataset, *rest) for source, *rest in entries)
        write_table(path, ("patient", "case", "dataset", "status", "reason"), rows)


def gather(
    datasets: Datasets, settings: Settings, cache: Path, check: Callable[[PreparedScan], None], seen: Iterable[str] = ()
) -> Cohort:
    """`check` raises for a scan that the method cannot learn from. An initial model has `seen` some patients."""
    cohort, seen_keys = Cohort(), set(map(patient_key, seen))
    names = read_patient_names(datasets.patients) if datasets.patients else {}
    offered, named_test = (
        _sources(datasets.training, datasets, names, False),
        _sources(datasets.test, datasets, names, True),
    )
    excluded = _excluded(datasets.exclude, offered + named_test, seen_keys, cohort)
    test_keys = {_key(source) for source in named_test}
    offered = _without(offered, excluded, "The patient is on the exclusion list.", cohort)
    offered = _without(offered, test_keys, "The patient is in the test data.", cohort)
    named_test = _without(named_test, seen_keys, "The initial model was trained on this patient.", cohort)
    scans = _prepared(offered, cache, check, cohort)
    cohort.used["test"] = _prepared(named_test, cache, lambda _: None, cohort)
    by_dataset = [
        [_key(scan.source) for scan in scans if scan.source.dataset == str(folder)] for folder in datasets.training
    ]
    shares: dict[Role, float] = {
        "test": 0 if datasets.test else settings.test_share,
        "validation": settings.validation_share,
    }
    roles = split(by_dataset, shares, settings.seed)
    for scan in scans:
        role = roles[_key(scan.source)]
        cohort.used["training" if role == "test" and _key(scan.source) in seen_keys else role].append(scan)
    return cohort


def _key(source: Source) -> str:
    return patient_key(source.patient)


def _sources(folders: Sequence[Path], datasets: Datasets, names: dict[str, str], for_testing: bool) -> list[Source]:
    return [
        replace(source, patient=names.get(patient_key(source.case.name), source.patient))
        for folder in dict.fromkeys(folders)
        for source in find_sources(folder, datasets.labels, for_testing)
    ]


def _excluded(path: Path | None, sources: list[Source], seen: set[str], cohort: Cohort) -> set[str]:
    """Listing one case excludes all of its patient's."""
    listed = read_exclusions(path) if path else set()
    matched = {name: _key(source) for source in sources for name in _aliases(source) if name in listed}
    cohort.unmatched_exclusions = len(listed - set(matched))
    if leaked := seen & (listed | set(matched.values())):
        raise InputError(
            f"The initial model was trained on {len(leaked)} excluded patient(s). Start from another, or none."
        )
    return set(matched.values())


def _aliases(source: Source) -> set[str]:
    return {patient_key(name) for name in (source.patient, source.case.source, *source.case.aliases)}


def _without(sources: list[Source], keys: set[str], reason: str, cohort: Cohort) -> list[Source]:
    cohort.left_out += [(source, reason) for source in sources if _key(source) in keys]
    return [source for source in sources if _key(source) not in keys]


def _prepared(
    sources: list[Source], cache: Path, check: Callable[[PreparedScan], None], cohort: Cohort
) -> list[PreparedScan]:
    scans = []
    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    for outcome in (
        run_cases(partial(_checked, cache, check), sources, threads=threads, label="Reading") if sources else ()
    ):
        if outcome.value:
            scans.append(outcome.value)
        else:
            cohort.left_out.append((outcome.case, outcome.case.case.without_dicom_paths(outcome.failure)))
    _require_one_structure(scans)
    return sorted(scans, key=lambda scan: (scan.source.case.name, scan.folder.name))


def _checked(cache: Path, check: Callable[[PreparedScan], None], source: Source) -> PreparedScan:
    scan = prepare(source, cache)
    check(scan)
    return scan


def _require_one_structure(scans: list[PreparedScan]) -> None:
    """Otherwise a lung or a node would be learnt as tumour."""
    for scan in scans:
        if not scan.source.tumour and len(scan.facts.structures) > 1:
            names = ", ".join(f"'{name}'" for name in scan.facts.structures)
            raise InputError(f"{scan.source.case.name} has the structures {names}. Name the tumour with --label NAME.")
