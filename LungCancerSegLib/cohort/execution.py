"""Running one function over many cases, here or on a Dask cluster. One failure never stops the rest."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from tqdm import tqdm

from LungCancerSegLib.errors import InputError

CaseT = TypeVar("CaseT")
ValueT = TypeVar("ValueT")

_CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Outcome(Generic[CaseT, ValueT]):
    """`value` is what the function returned, or None if it failed for the reason in `failure`."""

    case: CaseT
    value: ValueT | None
    failure: str = ""


def run_cases(
    function: Callable[[CaseT], ValueT],
    cases: Sequence[CaseT],
    scheduler: str | None = None,
    *,
    threads: int = 1,
    label: str = "Cases",
) -> Iterator[Outcome[CaseT, ValueT]]:
    """Yields each outcome as it finishes. On Dask, the function and the cases must pickle and paths be shared."""
    attempt = partial(_attempt, function)
    results = _on_dask(attempt, cases, scheduler) if scheduler else _on_threads(attempt, cases, threads)
    for index, (value, failure) in tqdm(results, desc=label, total=len(cases), unit="case", smoothing=0.05):
        yield Outcome(cases[index], value, failure)


def _attempt(function: Callable[[CaseT], ValueT], case: CaseT) -> tuple[ValueT | None, str]:
    try:
        return function(case), ""
    except InputError as error:
        return None, str(error)
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"


def _on_threads(
    attempt: Callable[[CaseT], tuple[ValueT | None, str]], cases: Sequence[CaseT], threads: int
) -> Iterator[tuple[int, tuple[ValueT | None, str]]]:
    pool = ThreadPoolExecutor(threads)
    try:
        indices = {pool.submit(attempt, case): index for index, case in enumerate(cases)}
        for future in as_completed(indices):
            yield indices.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_dask(
    attempt: Callable[[CaseT], tuple[ValueT | None, str]], cases: Sequence[CaseT], scheduler: str
) -> Iterator[tuple[int, tuple[ValueT | None, str]]]:
    try:
        import distributed

        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S)
    except ImportError as error:
        raise InputError("--scheduler needs Dask. In the source folder, run: pip install '.[dask]'") from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Start one, or check the address.") from error
    with client:
        # Inside a partial, Dask leaves the case alone; as an argument it would be searched for tasks and rebuilt.
        futures = [client.submit(partial(attempt, case), key=f"case-{client.id}-{n}") for n, case in enumerate(cases)]
        indices = {future.key: index for index, future in enumerate(futures)}
        for future in distributed.as_completed(futures):
            try:
                yield indices[future.key], future.result()
            except Exception as error:  # such as a case that kills every worker that takes it
                yield indices[future.key], (None, f"The cluster could not run it ({type(error).__name__}).")
