"""The default model's patches: tumours in the context of a chest, and the places where false alarms arise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.engine import Batch
from lungcancerseg_training.methods.pasting import Block, Hosts
from lungcancerseg_training.methods.patches import (
    HU,
    IS_IGNORED,
    IS_INSIDE,
    IS_TUMOUR,
    PatchSource,
    Warp,
    smoothed,
    turning,
)
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.networks.inputs import CLICK_FLOOR, click_profile, windowed
from LungCancerSegLib.networks.manifest import Click, Member, Window

Place = tuple[PatchSource, np.ndarray]

_DECOY_MM = 92.0
_DENSE_HU = -300
_BESIDE_LUNG_STEPS = 3
_THINNEST_HOST_MM = 150
_SLICE_STEP = 2
"""A 2-D member's patches skip slices, since neighbours are nearly alike."""


@dataclass(frozen=True)
class Diet:
    """Steps alternate between `wide` patches and `close_count` times as many `close` ones; sides are in voxels."""

    wide: int
    close: int
    close_count: float
    tumour_share: float
    mirror_chance: tuple[float, float, float]


class Anatomy:
    """What a set of scans offers to draw from. `chests` are those that show lungs, if only in a slab."""

    def __init__(self, sources: Sequence[PatchSource], compute: Compute, rng: np.random.Generator) -> None:
        self.tumours = [_whole(source) for source in sources if len(source.tumour_mm)]
        self.chests = [source for source in sources if source.scan.chest]
        self._dense_mm = {chest: _dense_beside_lungs_mm(chest, rng) for chest in self.chests}
        self._depths = np.array([chest.last_mm[0] + 1 for chest in self.chests])
        whole = [chest for chest in self.chests if chest.last_mm[0] > _THINNEST_HOST_MM]
        crops = sum(not block.source.scan.chest for block in self.tumours)
        self.hosts = Hosts(whole, compute) if whole and crops else None
        self.decoys = [self._decoy(whole[rng.integers(len(whole))], rng) for _ in range(crops if self.hosts else 0)]

    def background(self, rng: np.random.Generator) -> Place:
        """Mostly dense tissue in and beside the lungs. A slab is drawn as often as its depth deserves."""
        chest = self.chests[rng.choice(len(self.chests), p=self._depths / self._depths.sum())]
        return chest, rng.random(3) * chest.last_mm if rng.random() < 0.15 else rng.choice(self._dense_mm[chest])

    def _decoy(self, chest: PatchSource, rng: np.random.Generator) -> Block:
        centre = rng.choice(self._dense_mm[chest]).clip(_DECOY_MM / 2, chest.last_mm - _DECOY_MM / 2)
        radius = rng.uniform(5, 40, 3)
        return Block(chest, centre - _DECOY_MM / 2, centre + _DECOY_MM / 2, (centre - radius, centre + radius))


def _whole(source: PatchSource) -> Block:
    return Block(source, np.zeros(3), source.last_mm, (source.tumour_mm.min(axis=0), source.tumour_mm.max(axis=0)))


def _dense_beside_lungs_mm(source: PatchSource, rng: np.random.Generator) -> np.ndarray:
    assert source.scan.chest
    lungs = source.scan.chest.lungs
    near = np.argwhere(ndimage.binary_dilation(lungs.array, iterations=_BESIDE_LUNG_STEPS))
    voxels = np.rint(source.scan.grid.to_index(lungs.grid.to_lps(rng.choice(near, 20000)))).astype(int)
    dense = source.scan.ct.array[*voxels.T] > _DENSE_HU
    return np.asarray(voxels[dense | ~dense.any()] * source.spacing_mm)


