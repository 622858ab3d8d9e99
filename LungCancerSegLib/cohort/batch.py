"""Segmenting one case of a cohort, unless its result is already there."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from LungCancerSegLib.atomic import remove_abandoned_staging
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.reports.case_folder import RESULT_FILE, read_report, set_aside, write_result
from LungCancerSegLib.reports.case_report import CaseReport

# Cases take turns at the networks, which use every core or the whole GPU; meanwhile others are read and written.
_INFERENCE = threading.Lock()


@dataclass(frozen=True)
class BatchJob:
    """`model` is a shipped model's name or an absolute folder, as a worker on another machine would find it."""

    output: Path
    model: str
    model_sha256: str
    device: str


def segment_case(job: BatchJob, case: Case) -> CaseReport:
    folder = job.output / case.name
    remove_abandoned_staging(folder)
    try:
        inputs = fingerprint(case.files, (job.model_sha256, case.series and case.series.selector))
        report = read_report(folder)
        if report and report.fingerprint == inputs and (folder / RESULT_FILE).is_file():
            return report
        scan = case.read()
        with _INFERENCE:
            segmenter = shared_segmenter(job)
            result = segmenter.segment(scan)
        trained_on = not case.aliases.isdisjoint(map(str.casefold, segmenter.model.manifest.training_patients))
        return write_result(folder, scan, result, fingerprint=inputs, in_training_set=trained_on)
    except Exception:
        set_aside(folder)
        raise


@lru_cache(maxsize=1)
def shared_segmenter(job: BatchJob) -> Segmenter:
    """One for the whole process."""
    model = load_model(job.model)
    if model.sha256 != job.model_sha256:
        raise InputError(f"This worker's model '{job.model}' differs from the one that the run began with.")
    return Segmenter(model, job.device)
