"""Fitting a run into its minutes, and pausing it, over as many calls as it takes."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TypeVar

import msgspec
from tqdm import tqdm

from LungCancerSegLib.atomic import staged_file

Item = TypeVar("Item")
Value = TypeVar("Value")

SECONDS_FILE = "seconds.json"

_BETWEEN_STAGES = "setting up"


class Paused(Exception):
    """The time for this call is up. The same command goes on from here."""


@dataclass(frozen=True)
class Limits:
    """Time limits. The work is squeezed into `budget_s`, and `pause_at` is a reading of `time.monotonic`."""

    budget_s: float = math.inf
    pause_at: float = math.inf


class Budget:
    """A run's time, divided among its stages by their `shares`, which are in the stages' order.

    A stage gets its share of what is left when it begins. So the later stages make up for any time that is lost, and
    gain any that is saved. What is left only shrinks, so a stage that ran out of time stays finished in later calls.
    `seconds` has what each stage has taken, and is kept in `folder` by the process that `writes`.
    """

    def __init__(self, limits: Limits, shares: Mapping[str, float], folder: Path, writes: bool = True) -> None:
        self._limits, self._shares, self._file, self._writes = limits, shares, folder / SECONDS_FILE, writes
        self.seconds: dict[str, float] = json.loads(self._file.read_bytes()) if self._file.is_file() else {}
        self._booked_until = monotonic()

    @contextmanager
    def stage(self, name: str) -> Iterator[Limits]:
        """Times a stage. Its `budget_s` is for all calls together, and is not above 0 if nothing is left."""
        self._book(_BETWEEN_STAGES)
        left_s = self._limits.budget_s - sum(self.seconds.values()) + self.seconds.get(name, 0)
        names = list(self._shares)
        to_come = sum(self._shares[other] for other in names[names.index(name) :])
        try:
            yield replace(self._limits, budget_s=left_s * self._shares[name] / to_come)
        finally:
            self._book(name)

    @contextmanager
    def rest_of_stage(self, name: str) -> Iterator[Limits]:
        """Times a stage that keeps no time of its own. Its `budget_s` is what earlier calls have left of it."""
        with self.stage(name) as limits:
            yield replace(limits, budget_s=limits.budget_s - self.seconds.get(name, 0))

    def took_at_least(self, name: str, seconds: float) -> None:
        """Books the time of a call that was killed, which only its checkpoint knows."""
        self.seconds[name] = max(self.seconds[name], seconds)

    def _book(self, name: str) -> None:
        began, self._booked_until = self._booked_until, monotonic()
        self.seconds[name] = self.seconds.get(name, 0) + self._booked_until - began
        if self._writes:
            with staged_file(self._file) as path:
                path.write_text(json.dumps(self.seconds, indent=1), encoding="utf-8")


def in_time(files: Mapping[Path, Item], limits: Limits, label: str) -> Iterator[tuple[Path, Item]]:
    """Yields each item whose file exists, or can still be made in time. Pauses only once a new one has been made."""
    ends_at, has_made = monotonic() + limits.budget_s, False
    for file, item in tqdm(files.items(), label, unit="scan", disable=all(map(Path.is_file, files))):
        if not file.is_file():
            if monotonic() >= ends_at:
                continue
            if has_made and monotonic() > limits.pause_at:
                raise Paused
            has_made = True
        yield file, item


def results_in_time(
    work: Callable[[Item], Value], files: Mapping[Path, Item], kind: type[Value], limits: Limits, label: str
) -> list[Value]:
    """The results for as many items as time allows. Each is kept in its file, so that a run resumes."""
    results = []
    for file, item in in_time(files, limits, label):
        if not file.is_file():
            text = msgspec.json.encode(work(item), enc_hook=float)
            with staged_file(file) as path:
                path.write_bytes(text)
        results.append(msgspec.json.decode(file.read_bytes(), type=kind))
    return results
