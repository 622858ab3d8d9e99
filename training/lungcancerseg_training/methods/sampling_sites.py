"""The places in a set of scans that the default model learns from: tumours, and where false alarms arise."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.methods.pasting import Block, Hosts, Nodule, is_tight_cube
from lungcancerseg_training.methods.patches import PatchSource
from lungcancerseg_training.methods.subsolid import can_be_faded
from LungCancerSegLib.imaging.volume import Volume

Place = tuple[PatchSource, np.ndarray]

_DECOY_MM = 92.0
_DENSE_HU, _AERATED_HU = -300, -800
_BESIDE_LUNG_STEPS = 3
_MOST_PLACES = 250_000
_THINNEST_HOST_MM = 150


class SamplingSites:
    """The places that patches are drawn from.

    `chests` are the scans that show lungs, if only in a slab. `nodules` are tight cubes, if chests can host them.
    `solid` are the tumours and the nodules from which fainter ones can be simulated.
    `rejected` has, for each candidate that a reviewer rejected, its scan and some points in it. Background is drawn
    from the mask that `searched` gives for a chest, or else from in and beside its lungs.
    """

    def __init__(
        self,
        sources: Sequence[PatchSource],
        compute: Compute,
        rng: np.random.Generator,
        searched: Callable[[PatchSource], Volume | None] = lambda _: None,
    ) -> None:
        self.sources = list(sources)
        self.chests = [source for source in sources if source.scan.chest]
        labelled = [source for source in sources if len(source.tumour_mm)]
        cubes = [source for source in labelled if self.chests and is_tight_cube(source)]
        self.nodules = [Nodule.of(source) for source in cubes]
        self.tumours = [_whole(source) for source in labelled if source not in cubes]
        self.solid = [
            list(filter(can_be_faded, kind))
            for kind in ([block.source for block in self.tumours], cubes)
            if self.chests
        ]
        self.rejected = [
            (source, voxels * source.spacing_mm) for source in sources for voxels in source.scan.facts.rejected_voxels
        ]
        near = {chest: _voxels_of(searched(chest) or _about_lungs(chest), chest) for chest in self.chests}
        self._dense_mm = {chest: _sampled_mm(chest, near[chest], _DENSE_HU, np.inf, rng) for chest in near}
        self._aerated_mm = {chest: _sampled_mm(chest, near[chest], -np.inf, _AERATED_HU, rng) for chest in near}
        self._depths = np.array([chest.last_mm[0] + 1 for chest in self.chests])
        whole = [chest for chest in self.chests if chest.last_mm[0] > _THINNEST_HOST_MM]
        crops = sum(not block.source.scan.chest for block in self.tumours)
        self.hosts = Hosts(whole, compute) if whole and crops else None
        self.decoys = [self._decoy(whole[rng.integers(len(whole))], rng) for _ in range(crops)] if self.hosts else []

    def work_out_all(self) -> None:
        """Works out now what is else left until its first use, which forked processes would each do again."""
        for source in self.sources:
            if len(source.tumour_mm):
                _ = source.scan.tumour_depths_mm
        if self.hosts:
            for block in (*(block for block in self.tumours if not block.source.scan.chest), *self.decoys):
                self.hosts.places_for(block)

    def background(self, rng: np.random.Generator) -> Place:
        """A place without regard to tumours, mostly in dense tissue by the lungs. Thin slabs are drawn less often."""
        chest = self._chest_by_depth(rng)
        return chest, rng.random(3) * chest.last_mm if rng.random() < 0.15 else rng.choice(self._dense_mm[chest])

    def rejected_candidate(self, rng: np.random.Generator) -> Place:
        source, points_mm = self.rejected[rng.integers(len(self.rejected))]
        return source, rng.choice(points_mm)

    def clear_lung(self, rng: np.random.Generator) -> Place:
        chest = self.chests[rng.integers(len(self.chests))]
        return chest, self.clear_lung_of(chest, rng)

    def clear_lung_of(self, chest: PatchSource, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(rng.choice(self._aerated_mm[chest]))

    def nodule(self, rng: np.random.Generator) -> Nodule:
        weights = np.array([nodule.weight for nodule in self.nodules])
        return self.nodules[rng.choice(len(weights), p=weights / weights.sum())]

    def solid_tumour(self, rng: np.random.Generator) -> PatchSource:
        """A tumour to fade. The nodules get only half of the draws, however many they are, since they are small."""
        kinds = [kind for kind in self.solid if kind]
        kind = kinds[rng.integers(len(kinds))]
        return kind[rng.integers(len(kind))]

    def lung_for_a_nodule(self, rng: np.random.Generator) -> Place:
        chest = self._chest_by_depth(rng)
        return chest, self.clear_lung_of(chest, rng)

    def _chest_by_depth(self, rng: np.random.Generator) -> PatchSource:
        return self.chests[rng.choice(len(self.chests), p=self._depths / self._depths.sum())]

    def _decoy(self, chest: PatchSource, rng: np.random.Generator) -> Block:
        centre = rng.choice(self._dense_mm[chest]).clip(_DECOY_MM / 2, chest.last_mm - _DECOY_MM / 2)
        radius = rng.uniform(5, 40, 3)
        return Block(chest, centre - _DECOY_MM / 2, centre + _DECOY_MM / 2, (centre - radius, centre + radius))


def pointed_at_mm(source: PatchSource, rng: np.random.Generator) -> np.ndarray:
    """Where a person might click on the tumour: mostly near its middle, but now and then anywhere in it."""
    weights = source.scan.tumour_depths_mm ** (1 if rng.random() < 0.25 else 14)
    return np.asarray(source.tumour_mm[rng.choice(len(weights), p=weights / weights.sum())])


def _whole(source: PatchSource) -> Block:
    return Block(source, np.zeros(3), source.last_mm, (source.tumour_mm.min(axis=0), source.tumour_mm.max(axis=0)))


def _about_lungs(source: PatchSource) -> Volume:
    assert source.scan.chest
    lungs = source.scan.chest.lungs
    return lungs.with_array(ndimage.binary_dilation(lungs.array, iterations=_BESIDE_LUNG_STEPS))


def _voxels_of(mask: Volume, source: PatchSource) -> np.ndarray:
    """The mask's voxels as indices in the scan. A fine mask is thinned out."""
    inside, grid = np.argwhere(mask.array), source.scan.grid
    indices = grid.to_index(mask.grid.to_lps(inside[:: 1 + len(inside) // _MOST_PLACES]))
    return np.asarray(np.rint(indices).clip(0, np.array(grid.shape) - 1), np.int16)


def _sampled_mm(
    source: PatchSource, among: np.ndarray, low_hu: float, high_hu: float, rng: np.random.Generator
) -> np.ndarray:
    """A sample of the voxels whose HU lie in that range, or of any if none does."""
    voxels = rng.choice(among, 20000)
    hu = source.scan.ct.array[*voxels.T]
    fitting = (low_hu < hu) & (hu < high_hu)
    return np.asarray(voxels[fitting | ~fitting.any()] * source.spacing_mm)
