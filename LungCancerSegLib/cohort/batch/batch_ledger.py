"""Keeping account of a running batch, in a folder that may hold earlier runs and other cohorts."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from msgspec.structs import replace

from LungCancerSegLib.cohort.batch.batch_case import NoResult, PlannedCase
from LungCancerSegLib.cohort.batch.batch_folder import (
    ct_fingerprint_in,
    lungs_fingerprint_in,
    result_fingerprint,
    was_made_from,
)
from LungCancerSegLib.cohort.batch.batch_record import (
    SUMMARY_FILE,
    SUPERSEDED,
    BatchEntry,
    read_record,
    write_record,
    write_summary,
)
from LungCancerSegLib.cohort.batch.locations import CtLocation, locations_folder, read_location, write_location
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.execution import Outcome
from LungCancerSegLib.cohort.finding import SERIES_SOURCE, short_hash
from LungCancerSegLib.cohort.fingerprint import stamp_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.outputs.case_folder import read_report
from LungCancerSegLib.outputs.case_report import CaseReport

_LOCK_FILE = ".lock"
_SECONDS_BETWEEN_SAVES = 2


class BatchLedger:
    """Keeps batch.json, summary.csv and the CTs' locations up to date while a batch runs.

    It writes nothing before `follow_renamed` or `add`, so a run that cannot start leaves the folder as it was.
    `location_failure` says why the locations could not be written, if so.
    """

    def __init__(self, folder: Path, source: Path, plans: Sequence[PlannedCase], model: Model) -> None:
        cases = [plan.case for plan in plans]
        self._folder, self._cohort, self._model = folder, short_hash(str(source.resolve())), model
        self._saved_at: float | None = None
        self._plans, self._unsaved = {plan.case.name: plan for plan in plans}, False
        self.location_failure = ""
        earlier = {entry.name.casefold(): entry for entry in read_record(folder)}
        if (folder / SUMMARY_FILE).exists() and not any(entry.source for entry in earlier.values()):
            raise InputError(f"{folder} holds a {SUMMARY_FILE} that 'batch' did not write. Choose another -o.")
        self._reports = {key: read_report(folder / entry.name) for key, entry in earlier.items()}
        self._stamps = {case.name: stamp_of(case.files) for case in cases if not case.error}
        own = {case.name.casefold(): case for case in cases}
        shared = [(case, earlier[key]) for key, case in own.items() if key in earlier]
        # A cohort whose scans turn up under another path has moved there, or a part of it is being run.
        moved_cohorts = {entry.cohort for case, entry in shared if entry.cohort != self._cohort and self._adopts(case)}
        self._entries = {
            key: self._entry_of_absent_case(entry, moved_cohorts)
            for key, entry in earlier.items()
            if key not in own and (entry.status != "stale" or (folder / entry.name).exists())
        }
        self._require_same_lungs(plans[0].given_lungs)
        for plan in plans:
            key = plan.case.name.casefold()
            self._entries[key] = self._starting_entry(plan, earlier.get(key))

    def follow_renamed(self) -> None:
        """Gives the folder of each scan that has a new name that name, with all that is in it. Call before any case."""
        cases = [plan.case for plan in self._plans.values()]
        new = [case for case in cases if not case.error and not (self._folder / case.name).exists()]
        files = {tuple(map(str, case.files)) for case in new}
        given_up = [
            (entry, report)
            for key, entry in self._entries.items()
            if entry.name not in self._plans and (report := self._reports[key]) and self._is_given_up(entry, files)
        ]
        for entry, case in _renamed_cases(given_up, new):
            try:
                (self._folder / entry.name).rename(self._folder / case.name)
            except OSError:  # as on Windows, while a file in it is open. The scan is then segmented again.
                continue
            old, key = entry.name.casefold(), case.name.casefold()
            self._reports[key] = report = self._reports.pop(old)
            self._locate(case, report.fingerprint if report else "")
            reason = f"{SUPERSEDED} Its scan is now the case '{case.name}'."
            self._entries[old] = replace(entry, status="stale", reason=reason)
            self._entries[key], self._unsaved = self._starting_entry(self._plans[case.name], entry), True

    def add(self, outcome: Outcome[PlannedCase, CaseReport | NoResult]) -> BatchEntry:
        case, value = outcome.case.case, outcome.value or NoResult(outcome.failure, ScanRecord(), left_out=False)
        report, key = value if isinstance(value, CaseReport) else None, case.name.casefold()
        if isinstance(value, CaseReport):
            self._entries[key] = replace(self._entries[key], status="done", fingerprint=value.fingerprint)
        else:
            self._entries[key] = replace(
                self._entries[key],
                status="failed",
                reason=value.reason,
                left_out=value.left_out,
                fingerprint="",
                scan_sha256="".join(value.scan.sha256s[:1]),
                scan_place_mm=value.scan.place_mm,
            )
        self._reports[key], self._unsaved = report, True
        if not case.error:
            self._locate(case, report.fingerprint if report else "")
        if self._saved_at is None or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            # On Windows a file cannot be replaced while a spreadsheet has it open. That must not end the run.
            with suppress(PermissionError):
                self.save()
        return self._entries[key]

    def save(self) -> None:
        if self._unsaved:
            write_record(self._folder, list(self._entries.values()))
            write_summary(self._folder, [(entry, self._reports.get(key)) for key, entry in self._entries.items()])
            self._saved_at, self._unsaved = time.monotonic(), False

    def _require_same_lungs(self, given: bool) -> None:
        """Refuses to mix given and computed lungs, since all the folder's cases would be scored as one model's."""
        for entry in self._entries.values():
            if entry.status == "done" and entry.model_sha256 == self._model.sha256 and entry.given_lungs != given:
                raise InputError(
                    f"{self._folder} holds other cases, such as '{entry.name}', that were segmented with "
                    f"{'given' if entry.given_lungs else 'computed'} lungs. Choose another -o, or the same --lungs."
                )

    def _adopts(self, case: Case) -> bool:
        """Whether the result that another cohort has under this name is of this very scan. Raises if it is not."""
        report = self._reports[case.name.casefold()]
        if report and (case.error or not was_made_from(report, case.files, case.selector)):
            raise InputError(
                f"{self._folder} already holds a case '{case.name}' from another input, and its scan differs. "
                "Choose another -o, or move that case's folder away if this scan replaces it."
            )
        return report is not None

    def _entry_of_absent_case(self, entry: BatchEntry, moved_cohorts: set[str]) -> BatchEntry:
        """The entry of a case that this run does not have."""
        location = read_location(self._folder, entry.name) if entry.cohort in moved_cohorts else None
        gone = entry.cohort == self._cohort or (entry.cohort in moved_cohorts and not (location and location.exists()))
        return replace(entry, status="stale", reason=SUPERSEDED) if gone else entry

    def _is_given_up(self, entry: BatchEntry, files_of_this_run: set[tuple[str, ...]]) -> bool:
        """Whether no other cohort can still need this case under its name."""
        if entry.status == "stale":
            return True
        location = read_location(self._folder, entry.name)
        return location is not None and (not location.exists() or location.paths in files_of_this_run)

    def _starting_entry(self, plan: PlannedCase, earlier: BatchEntry | None) -> BatchEntry:
        """A case's entry at the start of this run. It stays done if the model, the CT and the lungs are unchanged."""
        case = plan.case
        location, report = read_location(self._folder, case.name), self._reports.get(case.name.casefold())
        unchanged = (
            earlier
            and report
            and location
            and report.model_sha256 == plan.job.model_sha256
            and (location.stamp, location.fingerprint) == (self._stamps.get(case.name), report.fingerprint)
            and lungs_fingerprint_in(report) == plan.lungs_fingerprint()
        )
        return BatchEntry(
            case.name,
            "done" if unchanged else "pending",
            source=case.source,
            cohort=self._cohort,
            split=plan.assignment.split,
            partition=plan.assignment.partition,
            fold=plan.assignment.fold,
            given_lungs=plan.given_lungs,
            model=self._model.name,
            model_sha256=self._model.sha256,
            fingerprint=report.fingerprint if unchanged and report else "",
        )

    def _locate(self, case: Case, fingerprint: str) -> None:
        location = CtLocation(tuple(map(str, case.files)), case.selector, self._stamps[case.name], fingerprint)
        try:
            write_location(self._folder, case.name, location)
        except (OSError, UnicodeError) as error:
            self.location_failure = f"{locations_folder(self._folder)} could not be written ({type(error).__name__})."


