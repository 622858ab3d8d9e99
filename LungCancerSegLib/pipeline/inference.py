"""One run in progress: its CT, its clock, its warnings and its progress."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.contours import components, overlaps
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import Interpolation, resample
from LungCancerSegLib.imaging.smoothing import blur_for_noise, blurred_in_plane
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.inputs import member_grid
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.stopwatch import timed

UNSEEN = -1.0

_SEPARATE_CORE_CM3 = 1.0
_BLUR_REACH_VOXELS = 6
_LIGHT_SHARE, _FAINT_PROBABILITY = 0.3, 0.1
"""A member with so little weight cannot make a contour where the heaviest one is so unsure."""


@dataclass(frozen=True)
class Outline:
    """What a recipe gives: a mask that may hold several lesions, within its probabilities, on the CT's lattice."""

    mask: Volume
    probability: Volume

    @classmethod
    def above(cls, probability: Volume, threshold: float) -> "Outline":
        return cls(probability.with_array(probability.array > threshold).trimmed(), probability)

    def parts(self, core_threshold: float | None) -> Iterator[Volume]:
        """The mask's lesions. Two cores of 1 cm³ stay apart where their rims meet, as one of them may be false."""
        for part in components(self.mask):
            cores = [core for core in self._cores(part, core_threshold) if volume_cm3(core) >= _SEPARATE_CORE_CM3]
            yield from _shared_out(part, cores) if len(cores) > 1 else [part]

    def core(self, part: Volume, threshold: float | None) -> Volume:
        """A part's largest piece above the threshold. Without a threshold, or such a piece, it is the whole part."""
        return max(self._cores(part, threshold), key=volume_cm3, default=part)

    def _cores(self, part: Volume, threshold: float | None) -> Iterator[Volume]:
        if threshold is not None:
            above = self.probability.array[self.probability.grid.box_around(part.grid)] > threshold
            yield from components(part.with_array(part.array & above))


def _shared_out(part: Volume, cores: list[Volume]) -> Iterator[Volume]:
    """For each core, the connected voxels of the part that are nearest to it."""
    labels = np.zeros(part.grid.shape, int)
    for label, core in enumerate(cores, 1):
        labels[part.grid.box_around(core.grid)][core.array] = label
    nearest = ndimage.distance_transform_edt(labels == 0, part.grid.spacing_mm, False, True)
    owners = labels[*nearest] * part.array
    for label, core in enumerate(cores, 1):
        yield next(share for share in components(part.with_array(owners == label)) if overlaps(core, share))


class Inference:
    """One run of a model on one scan.

    `ct` is in HU with axial slices. `lungs` is a mask that the user gave, for models that extract the lungs. A recipe
    leaves in `cut_edges` where its boxes cut a contour off, and in `outside_cavity_mm` the cavity that it searched.
    With `anchor_lps_mm`, the networks' grids are tied to that point of the patient.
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
        self._probability_maps: defaultdict[str, list[Volume]] = defaultdict(list)
        self._first_blurred: Volume | None = None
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
        return self._weighted_sum({member_name: 1.0}, region, None, None)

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
        most_voxels = self.manifest.most_box_voxels
        sums = (self._weighted_sum(shares, region, click, most_voxels) for shares in by_grid.values())
        mean = reduce(np.add, (resample(part, grid, "linear", outside=-np.inf).array for part in sums))
        return Volume(mean.clip(min=UNSEEN), grid)

    def fits_unzoomed(self, member_names: Iterable[str], region: Region) -> bool:
        most_voxels = self.manifest.most_box_voxels or math.inf
        grids = (member_grid(self.manifest.members[name], region) for name in member_names)
        return all(math.prod(grid.shape) <= most_voxels for grid in grids)

    def hu_on(self, grid: Grid, interpolation: Interpolation) -> Volume:
        """The CT as the networks see it: its edge repeated, and no noisier than the model allows."""
        box = self.ct.grid.clip(self.ct.grid.box_around(grid), _BLUR_REACH_VOXELS)
        if not (self._blur_pixels2 and self.ct.array[box].size):
            return resample(self.ct, grid, interpolation, outside=None)
        return resample(self._blurred_over(self.ct.crop(box)), grid, interpolation, outside=None)

    def probability_map(self, member_name: str, grid: Grid) -> np.ndarray:
        """The highest probability that the member has given at each voxel so far; 0 where it has not looked."""
        seen = (part for part in self._probability_maps[member_name] if Region.of(part.grid).overlaps(Region.of(grid)))
        unseen = np.zeros(grid.shape, np.float32)
        return reduce(np.maximum, (resample(part, grid, "linear").array for part in seen), unseen)

    def _weighted_sum(
        self, shares: dict[str, float], region: Region, click: Click | None, most_voxels: int | None
    ) -> Volume:
        """The weighted sum of the probabilities of members that share a grid."""
        heaviest, *others = sorted(shares, key=shares.__getitem__, reverse=True)
        first = self.manifest.members[heaviest]
        grid = self._anchored(member_grid(first, region, most_voxels), first.tiling.multiple)
        hu = self.hu_on(grid, first.interpolation)
        answers = {heaviest: self._probability(heaviest, hu, click)}
        for name in others:
            member, answers[name] = self.manifest.members[name], answers[heaviest].copy()
            is_light = member.dimensions == 2 and 1 - shares[heaviest] <= _LIGHT_SHARE
            wanted = answers[heaviest].max(axis=(1, 2)) > (_FAINT_PROBABILITY if is_light else -1)
            if wanted.any():
                box = (_span(wanted, member.tiling.multiple[0]), *(slice(0, size) for size in grid.shape[1:]))
                answers[name][box] = self._probability(name, hu.crop(box), click)
        for name, probability in answers.items():
            self._probability_maps[name].append(hu.with_array(probability))
        return hu.with_array(reduce(np.add, (shares[name] * answer for name, answer in answers.items())))

    def _probability(self, member_name: str, hu: Volume, click: Click | None) -> np.ndarray:
        point_lps_mm = np.array(click.point_lps_mm) if click else None
        return sigmoid(self.loaded_model.logits(member_name, hu, point_lps_mm, self.advance).array)

    def _blurred_over(self, part: Volume) -> Volume:
        """A blurred part of the CT. The first is kept: it is the whole search, and holds most of the later ones."""
        if kept := self._first_blurred:
            box = kept.grid.box_around(part.grid)
            if kept.grid.clip(box) == box:
                return kept
        smooth = part.with_array(blurred_in_plane(part.array, self._blur_pixels2))
        self._first_blurred = kept or smooth
        return smooth

    def _anchored(self, grid: Grid, stride_voxels: tuple[int, ...]) -> Grid:
        """The grid, moved so that the anchor falls on a corner of the network's coarsest cells.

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


def _span(wanted: np.ndarray, multiple: int) -> slice:
    """A slice over all that are `wanted` and one more on each side. Its length, like theirs, is a `multiple`."""
    first, last = np.flatnonzero(wanted)[[0, -1]].tolist()
    length = min(math.ceil((last - first + 3) / multiple) * multiple, len(wanted))
    start = min(max((first + last + 1 - length) // 2, 0), len(wanted) - length)
    return slice(start, start + length)
