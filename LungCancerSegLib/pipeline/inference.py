"""One run in progress: its CT, its clock, its warnings and its progress."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.noise import blur_for_noise, blurred
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import Interpolation, resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.inputs import member_grid
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.stopwatch import timed

UNSEEN = -1.0

_BLUR_REACH_VOXELS = 6


@dataclass(frozen=True)
class Outline:
    """What a recipe gives: a mask that may hold several lesions, within its probabilities, on the CT's lattice."""

    mask: Volume
    probability: Volume

    @classmethod
    def above(cls, probability: Volume, threshold: float) -> "Outline":
        return cls(probability.with_array(probability.array > threshold).trimmed(), probability)


class Inference:
    """`ct` is in HU with axial slices. `lungs` is a mask that the user gave, for models that extract the lungs.

    A recipe leaves in `cut_edges` where its boxes cut a contour off, and in `outside_cavity_mm` the cavity that it
    searched. With `anchor_lps_mm`, the networks' grids are tied to that point of the patient.
    """

    def __init__(
        self, ct: Volume, loaded_model: LoadedModel, progress: Progress | None, lungs: Volume | None = None
    ) -> None:
        self.ct = ct
        self.lungs = lungs
        self.loaded_model = loaded_model
        self.manifest = loaded_model.model.manifest
        self.warnings: list[Caution] = []
        self.timings_s: dict[str, float] = {}
        self.cut_edges: list[Volume] = []
        self.outside_cavity_mm: Volume | None = None
        self.anchor_lps_mm: np.ndarray | None = None
        self._opinions: defaultdict[str, list[Volume]] = defaultdict(list)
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

    def hu_on(self, grid: Grid, interpolation: Interpolation) -> Volume:
        """The CT as the networks see it: its edge repeated, and no noisier than the model allows."""
        box = self.ct.grid.clip(self.ct.grid.box_around(grid), _BLUR_REACH_VOXELS)
        if not (self._blur_pixels2 and self.ct.array[box].size):
            return resample(self.ct, grid, interpolation, outside=None)
        part = self.ct.crop(box)
        return resample(part.with_array(blurred(part.array, self._blur_pixels2)), grid, interpolation, outside=None)

    def opinion(self, member_name: str, grid: Grid) -> np.ndarray:
        """The highest probability that the member has given at each voxel so far; 0 where it has not looked."""
        seen = (part for part in self._opinions[member_name] if Region.of(part.grid).overlaps(Region.of(grid)))
        unseen = np.zeros(grid.shape, np.float32)
        return reduce(np.maximum, (resample(part, grid, "linear").array for part in seen), unseen)

    def _weighted_sum(self, shares: dict[str, float], region: Region, click: Click | None) -> Volume:
        """For members that share a grid. On a GPU, resampling takes longer than the networks."""
        first = self.manifest.members[next(iter(shares))]
        hu = self.hu_on(self._anchored(member_grid(first, region), first.tiling.multiple), first.interpolation)
        point_lps_mm = np.array(click.point_lps_mm) if click else None
        parts = []
        for name, share in shares.items():
            probability = sigmoid(self.loaded_model.logits(name, hu, point_lps_mm, self.advance).array)
            self._opinions[name].append(hu.with_array(probability))
            parts.append(share * probability)
        return hu.with_array(reduce(np.add, parts))

    def _anchored(self, grid: Grid, stride_voxels: tuple[int, ...]) -> Grid:
        """Moved so that the anchor falls on a corner of the network's coarsest cells.

        A strided network's answer changes with that alignment, which would otherwise hang on where the scan begins.
        """
        if self.anchor_lps_mm is None:
            return grid
        cells = grid.to_index(self.anchor_lps_mm) / stride_voxels
        return Grid.axial(grid.shape, grid.spacing_mm, grid.to_lps((cells - np.rint(cells)) * stride_voxels))

    @cached_property
    def _blur_pixels2(self) -> float:
        return blur_for_noise(self.ct, self.manifest.most_noise_hu) if self.manifest.most_noise_hu else 0.0


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
