"""One run in progress: its CT, its clock, its warnings and its progress."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.inputs import member_grid
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.stopwatch import timed

UNSEEN = -1.0


@dataclass(frozen=True)
class Outline:
    """What a recipe gives: a mask that may hold several lesions, within its probabilities, on the CT's lattice."""

    mask: Volume
    probability: Volume

    @classmethod
    def above(cls, probability: Volume, threshold: float) -> "Outline":
        return cls(probability.with_array(probability.array > threshold).trimmed(), probability)


class Inference:
    """`ct` is in HU with axial slices. `lungs` is a mask that the user gave, for models that extract the lungs."""

    def __init__(
        self, ct: Volume, loaded_model: LoadedModel, progress: Progress | None, lungs: Volume | None = None
    ) -> None:
        self.ct = ct
        self.lungs = lungs
        self.loaded_model = loaded_model
        self.manifest = loaded_model.model.manifest
        self.warnings: list[Caution] = []
        self.timings_s: dict[str, float] = {}
        self._progress = progress
        self._stage = ""
        self._span = self._part = (0.0, 1.0)
        self._done = 0.0

    @contextmanager
    def stage(self, name: str, start: float, end: float) -> Iterator[None]:
        """A timed part of the run, which takes it from the share `start` to `end`."""
        low, high = self._part
        self._stage, self._span = name, (low + (high - low) * start, low + (high - low) * end)
        self.advance(0)
        with timed(self.timings_s, name.lower().replace(" ", "_")):
            yield

    @contextmanager
    def part(self, start: float, end: float) -> Iterator[None]:
        """Squeezes the stages in the block between these shares of the run."""
        self._part = (start, end)
        yield
        self._part = (0.0, 1.0)

    def advance(self, share_of_stage: float) -> None:
        start, end = self._span
        self._done = max(self._done, start + (end - start) * share_of_stage)
        if self._progress:
            self._progress(self._stage, self._done)

    def predict(self, member_name: str, region: Region) -> Volume:
        """One member's probabilities over the region, on the member's own grid."""
        return self._weighted_sum({member_name: 1.0}, region, None)

    def average(self, weights: dict[str, float], region: Region, click: Click | None = None) -> Volume:
        """The members' weighted mean probabilities, on the part of the CT's grid that holds the region.

        On a turned or tilted scan that part reaches far beyond the members' grid, and is UNSEEN there.
        """
        by_grid: defaultdict[object, dict[str, float]] = defaultdict(dict)
        for name, weight in weights.items():
            member = self.manifest.members[name]
            share = weight / sum(weights.values())
            by_grid[member.spacing_mm, member.tiling.multiple, member.interpolation][name] = share
        grid = region.on(self.ct.grid)
        sums = (self._weighted_sum(shares, region, click) for shares in by_grid.values())
        mean = reduce(np.add, (resample(part, grid, "linear", outside=-np.inf).array for part in sums))
        return Volume(mean.clip(min=UNSEEN), grid)

    def _weighted_sum(self, shares: dict[str, float], region: Region, click: Click | None) -> Volume:
        """For members that share a grid. On a GPU, resampling takes longer than the networks."""
        first = self.manifest.members[next(iter(shares))]
        hu = resample(self.ct, member_grid(first, region), first.interpolation, outside=None)
        point_lps_mm = np.array(click.point_lps_mm) if click else None
        parts = (
            share * sigmoid(self.loaded_model.logits(name, hu, point_lps_mm, self.advance).array)
            for name, share in shares.items()
        )
        return hu.with_array(reduce(np.add, parts))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
