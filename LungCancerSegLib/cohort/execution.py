"""Running one function over many cases, on any executor. One failure never stops the rest."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from LungCancerSegLib.errors import InputError

CaseT = TypeVar("CaseT")
ValueT = TypeVar("ValueT")

_CONNECT_TIMEOUT_S = 10
_SECONDS_BETWEEN_ROLL_CALLS = 3


@dataclass(frozen=True)
class Outcome(Generic[CaseT, ValueT]):
    """How one case ended. `value` is what the function returned, or None if it failed for the reason in `failure`."""

    case: CaseT
    value: ValueT | None
    failure: str = ""


def run_cases(
    function: Callable[[CaseT], ValueT], cases: Sequence[CaseT], executor: Executor, label: str = "Cases"
) -> Generator[Outcome[CaseT, ValueT], None, None]:
    """Yields each outcome as it finishes; closing it cancels the rest. For other processes, everything must pickle."""
    with closing(_outcomes(function, cases, executor)) as outcomes:
        yield from tqdm(outcomes, label, len(cases), unit="case", smoothing=0.05, disable=not cases)


def all_outcomes(
    function: Callable[[CaseT], ValueT], cases: Sequence[CaseT], executor: Executor, label: str
) -> list[Outcome[CaseT, ValueT]]:
    """Runs every case, and returns the outcomes in the order of the cases."""
    order = {id(case): index for index, case in enumerate(cases)}
    return sorted(run_cases(function, cases, executor, label), key=lambda outcome: order[id(outcome.case)])


def failure_text(error: Exception) -> str:
    """Why a case failed, in words that may be passed on."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):  # Its own text quotes the path, which can hold a patient's name.
        return f"A file could not be read or written: {error.strerror or type(error).__name__}."
    return f"{type(error).__name__}: {error}"


@contextmanager
def dask_cluster(scheduler: str) -> Iterator[Executor]:
    """An executor on a Dask cluster, whose workers must see the files under the same paths."""
    try:
        import distributed

        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S)
    except ImportError as error:
        raise InputError("--scheduler needs Dask. In the source folder, run: pip install '.[dask]'") from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Start one, or check the address.") from error
    finished = threading.Event()
    with client:
        threading.Thread(target=_tell_of_no_workers, args=(client, scheduler, finished), daemon=True).start()
        try:
            yield client.get_executor(pure=False)
        finally:
            finished.set()


def _tell_of_no_workers(client: Any, scheduler: str, finished: threading.Event) -> None:
    had_workers = True
    with suppress(Exception):  # If the connection ends, the cases themselves fail and say so.
        while not finished.is_set():
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                tqdm.write(f"The cluster has no workers. Waiting; start one with: dask worker {scheduler}", sys.stderr)
            had_workers = has_workers
            finished.wait(_SECONDS_BETWEEN_ROLL_CALLS)


def _outcomes(
    function: Callable[[CaseT], ValueT], cases: Sequence[CaseT], executor: Executor
) -> Generator[Outcome[CaseT, ValueT], None, None]:
    def submit(case: CaseT) -> Future:
        # Inside a partial, Dask leaves the case alone; as an argument it would be searched for tasks and rebuilt.
        return executor.submit(partial(_attempt, function, case))

    futures, interrupted = {submit(case): case for case in cases}, []
    try:
        for future in as_completed(futures):
            case = futures.pop(future)
            if not future.cancelled() and isinstance(future.exception(), BrokenExecutor):
                interrupted.append(case)
            else:
                yield _outcome(case, future)
    finally:
        for future in futures:
            future.cancel()
    # A process that dies takes all of its pool's cases with it. One at a time, only the culprit fails again.
    for case in interrupted:
        yield _outcome(case, submit(case))


def _outcome(case: CaseT, future: Future) -> Outcome[CaseT, Any]:
    try:
        return Outcome(case, *future.result())
    except Exception as error:
        return Outcome(case, None, f"The process that ran it died or was lost ({type(error).__name__}).")


def _attempt(function: Callable[[CaseT], ValueT], case: CaseT) -> tuple[ValueT | None, str]:
    try:
        return function(case), ""
    except Exception as error:
        return None, failure_text(error)
