"""Segmenting one case of a cohort, unless its result is already there."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from LungCancerSegLib.atomic import remove_abandoned_staging
from LungCancerSegLib.cohort.batch.batch_folder import result_fingerprint
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.execution import failure_text
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.cohort.lungs import NoUsableLungs, case_lungs
from LungCancerSegLib.cohort.splits import IN_TRAINING_SET, SplitAssignment, split_assignment_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.networks.manifest import LungOrigin
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.outputs.case_folder import RESULT_FILE, read_report, set_aside, write_result
from LungCancerSegLib.outputs.case_report import CaseReport
from LungCancerSegLib.pipeline.segmenter import Segmenter

# Cases take turns at the networks, which use every core or the whole GPU; meanwhile others are read and written.
_INFERENCE = threading.Lock()


@dataclass(frozen=True)
class BatchJob:
    """What the cases of a batch share. `model` is a shipped model's name or an absolute folder, for any worker."""

    output: Path
    model: str
    model_sha256: str
    device: str
    lungs: LungOrigin | None = None


@dataclass(frozen=True)
class PlannedCase:
    """A case with its job, whose model is the fold that `assignment` names, or else the whole model."""

    case: Case
    job: BatchJob
    assignment: SplitAssignment

    @property
    def given_lungs(self) -> bool:
        return self.job.lungs == "given"

    def lungs_fingerprint(self) -> str:
        """The fingerprint of the given lung contours. Empty if the lungs are computed."""
        return fingerprint(self.case.lungs.files if self.case.lungs else (), None) if self.given_lungs else ""


def planned(cases: Sequence[Case], job: BatchJob, model: Model, folds: Sequence[Model]) -> list[PlannedCase]:
    jobs = [job, *(replace(job, model=str(fold.folder), model_sha256=fold.sha256) for fold in folds)]
    manifests = [fold.manifest for fold in folds]
    assignments = [split_assignment_of(case, model.manifest, manifests) for case in cases]
    return [PlannedCase(case, jobs[own.fold or 0], own) for case, own in zip(cases, assignments, strict=True)]


@dataclass(frozen=True)
class NoResult:
    """Why a case failed. `scan` is empty if its CT could not be read.

    The model never saw a case that is `left_out`, so that is no miss.
    """

    reason: str
    scan: ScanRecord
    left_out: bool


def segment_case(plan: PlannedCase) -> CaseReport | NoResult:
    """Segments one case and writes its folder, unless that is current. An outdated result moves to `outdated/`."""
    case, job, scan = plan.case, plan.job, None
    folder, in_training_set = job.output / case.name, IN_TRAINING_SET[plan.assignment.split]
    remove_abandoned_staging(folder)
    earlier = read_report(folder)
    try:
        inputs = result_fingerprint(case.files, case.selector, job.model_sha256, lungs=plan.lungs_fingerprint())
        is_current = earlier and (earlier.fingerprint, earlier.in_training_set) == (inputs, in_training_set)
        if earlier and is_current and (folder / RESULT_FILE).is_file():
            return earlier
        scan = case.read()
        lungs = case_lungs(case.lungs, scan) if plan.given_lungs else None
        with _INFERENCE:
            result = shared_segmenter(job).segment(scan, lungs=lungs)
        return write_result(folder, scan, result, fingerprint=inputs, in_training_set=in_training_set)
    except Exception as error:
        set_aside(folder)
        record = scan.identity.record if scan else ScanRecord()
        return NoResult(failure_text(error), record, isinstance(error, NoUsableLungs))


@lru_cache(maxsize=1)
def shared_segmenter(job: BatchJob) -> Segmenter:
    """The one segmenter of this process. Only the last is kept, so cases should come fold by fold."""
    model = load_model(job.model)
    if model.sha256 != job.model_sha256:
        raise InputError(f"This worker's model '{job.model}' differs from the one that the run began with.")
    return Segmenter(model, job.device)
