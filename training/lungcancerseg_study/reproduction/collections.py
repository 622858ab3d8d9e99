"""The public collections as they are downloaded, and the lists of their cases that the commands take."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from lungcancerseg_study.execution import cached
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.cohort.fingerprint import fingerprint, stamp_of
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table, write_table

RADIOMICS, RADIOGENOMICS, DECATHLON = "NSCLC-Radiomics", "NSCLC-Radiogenomics", "Task06_Lung"
CONTOURED_PATIENTS = {RADIOMICS: 422, RADIOGENOMICS: 144, DECATHLON: 63}

_CASES_TRIED = 3


@dataclass(frozen=True)
class Collection:
    """A collection's `cases`, one contoured CT for each patient, and the (case, reason) pairs `left_out`."""

    name: str
    cases: list[Case]
    left_out: list[tuple[str, str]]
    sha256: str = ""

    def fingerprinted(self, cache: Path) -> "Collection":
        """The collection with a hash of its content, which survives a move. Untouched files are read only once."""
        contents = []
        for case in tqdm(self.cases, f"Checksums of {self.name}", unit="case"):
            files = [*case.files, _reference_file(case)]
            content = cached(cache, stamp_of(files), str, partial(fingerprint, files, case.selector, release=""))
            contents.append((case.name, content))
        return replace(self, sha256=fingerprint([], sorted(contents), release=""))


@dataclass(frozen=True)
class CaseList:
    """A collection's cases as a CSV list; with `split_file`, only those that have one of the `statuses` there."""

    path: Path
    collection: Collection
    split_file: Path | None = None
    statuses: tuple[str, ...] = ()

    def write(self) -> None:
        cases = self.collection.cases
        if self.split_file:
            table = read_table(self.split_file)
            rows = zip(table.texts("case"), table.texts("status"), strict=True)
            chosen = {patient_key(name) for name, status in rows if status in self.statuses}
            cases = [case for case in cases if case.key in chosen]
        listed = [(case.name, os.path.commonpath(case.files), case.selector, _reference_file(case)) for case in cases]
        write_table(self.path, ("case", "ct", "series", "reference"), listed)


def find_collection(name: str, folder: Path) -> Collection:
    """Finds a collection's cases. Raises unless a CT and its contour can really be read."""
    print(f"Looking through {name}.", flush=True)
    try:
        found = find_cases(folder)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    counts = Counter(patient_key(case.patient) for case in found if not _why_unusable(case))
    cases, left_out = [], []
    for case in found:
        several = "Several of the patient's CTs have contours." if counts[patient_key(case.patient)] > 1 else ""
        if reason := _why_unusable(case) or several:
            left_out.append((case.name, reason))
        else:
            cases.append(replace(case, name=case.patient))
    if not cases:
        raise InputError(
            f"{name}: no CT under {folder} can be used. Give the whole download, with its contours. "
            "For example, {}: {}".format(*left_out[0])
        )
    _require_readable(name, cases)
    return Collection(name, cases, left_out)


def require_apart(collections: Sequence[Collection]) -> None:
    owners: dict[str, str] = {}
    for collection in collections:
        for case in collection.cases:
            if (owner := owners.setdefault(case.key, collection.name)) != collection.name:
                raise InputError(f"{case.name} is in both {owner} and {collection.name}. Give each its own folder.")


def _why_unusable(case: Case) -> str:
    return case.error or (case.reference.error if case.reference else "The CT has no contours.")


def _require_readable(name: str, cases: Sequence[Case]) -> None:
    failures = []
    for case in cases[:_CASES_TRIED]:
        assert case.reference
        try:
            case.reference.reference(case.read(), lambda _: None)
        except InputError as error:
            failures.append(f"{case.name}: {error}")
        else:
            return
    raise InputError(f"{name}: none of its first cases can be read. {failures[0]}")


def _reference_file(case: Case) -> Path:
    assert case.reference
    return case.reference.file