@dataclass
class DefaultBatches:
    """`hard` holds the places of the network's latest false alarms."""

    anatomy: Anatomy
    member: Member
    diet: Diet
    size: int
    compute: Compute
    hard: list[Place] = field(default_factory=list)

    def draw(self, step: int, rng: np.random.Generator) -> Batch:
        wide = step % 2 == 0
        count, side = (
            (self.size, self.diet.wide) if wide else (round(self.size * self.diet.close_count), self.diet.close)
        )
        patches = torch.stack([self._patch(side, wide, rng) for _ in range(count)])
        return self._batch(_other_scanners(patches[:, HU, None]), patches, with_clicks=True)

    def mine(self, logits_of: Callable[[torch.Tensor], torch.Tensor], rng: np.random.Generator, batches: int) -> None:
        """Keeps the quarter of some background patches in which the network is surest of a tumour that is not there."""
        warp = Warp.of(self._shape(self.diet.wide), np.diag(self._spacing_mm()), self.compute)
        alarms: list[tuple[float, Place]] = []
        for _ in range(batches if self.anatomy.chests else 0):
            places = [self.anatomy.background(rng) for _ in range(self.size)]
            patches = torch.stack([source.patch(centre, warp) for source, centre in places])
            logits = logits_of(self._batch(patches[:, HU, None], patches, with_clicks=False).inputs)
            labelled = functional.max_pool3d(patches[:, IS_TUMOUR, None] + patches[:, IS_IGNORED, None], 7, 1, 3)[:, 0]
            false = logits.reshape(labelled.shape).masked_fill(
                (labelled > 0) | (patches[:, IS_INSIDE] == 0), -torch.inf
            )
            scores, indices = false.flatten(1).max(1)
            offsets = warp.offsets_mm.flatten(0, 2)[indices].cpu().numpy()
            for score, (source, centre), offset in zip(scores.tolist(), places, offsets, strict=True):
                alarms.append((score, (source, centre + offset)))
        alarms.sort(key=lambda alarm: -alarm[0])
        self.hard = [place for _, place in alarms[: (len(alarms) + 3) // 4]]

    def _patch(self, side: int, wide: bool, rng: np.random.Generator) -> torch.Tensor:
        anatomy, warp = self.anatomy, self._warp(side, rng)
        jitter = rng.uniform(-0.3, 0.3, 3) * np.array(self._shape(side)) * self._spacing_mm()
        if anatomy.tumours and (rng.random() < self.diet.tumour_share or not anatomy.chests):
            block = anatomy.tumours[rng.integers(len(anatomy.tumours))]
            centre, paste = rng.choice(block.source.tumour_mm) + jitter, not block.source.scan.chest
        elif wide and anatomy.decoys and rng.random() < 0.3:
            block = anatomy.decoys[rng.integers(len(anatomy.decoys))]
            centre, paste = rng.uniform(*block.core_mm) + jitter, True
        else:
            source, centre = (
                self.hard[rng.integers(len(self.hard))] if self.hard and rng.random() < 0.4 else anatomy.background(rng)
            )
            return source.patch((centre + jitter).clip(0, source.last_mm), warp)
        if wide and paste and anatomy.hosts:
            return anatomy.hosts.blended(block, centre, warp, rng)
        return block.source.patch(centre.clip(0, block.source.last_mm), warp)

    def _warp(self, side: int, rng: np.random.Generator) -> Warp:
        """Now and then much enlarged, since crops hold few large tumours whole, or turned any way within its slices."""
        scale = np.exp(rng.normal(0, 0.14) + rng.normal(0, 0.06, 3)) / (
            rng.uniform(1.1, 1.5) if rng.random() < 0.1 else 1
        )
        mirror = np.where(rng.random(3) < self.diet.mirror_chance, -1, 1)
        spread = [np.pi if rng.random() < 0.15 else 0.22, 0.12, 0.12]
        matrix = turning(rng.normal(0, spread)) * scale * mirror * self._spacing_mm()
        return Warp.of(self._shape(side), matrix, self.compute, bend_mm=3.5)

    def _shape(self, side: int) -> tuple[int, int, int]:
        return (side if self.member.dimensions == 3 else side // (4 * _SLICE_STEP), side, side)

    def _spacing_mm(self) -> np.ndarray:
        return np.array(self.member.spacing_mm) * [1 if self.member.dimensions == 3 else _SLICE_STEP, 1, 1]

    def _batch(self, hu: torch.Tensor, patches: torch.Tensor, with_clicks: bool) -> Batch:
        known = (patches[:, IS_INSIDE] * (1 - patches[:, IS_IGNORED]))[:, None]
        tumour = patches[:, IS_TUMOUR, None]
        channels = []
        for channel in self.member.channels:
            if isinstance(channel, Window):
                channels.append(windowed(hu, channel))
            else:
                assert isinstance(channel, Click)
                channels.append(_clicks(tumour * known * with_clicks, self._spacing_mm(), channel))
        tensors = (torch.cat(channels, 1), tumour, known)
        return Batch(
            *(tensor.transpose(1, 2).flatten(0, 1) if self.member.dimensions == 2 else tensor for tensor in tensors)
        )


def _other_scanners(hu: torch.Tensor) -> torch.Tensor:
    """Varies slice thickness, reconstruction kernel, contrast agent, calibration and noise, for each sample."""

    def amount(low: float, high: float, chance: float) -> torch.Tensor:
        value, luck = torch.rand(2, len(hu), 1, 1, 1, 1, device=hu.device)
        return (low + (high - low) * value) * (luck < chance)

    hu = hu.lerp(smoothed(hu, (3, 1, 1)), amount(0, 1, 0.3))
    hu = hu.lerp(smoothed(hu, (1, 3, 3)), amount(-0.8, 0.8, 0.5))
    enhanced, aerated = (hu - 60).clamp(0, 250), hu.clamp(AIR_HU, 0)
    hu = hu + amount(-0.6, 0.6, 0.4) * enhanced + amount(-0.08, 0.08, 0.4) * aerated + amount(-20, 20, 0.6)
    return hu + torch.randn_like(hu) * amount(0, 7, 0.6) ** 2


def _clicks(tumour: torch.Tensor, spacing_mm: np.ndarray, click: Click) -> torch.Tensor:
    """For half of the samples with a tumour, a click at a random point well inside it; else zeros."""
    cells = functional.avg_pool3d(tumour, 3, 2, 1)
    chosen = (cells**4 * torch.rand_like(cells)).flatten(1).argmax(1)
    given = (cells.flatten(1).amax(1) > 0.5) & (torch.rand(len(tumour), device=tumour.device) < 0.5)
    z, y, x = (
        click_profile((torch.arange(size, device=tumour.device) - 2 * cell[:, None]) * float(mm), click)
        for size, cell, mm in zip(
            tumour.shape[2:], torch.unravel_index(chosen, cells.shape[2:]), spacing_mm, strict=True
        )
    )
    blob = (z * given[:, None])[:, :, None, None] * y[:, None, :, None] * x[:, None, None, :]
    return functional.threshold(blob, CLICK_FLOOR, 0)[:, None]
