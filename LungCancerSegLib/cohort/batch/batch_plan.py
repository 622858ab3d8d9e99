"""What `batch` is to do with each case: which of the model's folds, and which lungs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.cohort.splits import SplitAssignment, split_assignment_of
from LungCancerSegLib.networks.manifest import LungOrigin
from LungCancerSegLib.networks.model import Model


@dataclass(frozen=True)
class BatchJob:
    """`model` is a shipped model's name or an absolute folder, as a worker on another machine would find it."""

    output: Path
    model: str
    model_sha256: str
    device: str
    lungs: LungOrigin | None = None


@dataclass(frozen=True)
class PlannedCase:
    """The model of `job` is the fold that `assignment` names, or else the whole model."""

    case: Case
    job: BatchJob
    assignment: SplitAssignment

    @property
    def given_lungs(self) -> bool:
        return self.job.lungs == "given"

    def lungs_fingerprint(self) -> str:
        """Empty unless the lungs are given."""
        return fingerprint(self.case.lungs.files if self.case.lungs else (), None) if self.given_lungs else ""


def planned(cases: Sequence[Case], job: BatchJob, model: Model, folds: Sequence[Model]) -> list[PlannedCase]:
    jobs = [job, *(replace(job, model=str(fold.folder), model_sha256=fold.sha256) for fold in folds)]
    manifests = [fold.manifest for fold in folds]
    assignments = [split_assignment_of(case, model.manifest, manifests) for case in cases]
    return [PlannedCase(case, jobs[own.fold or 0], own) for case, own in zip(cases, assignments, strict=True)]