@contextmanager
def open_ledger(folder: Path, source: Path, plans: Sequence[PlannedCase], model: Model) -> Iterator[BatchLedger]:
    """A ledger that keeps other batches out of the folder. The system lifts the lock however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another batch is writing to {folder}. Wait for it, or choose another -o.") from error
    with held:
        ledger = BatchLedger(folder, source, plans, model)
        try:
            yield ledger
        finally:
            ledger.save()


def _renamed_cases(
    earlier: Iterable[tuple[BatchEntry, CaseReport]], cases: Iterable[Case]
) -> Iterator[tuple[BatchEntry, Case]]:
    """Pairs earlier entries with the cases whose files have the same contents. Each is paired at most once."""
    # A fingerprint depends on the model and the release, so a case's files are read once for each pair of those.
    waiting: dict[str, dict[tuple[str, str], dict[str, BatchEntry]]] = defaultdict(lambda: defaultdict(dict))
    for entry, report in earlier:
        made_with = report.model_sha256, report.software_version
        waiting[_series_in(entry.source)][made_with][ct_fingerprint_in(report)] = entry
    for case in cases:
        for made_with, entries in waiting[_series_in(case.source)].items():
            found = None
            with suppress(OSError):  # the case will fail, and say why
                found = entries.pop(result_fingerprint(case.files, case.selector, *made_with), None)
            if found:
                yield found, case
                break


def _series_in(source: str) -> str:
    """The source of a DICOM case, and empty for a volume file. Only cases of the same series need be compared."""
    return source if source.startswith(SERIES_SOURCE) else ""
