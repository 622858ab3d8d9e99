"""Recognising the scans of a batch that come back under new names, as when their patient gets a second CT."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from LungCancerSegLib.cohort.batch.batch_folder import ct_fingerprint_in, result_fingerprint
from LungCancerSegLib.cohort.batch.batch_record import BatchEntry
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.finding import SERIES_SOURCE
from LungCancerSegLib.outputs.case_report import CaseReport


def renamed_cases(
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
    """Empty for a volume file. A DICOM series keeps its source, so other series need not be read."""
    return source if source.startswith(SERIES_SOURCE) else ""
