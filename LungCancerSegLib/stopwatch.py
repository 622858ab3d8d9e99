"""Timing the stages of a run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def timed(timings_s: dict[str, float], stage: str) -> Iterator[None]:
    """Adds the block's wall time to the stage's entry."""
    began = time.perf_counter()
    yield
    timings_s[stage] = timings_s.get(stage, 0) + time.perf_counter() - began
