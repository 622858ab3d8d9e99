"""Running a study's cases: in local processes or on Dask, each result cached under the fingerprint of its inputs."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import get_reusable_executor

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cohort.execution import Outcome, run_cases

CaseT = TypeVar("CaseT")
ValueT = TypeVar("ValueT")

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


@dataclass(frozen=True)
class Workers:
    """At most `jobs` local processes, unless there is a Dask scheduler."""

    jobs: int = 1
    scheduler: str | None = None

    def run(self, function: Callable[[CaseT], ValueT], cases: Sequence[CaseT], label: str) -> list[Outcome]:
        """The outcomes in the order of the cases."""
        order = {id(case): index for index, case in enumerate(cases)}
        return sorted(self._outcomes(function, cases, label), key=lambda outcome: order[id(outcome.case)])

    def _outcomes(self, function: Callable[[CaseT], ValueT], cases: Sequence[CaseT], label: str) -> Iterator[Outcome]:
        cores = joblib.cpu_count()
        jobs = min(self.jobs, len(cases), cores)
        if self.scheduler or jobs < 2:
            return run_cases(function, cases, self.scheduler, label=label)
        limits = dict.fromkeys(_THREAD_LIMITS, str(cores // jobs))

        # Texture matrices and forests hold Python's lock, so each thread hands its case to a process.
        def in_a_process(case: CaseT) -> ValueT:
            return get_reusable_executor(jobs, env=limits).submit(function, case).result()

        return run_cases(in_a_process, cases, threads=jobs, label=label)


def cached(folder: Path, fingerprint: str, compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as JSON holds it. A damaged entry is computed again."""
    file = folder / f"{fingerprint}.json"
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        pass
    text = json.dumps(compute())
    with staged_file(file) as staged:
        staged.write_text(text, encoding="utf-8")
    return json.loads(text)
