"""The default model's batches: tumours in the context of a chest, as other patients and scanners might show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.drawing_ahead import DrawingAhead
from lungcancerseg_training.engine import Batch
from lungcancerseg_training.methods.pasting import (
    Block,
    Seam,
    Surroundings,
    Transplant,
    blend,
    transplanted,
    with_rim_ignored,
)
from lungcancerseg_training.methods.patches import (
    HU,
    IS_IGNORED,
    IS_INSIDE,
    IS_TUMOUR,
    KNOTS_SHAPE,
    Cuttings,
    PatchSource,
    Warp,
    box_holding,
    cut,
    knots_in_box,
    sampled,
    smoothed,
    turning,
)
from lungcancerseg_training.methods.sampling_sites import Place, SamplingSites, pointed_at_mm
from lungcancerseg_training.methods.subsolid import Fading, faded_into
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.inputs import CLICK_FLOOR, click_profile, windowed
from LungCancerSegLib.networks.manifest import ClickChannel, NetworkSpec, Window
from LungCancerSegLib.pipeline.recipes.luca import lung_mask

_SMALLEST_FEATURE_MAP = 3
"""On a CPU in bfloat16, torch gives wrong gradients for a 3-D convolution over 2 x 2 x 2 voxels."""
_FAR_AWAY_VOXELS = 1e4
_CLICKED_SHARE = 0.4
_REJECTED_SHARE = 0.15
_MOST_SHARE_OF_ONE_REJECTED = 0.03
"""So that a site's first few rejections are not learnt by heart."""
_TRANSPLANTED_SHARE = 0.8
_CUBE_HALF_SIDES_MM = ((4, 13, 13), (14, 20, 20))
_FINEST_COARSE_MM = 1.5
_BEND_MM = 6.0
_FULLY_BENT_SIDE_MM = 100


@dataclass(frozen=True)
class PatchSampling:
    """How a member's patches are drawn.

    A patch's tumour lies up to `jitter` of its sides off the middle. `pasted_share` is a share of the crops, and
    `faded_share` of the tumours. A 2-D member's slices are `slice_step_mm` apart, since neighbours are nearly alike.
    """

    size_mm: tuple[float, float, float]
    tumour_share: float
    pasted_share: float
    jitter: float
    nodule_share: float = 0.3
    faded_share: float = 0.0
    any_pose_share: float = 0.6
    slice_step_mm: float = 3.0


@dataclass(frozen=True)
class _Sample:
    source: PatchSource
    warp: Warp
    surroundings: Surroundings | None = None
    clicked_voxel: np.ndarray | None = None
    is_nodule: bool = False
    host: tuple[PatchSource, Warp] | None = None
    move: Transplant | Fading | None = None


@dataclass(frozen=True)
class _Finishing:
    """What is left to do for a sample once it is cut. `around` is the position of the patch that it is put into."""

    around: int | None
    seam: Seam | None
    move: Transplant | Fading | None
    is_nodule: bool
    clicked_voxel: np.ndarray | None


class BatchPlan(NamedTuple):
    """A batch but for the device's work. The samples with a seam come first, and their hosts first among the hosts."""

    cuttings: Cuttings
    samples: list[_Finishing]
    rng: np.random.Generator


class LungMasks:
    """LuCa's lung masks, for patches that may be turned, bent and blended. A scan without lungs is left whole."""

    def __init__(self, sources: Sequence[PatchSource], compute: Compute) -> None:
        self._compute = compute
        self._computed = {
            source: lung_mask(source.scan.chest, None)
            for source in sources
            if source.scan.chest and not source.scan.source.lungs
        }

    def of(self, source: PatchSource) -> Volume | None:
        return self._computed.get(source) or source.scan.given_lungs

    def extract(self, patches: torch.Tensor, places: Sequence[tuple[PatchSource, Warp]]) -> None:
        """Puts air outside the lungs of each patch's place, and leaves those voxels out of the loss."""
        for patch, (source, warp) in zip(patches, places, strict=True):
            if lungs := self.of(source):
                outside = self._cut(lungs, source, warp) <= 0.5
                patch[HU].masked_fill_(outside, AIR_HU)
                patch[IS_INSIDE].masked_fill_(outside, 0)

    def _cut(self, lungs: Volume, source: PatchSource, warp: Warp) -> torch.Tensor:
        points_lps_mm = source.scan.grid.to_lps(warp.knots_mm.reshape(-1, 3) / source.spacing_mm)
        indices = lungs.grid.to_index(points_lps_mm)
        box = box_holding(indices, lungs.grid.shape)
        knots = knots_in_box(indices.reshape(warp.knots_mm.shape), box)
        return sampled([(self._compute.tensor(lungs.array[box])[None], knots)], warp.shape, self._compute)[0, 0]


