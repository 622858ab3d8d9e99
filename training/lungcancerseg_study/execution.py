"""Where a study's cases run, and the cache that keeps each result under the fingerprint of its inputs."""

import json
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import joblib
import msgspec
from joblib.externals.loky import get_reusable_executor

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cohort.execution import dask_cluster

CachedT = TypeVar("CachedT")

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


class _LocalProcesses(Executor):
    """A process pool that is replaced if it breaks. The studies hold Python's lock, so threads would not help."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._limits = dict.fromkeys(_THREAD_LIMITS, str(joblib.cpu_count() // count))

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future:
        return get_reusable_executor(self._count, env=self._limits).submit(function, *arguments, **keywords)


def study_executor(jobs: int, scheduler: str | None) -> AbstractContextManager[Executor]:
    """The Dask cluster if a scheduler is named, and else at most `jobs` local processes."""
    if scheduler:
        return dask_cluster(scheduler)
    jobs = min(jobs, joblib.cpu_count())
    return _LocalProcesses(jobs) if jobs > 1 else ThreadPoolExecutor(1)


def cached(folder: Path, fingerprint: str, kind: type[CachedT], compute: Callable[[], CachedT]) -> CachedT:
    """The cached value, computed if it is missing or damaged. The standard library's JSON keeps NaN."""
    file = folder / f"{fingerprint}.json"
    with suppress(FileNotFoundError, ValueError, msgspec.ValidationError):
        return msgspec.convert(json.loads(file.read_bytes()), kind)
    text = json.dumps(compute(), default=asdict)
    with staged_file(file) as staged:
        staged.write_text(text, encoding="utf-8")
    return msgspec.convert(json.loads(text), kind)
