"""One run in progress: its CT, its clock, its warnings and its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.inputs import member_grid
from LungCancerSegLib.networks.runner import Runner
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.stopwatch import timed


@dataclass(frozen=True)
class Outline:
    """What a recipe gives: a mask that may hold several lesions, within its probabilities, on the CT's lattice."""

    mask: Volume
    probability: Volume


class Run:
    """`ct` is in HU with axial slices."""

    def __init__(self, ct: Volume, runner: Runner, progress: Progress | None) -> None:
        self.ct = ct
        self.runner = runner
        self.manifest = runner.model.manifest
        self.warnings: list[str] = []
        self.timings_s: dict[str, float] = {}
        self._progress = progress
        self._stage = ""
        self._span = (0.0, 1.0)
        self._done = 0.0

    @contextmanager
    def stage(self, name: str, start: float, end: float) -> Iterator[None]:
        """A timed part of the run, which takes it from the share `start` to `end`."""
        self._stage, self._span = name, (start, end)
        self.advance(0)
        with timed(self.timings_s, name.lower().replace(" ", "_")):
            yield

    def advance(self, share_of_stage: float) -> None:
        start, end = self._span
        self._done = max(self._done, start + (end - start) * share_of_stage)
        if self._progress:
            self._progress(self._stage, self._done)

    def predict(self, member_name: str, region: Region, click_lps_mm: np.ndarray | None = None) -> Volume:
        """One member's probabilities over the region, on the member's own grid."""
        member = self.manifest.members[member_name]
        hu = resample(self.ct, member_grid(member, region), member.interpolation, outside=None)
        logits = self.runner.logits(member_name, hu, click_lps_mm, self.advance)
        return logits.with_array(sigmoid(logits.array))

    def average(self, weights: dict[str, float], region: Region, click_lps_mm: np.ndarray | None = None) -> Volume:
        """The members' weighted mean probabilities, on the part of the CT's grid that holds the region."""
        grid = region.on(self.ct.grid)
        mean = np.zeros(grid.shape, np.float32)
        for name, weight in weights.items():
            probability = resample(self.predict(name, region, click_lps_mm), grid, "linear", outside=None)
            mean += probability.array * (weight / sum(weights.values()))
        return Volume(mean, grid)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