@dataclass
class DefaultBatches:
    """Draws one member's batches.

    All batches are mixed alike, as batch norm would else tell their kinds apart in training but not afterwards. With
    `lungs`, the patches show nothing else. `hard` holds the places of the network's latest false alarms.
    """

    sites: SamplingSites
    member: NetworkSpec
    sampling: PatchSampling
    size: int
    compute: Compute
    lungs: LungMasks | None = None
    hard: list[Place] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._spacing_mm, multiple = np.array(self.member.spacing_mm), np.array(self.member.tiling.multiple)
        if self.member.dimensions == 2:
            self._spacing_mm[0], multiple[0] = self.sampling.slice_step_mm, 1
        cells = np.rint(self.sampling.size_mm / self._spacing_mm / multiple).astype(int)
        self._shape = multiple * np.maximum(cells, _SMALLEST_FEATURE_MAP)
        self._numbers = {source: number for number, source in enumerate(self.sites.sources)}

    def draw(self, rng: np.random.Generator) -> Batch:
        return self.finish(self.plan(rng))

    def ahead(self, workers: int) -> DrawingAhead[Batch]:
        """The same batches, planned by other processes, which also cut the scans that are not on the device."""

        def prepare(rng: np.random.Generator) -> BatchPlan:
            plan = self.plan(rng)
            return plan._replace(cuttings=plan.cuttings.cut_ahead(self.sites.sources, self.compute))

        def news(_logits: torch.Tensor) -> list[tuple[int, np.ndarray]]:
            return [(self._numbers[source], point_mm) for source, point_mm in self.hard]

        def hear(hard: list[tuple[int, np.ndarray]]) -> None:
            self.hard = [(self.sites.sources[number], point_mm) for number, point_mm in hard]

        self.sites.work_out_all()
        return DrawingAhead(workers, prepare, self.finish, news, hear)

    def plan(self, rng: np.random.Generator) -> BatchPlan:
        samples = sorted((self._sample(rng) for _ in range(self.size)), key=lambda sample: not sample.surroundings)
        places, finishings = [(sample.source, sample.warp) for sample in samples], []
        for sample in samples:
            host, seam = (each.place, each.seam) if (each := sample.surroundings) else (sample.host, None)
            around = len(places) if host else None
            finishings.append(_Finishing(around, seam, sample.move, sample.is_nodule, sample.clicked_voxel))
            places += [host] if host else []
        return BatchPlan(Cuttings([(self._numbers[source], warp) for source, warp in places]), finishings, rng)

    def finish(self, plan: BatchPlan) -> Batch:
        """Queues the device's work. Nothing here reads a result back, which would make this process wait for it."""
        everything = plan.cuttings.patches(self.sites.sources, self.compute)
        patches, hosts = everything[: self.size], everything[self.size :]
        if seams := [sample.seam for sample in plan.samples if sample.seam]:
            patches[: len(seams)] = blend(patches[: len(seams)], hosts[: len(seams)], seams, self.compute)
        for patch, sample in zip(patches, plan.samples, strict=True):
            if sample.is_nodule and self._spacing_mm[1] < _FINEST_COARSE_MM:
                patch[:] = with_rim_ignored(patch)
            if isinstance(sample.move, Transplant):
                patch[:] = transplanted(patch, sample.move, everything[sample.around])
            elif sample.move:
                patch[:] = faded_into(patch, sample.move, everything[sample.around], self._spacing_mm, self.compute)
        patches[:, HU, None] = other_scanners(patches[:, HU, None], plan.rng, self.compute)
        if self.lungs:
            outermost = [plan.cuttings.places[sample.around or at] for at, sample in enumerate(plan.samples)]
            self.lungs.extract(patches, [(self.sites.sources[number], warp) for number, warp in outermost])
        return self._batch(patches, [sample.clicked_voxel for sample in plan.samples])

    def mine(self, logits_of: Callable[[torch.Tensor], torch.Tensor], rng: np.random.Generator, batches: int) -> None:
        """Keeps the quarter of some background patches in which the network is surest of a tumour that is not there."""
        if not self.sites.chests:
            return
        alarms: list[tuple[float, Place]] = []
        for _ in range(batches):
            places = [
                (source, Warp.of(self._shape.tolist(), np.diag(self._spacing_mm), centre))
                for source, centre in (self.sites.background(rng) for _ in range(self.size))
            ]
            patches = cut(places, self.compute)
            if self.lungs:
                self.lungs.extract(patches, places)
            logits = logits_of(self._batch(patches, [None] * self.size).inputs)
            labelled = patches[:, IS_TUMOUR] + patches[:, IS_IGNORED]
            for sides in ((7, 1, 1), (1, 7, 1), (1, 1, 7)):
                labelled = functional.max_pool3d(labelled, sides, 1, [side // 2 for side in sides])
            false = logits.reshape(labelled.shape).masked_fill(
                (labelled > 0) | (patches[:, IS_INSIDE] == 0), -torch.inf
            )
            scores, indices = false.flatten(1).max(1)
            voxels = np.transpose(np.unravel_index(indices.tolist(), self._shape))
            for score, (source, warp), voxel in zip(scores.tolist(), places, voxels, strict=True):
                alarms.append((score, (source, warp.point_mm(voxel))))
        alarms.sort(key=lambda alarm: -alarm[0])
        self.hard = [place for _, place in alarms[: (len(alarms) + 3) // 4]]

    def _sample(self, rng: np.random.Generator) -> _Sample:
        sites, sampling = self.sites, self.sampling
        voxel = (self._shape - 1) * (0.5 + rng.uniform(-sampling.jitter, sampling.jitter, 3))
        rejected_share = min(_REJECTED_SHARE, _MOST_SHARE_OF_ONE_REJECTED * len(sites.rejected))
        if sites.rejected and rng.random() < rejected_share:
            source, point_mm = sites.rejected_candidate(rng)
            return _Sample(source, self._warp(point_mm, voxel, rng))
        if sites.nodules and rng.random() < sampling.nodule_share:
            return self._nodule(voxel, rng)
        if sites.tumours and (rng.random() < sampling.tumour_share or not sites.chests):
            if sampling.faded_share and any(sites.solid) and rng.random() < sampling.faded_share:
                return self._faded(voxel, rng)
            block = sites.tumours[rng.integers(len(sites.tumours))]
            warp = self._warp(pointed_at_mm(block.source, rng), voxel, rng)
            sample = _Sample(block.source, warp) if block.source.scan.chest else self._crop(block, warp, rng)
            clicked = voxel + rng.normal(0, 4 if rng.random() < 0.1 else 0.5, 3) / self._spacing_mm
            return replace(sample, clicked_voxel=clicked) if rng.random() < _CLICKED_SHARE else sample
        if rng.random() < 0.1:  # A click on nothing must outline nothing.
            source, point_mm = sites.clear_lung(rng)
            return _Sample(source, self._warp(point_mm, voxel, rng), clicked_voxel=voxel)
        if sites.decoys and rng.random() < 0.4:
            block = sites.decoys[rng.integers(len(sites.decoys))]
            return self._crop(block, self._warp(rng.uniform(*block.core_mm), voxel, rng), rng)
        source, point_mm = (
            self.hard[rng.integers(len(self.hard))] if self.hard and rng.random() < 0.4 else sites.background(rng)
        )
        return _Sample(source, self._warp(point_mm, voxel, rng))

    def _nodule(self, voxel: np.ndarray, rng: np.random.Generator) -> _Sample:
        """A nodule's sample. Some stay in their cube, and empty cubes are as common, so as not to give it away."""
        if rng.random() < 1 - _TRANSPLANTED_SHARE:
            if rng.random() < 0.5:
                chest, centre_mm = self.sites.lung_for_a_nodule(rng)
                half_mm = rng.uniform(*_CUBE_HALF_SIDES_MM)
                return _Sample(
                    chest, self._warp(centre_mm, voxel, rng).within(centre_mm - half_mm, centre_mm + half_mm)
                )
            nodule = self.sites.nodule(rng)
            return _Sample(nodule.source, self._warp(pointed_at_mm(nodule.source, rng), voxel, rng), is_nodule=True)
        nodule, (chest, place_mm) = self.sites.nodule(rng), self.sites.lung_for_a_nodule(rng)
        point_mm = pointed_at_mm(nodule.source, rng)
        warp, clicked = self._warp(point_mm, voxel, rng), voxel if rng.random() < _CLICKED_SHARE / 2 else None
        host = (chest, warp.shifted(place_mm - point_mm))
        return _Sample(nodule.source, warp, None, clicked, True, host, Transplant.of(nodule, chest, place_mm))

    def _faded(self, voxel: np.ndarray, rng: np.random.Generator) -> _Sample:
        source, (chest, place_mm) = self.sites.solid_tumour(rng), self.sites.lung_for_a_nodule(rng)
        point_mm = pointed_at_mm(source, rng)
        warp, clicked = self._warp(point_mm, voxel, rng), voxel if rng.random() < _CLICKED_SHARE else None
        host = (chest, warp.shifted(place_mm - point_mm))
        return _Sample(source, warp, None, clicked, False, host, Fading.drawn(source, voxel, rng))

    def _crop(self, block: Block, warp: Warp, rng: np.random.Generator) -> _Sample:
        warp, hosts = warp.within(*block.trimmed_mm(rng)), self.sites.hosts
        pasted = rng.random() < self.sampling.pasted_share
        return _Sample(block.source, warp, hosts.around(block, warp, rng) if pasted and hosts else None)

    def _warp(self, point_mm: np.ndarray, voxel: np.ndarray, rng: np.random.Generator) -> Warp:
        """A random pose, now and then much enlarged, since crops hold few large tumours whole."""
        any_pose = rng.random() < self.sampling.any_pose_share
        scale = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.07, 3)) / (
            rng.uniform(1.1, 1.5) if rng.random() < 0.1 else 1
        )
        mirror = np.where(rng.random(3) < (0.5 if any_pose else (0, 0, 0.5)), -1, 1)
        angles = rng.normal(0, [np.pi, 0.4, 0.4] if any_pose else [0.22, 0.2, 0.2])
        matrix = turning([angles[0], 0, 0]) @ turning([0, *angles[1:]]) * scale * mirror * self._spacing_mm
        most_mm = _BEND_MM * np.minimum(self._shape * self._spacing_mm / _FULLY_BENT_SIDE_MM, 1)
        bend_mm = rng.uniform(-1, 1, KNOTS_SHAPE) * most_mm
        return Warp.of(self._shape.tolist(), matrix, point_mm, voxel, bend_mm)

    def _batch(self, patches: torch.Tensor, clicked: Sequence[np.ndarray | None]) -> Batch:
        hu, channels = patches[:, HU, None], []
        for channel in self.member.channels:
            assert isinstance(channel, Window | ClickChannel)
            channels.append(windowed(hu, channel) if isinstance(channel, Window) else self._blobs(clicked, channel))
        known = patches[:, IS_INSIDE] * (1 - patches[:, IS_IGNORED])
        tensors = (torch.cat(channels, 1), patches[:, IS_TUMOUR, None], known[:, None])
        return Batch(
            *(tensor.transpose(1, 2).flatten(0, 1) if self.member.dimensions == 2 else tensor for tensor in tensors)
        )

    def _blobs(self, clicked: Sequence[np.ndarray | None], click: ClickChannel) -> torch.Tensor:
        voxels = np.array([np.full(3, _FAR_AWAY_VOXELS) if voxel is None else voxel for voxel in clicked])
        z, y, x = (
            self.compute.tensor(click_profile((np.arange(size) - along[:, None]) * mm, click))
            for size, along, mm in zip(self._shape, voxels.T, self._spacing_mm, strict=True)
        )
        blobs = z[:, :, None, None] * y[:, None, :, None] * x[:, None, None, :]
        return functional.threshold(blobs, CLICK_FLOOR, 0, inplace=True)[:, None]


def other_scanners(hu: torch.Tensor, rng: np.random.Generator, compute: Compute) -> torch.Tensor:
    """Varies slice thickness, reconstruction kernel, contrast agent, calibration and noise, for each sample."""

    def amount(low: float, high: float, chance: float) -> torch.Tensor:
        shape = (len(hu), 1, 1, 1, 1)
        return compute.tensor(rng.uniform(low, high, shape) * (rng.random(shape) < chance))

    hu = hu.lerp(smoothed(hu, (3, 1, 1)), amount(0, 1, 0.3))
    hu.lerp_(smoothed(hu, (1, 3, 3)), amount(-0.8, 0.8, 0.5))
    enhanced, aerated = (hu - 60).clamp_(0, 250), hu.clamp(AIR_HU, 0)
    hu.addcmul_(enhanced, amount(-0.6, 0.6, 0.4)).addcmul_(aerated, amount(-0.08, 0.08, 0.4))
    return hu.add_(amount(-20, 20, 0.6)).addcmul_(torch.randn_like(hu), amount(0, 7, 0.6) ** 2)
