"""Reading what `batch` wrote: each case's status, its CT and its result."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from LungCancerSegLib import __version__
from LungCancerSegLib.cohort.batch.batch_record import RECORD_FILE, SUMMARY_FILE, BatchEntry, CaseStatus, read_record
from LungCancerSegLib.cohort.batch.locations import CtLocation, locations_folder, read_location
from LungCancerSegLib.cohort.fingerprint import fingerprint, stamp_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.outputs.case_folder import SEGMENTATION_FILE, read_report, read_result, reported_scan
from LungCancerSegLib.outputs.case_report import CaseReport
from LungCancerSegLib.pipeline.result import Result

_BEFORE_LUNGS = "+"
_PENDING = "'batch' has not segmented it yet."
_CT_CHANGED = "Its CT has changed since it was segmented. Run 'batch' again."
_OTHER_RESULT = "Its folder holds another result than the one that 'batch' recorded. Run 'batch' again."
_FILES_GONE = "Its result's files are missing or damaged. Run 'batch' again."


@dataclass(frozen=True)
class BatchCase:
    """One case of a batch. `entry` is what the last run recorded; `state` also looks at the files as they are now."""

    batch: Path
    entry: BatchEntry

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def folder(self) -> Path:
        return self.batch / self.name

    def state(self) -> tuple[CaseStatus, str]:
        """The status, and the reason unless it is "done". The CT is read only if its files' sizes or dates changed."""
        if self.entry.status != "done":
            return self.entry.status, self.entry.reason or _PENDING
        report, location = self.report(), read_location(self.batch, self.name)
        if report is None:
            return "stale", _FILES_GONE
        if not self._is_from_last_run(report, location):
            return "stale", _OTHER_RESULT
        if location is None or not report.fingerprint or not location.exists():
            return "done", ""
        untouched = (location.stamp, location.fingerprint) == (stamp_of(location.files), report.fingerprint)
        if untouched or was_made_from(report, location.files, location.selector):
            return "done", ""
        return "stale", _CT_CHANGED

    def report(self) -> CaseReport | None:
        return read_report(self.folder)

    def scan(self) -> ScanRecord:
        """The scan that was segmented, or on which that failed. Empty if unknown."""
        if report := self.report():
            return reported_scan(self.folder, report)
        return ScanRecord(tuple(self.entry.scan_sha256.split()), place_mm=self.entry.scan_place_mm)

    def read_result(self) -> Result:
        """The case's result. Raises unless it is current."""
        status, reason = self.state()
        if status != "done":
            raise InputError(f"{self.name} has no current result. {reason}")
        return read_result(self.folder)

    def read_ct(self) -> Scan:
        """The case's CT. Raises if the case has a result and this is no longer the scan that was segmented."""
        location = read_location(self.batch, self.name)
        if location is None:
            folder = locations_folder(self.batch).name
            raise InputError(f"The folder {folder} does not say where the CT of {self.name} is. Run 'batch' again.")
        if not location.exists():
            raise InputError(f"The CT of {self.name} has been moved or deleted. Run 'batch' again on its new place.")
        scan = location.read()
        if self.report() and self.scan().contradicts(scan.identity.record):
            raise InputError(f"{self.name} has no current result. {_CT_CHANGED}")
        return scan

    def _is_from_last_run(self, report: CaseReport, location: CtLocation | None) -> bool:
        """Whether the report is the one that the batch recorded, by its fingerprint where that was recorded."""
        expected = self.entry.fingerprint or (location.fingerprint if location else "")
        return report.fingerprint == expected if expected else bool(report.fingerprint) or not self.entry.cohort


def batch_cases(folder: str | PathLike[str]) -> list[BatchCase]:
    """The batch's cases, in the order of the summary. The batch may be running meanwhile."""
    folder = Path(folder).absolute()
    if not is_batch_folder(folder):
        raise InputError(f"{folder} is not the output of 'batch'. Choose the folder that holds {SUMMARY_FILE}.")
    return [BatchCase(folder, entry) for entry in read_record(folder)]


def is_batch_folder(folder: Path) -> bool:
    return (folder / RECORD_FILE).is_file() or any(folder.glob(f"*/{SEGMENTATION_FILE}"))


def result_fingerprint(
    files: Iterable[Path], selector: str | None, model_sha256: str, release: str = __version__, lungs: str = ""
) -> str:
    """The hash of all that a result depends on. Given `lungs` are appended, so the CT can be recognised alone."""
    return fingerprint(files, (model_sha256, selector), release) + (_BEFORE_LUNGS + lungs if lungs else "")


def lungs_fingerprint_in(report: CaseReport) -> str:
    return report.fingerprint.partition(_BEFORE_LUNGS)[2]


def ct_fingerprint_in(report: CaseReport) -> str:
    return report.fingerprint.partition(_BEFORE_LUNGS)[0]


def was_made_from(report: CaseReport, files: Iterable[Path], selector: str | None) -> bool:
    """Whether the report is of these very files, whichever model and release made it."""
    made_with = (report.model_sha256, report.software_version, lungs_fingerprint_in(report))
    try:
        return report.fingerprint == result_fingerprint(files, selector, *made_with)
    except OSError:
        return False
