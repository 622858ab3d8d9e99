"""Moving tumours from crops into whole chests, since a network must see both at once.

A block of one scan is blended into the place of a chest that it resembles most. Blocks without tumour are blended in
the same way, or the seam would give the tumour away. A tight cube around a nodule shows too little of what is not a
nodule, so the nodule is moved alone. Its mask is also drawn generously, so its rim is ignored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.prepared import TUMOUR
from lungcancerseg_training.methods.patches import (
    HU,
    IS_IGNORED,
    IS_INSIDE,
    IS_TUMOUR,
    PatchSource,
    Warp,
    at_every_voxel,
    box_holding,
    cut,
    smoothed,
)

_COARSE_MM = 6.0
_MOST_HOSTS = 32
_PLACES_KEPT = 8
_RIM_VOXELS = 3
_CLEARANCE_MM = 14
_SPACE = (-3, -2, -1)
_THINNEST_CROP_MM, _WIDEST_CUBE_MM = 60, 80
_LUNG_QUANTILE = 0.2
_LUNG_REACH_MM = 8
_FAINT_HU, _SOLID_HU = -500, -300
_WEIGHT_OF_A_FAINT_ONE = 2.5


@dataclass(frozen=True, eq=False)
class Block:
    """A box of a scan. The `core`, as (low, high), is never trimmed away. `places` is filled at the first use."""

    source: PatchSource
    low_mm: np.ndarray
    high_mm: np.ndarray
    core_mm: tuple[np.ndarray, np.ndarray]
    places: list[tuple[PatchSource, np.ndarray]] = field(default_factory=list)

    def trimmed_mm(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A random smaller box, or a network would learn that the tumour is midway between a crop's faces."""
        spare = np.maximum([self.core_mm[0] - self.low_mm, self.high_mm - self.core_mm[1]] - np.array(_CLEARANCE_MM), 0)
        trim = rng.random((2, 3)) ** 2 * spare
        return self.low_mm + trim[0], self.high_mm - trim[1]


@dataclass(frozen=True)
class Seam:
    """The box that a block fills in a patch.

    The patch's knots, counted from the box's middle, and the box's half sides are in widths of the seam.
    """

    knots: np.ndarray
    half_sides: np.ndarray


@dataclass(frozen=True)
class Surroundings:
    """A host's patch, and the box in it that a block fills."""

    place: tuple[PatchSource, Warp]
    seam: Seam


def blend(patches: torch.Tensor, hosts: torch.Tensor, seams: Sequence[Seam], compute: Compute) -> torch.Tensor:
    """Each of the blocks' patches within its host's."""
    from_middle = at_every_voxel([seam.knots for seam in seams], tuple(patches.shape[2:]), compute)
    half_sides = compute.tensor([seam.half_sides for seam in seams])[..., None, None, None]
    return hosts.lerp(patches, (half_sides - from_middle.abs_()).amin(1, keepdim=True).clamp_(0, 1))


class Hosts:
    """Whole chests, with coarse copies in which one Fourier transform tries every position of a block."""

    def __init__(self, chests: Sequence[PatchSource], compute: Compute) -> None:
        self.chests, self._compute = list(chests)[:_MOST_HOSTS], compute
        copies = [self._coarse(chest, np.zeros(3), chest.last_mm)[0] for chest in self.chests]
        self._shapes = np.array([copy.shape for copy in copies])
        self._size = (-(-self._shapes.max(axis=0) // 8) * 8).tolist()
        self._spectra = torch.stack([self._spectrum(torch.stack([copy**2, copy])) for copy in copies])

    def places_for(self, block: Block) -> list[tuple[PatchSource, np.ndarray]]:
        """The block's hosts and its shift in each; its own scan if none can hold it. The first call uses the device."""
        if not block.places:
            block.places.extend(self._best_places(block) or [(block.source, np.zeros(3))])
        return block.places

    def around(self, block: Block, warp: Warp, rng: np.random.Generator) -> Surroundings | None:
        """Surroundings for that patch of the block's scan, or None if no host can hold the block."""
        places = self.places_for(block)
        host, shift_mm = places[rng.integers(len(places))]
        if host is block.source:
            return None
        (low, high), seam_mm = np.array(warp.bounds_mm), rng.uniform(3, 10)
        knots = (warp.knots_mm - (low + high) / 2) / seam_mm
        return Surroundings((host, warp.shifted(shift_mm)), Seam(knots, (high - low) / 2 / seam_mm))

    def _best_places(self, block: Block) -> list[tuple[PatchSource, np.ndarray]]:
        """The hosts' places with the least squared difference, weighted to the block's rim and not its tumour."""
        values, lesion = self._coarse(block.source, block.low_mm, block.high_mm)
        room = self._shapes - values.shape + 1
        usable = [
            index for index, chest in enumerate(self.chests) if (room[index] > 0).all() and chest is not block.source
        ]
        if not usable:
            return []
        weight = 1 - functional.max_pool3d(lesion[None], 3, 1, 1)[0].clamp(max=1)
        weight[(slice(_RIM_VOXELS, -_RIM_VOXELS),) * 3] *= 0.3
        kernel = self._spectrum(torch.stack([weight, -2 * weight * values])).conj()
        costs = torch.fft.irfftn((self._spectra * kernel).sum(1), self._size, _SPACE).cpu().numpy()
        found = []
        for index in usable:
            cost = costs[index][tuple(map(slice, room[index]))]
            corner_mm = np.array(np.unravel_index(cost.argmin(), cost.shape)) * _COARSE_MM
            found.append((cost.min(), self.chests[index], corner_mm - block.low_mm))
        return [(host, shift) for _, host, shift in sorted(found, key=lambda place: place[0])[:_PLACES_KEPT]]

    def _coarse(
        self, source: PatchSource, low_mm: np.ndarray, high_mm: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A coarse copy of a box: its density from 0 to 1.3, and what is labelled."""
        shape = 2 * ((high_mm - low_mm) // _COARSE_MM + 1).astype(int)
        warp = Warp.of(shape.tolist(), np.eye(3) * _COARSE_MM / 2, low_mm, voxel=np.zeros(3))
        patch = functional.avg_pool3d(cut([(source, warp)], self._compute)[0, :IS_INSIDE], 2)
        return (patch[HU] / 1000 + 1).clamp(0, 1.3), patch[IS_TUMOUR] + patch[IS_IGNORED]

    def _spectrum(self, arrays: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfftn(arrays, self._size, _SPACE)


@dataclass(frozen=True)
class Nodule:
    """A nodule's cube, and the density of the lung around it. Ground glass is rare, so it has more `weight`."""

    source: PatchSource
    lung_hu: float
    weight: float

    @classmethod
    def of(cls, source: PatchSource) -> "Nodule":
        hu = source.scan.ct.array
        is_faint = hu[source.scan.labels.array == TUMOUR].mean() < _FAINT_HU
        return cls(source, float(np.quantile(hu, _LUNG_QUANTILE)), _WEIGHT_OF_A_FAINT_ONE if is_faint else 1.0)


def is_tight_cube(source: PatchSource) -> bool:
    return bool(source.last_mm.min() < _THINNEST_CROP_MM and source.last_mm.max() < _WIDEST_CUBE_MM)


@dataclass(frozen=True)
class Transplant:
    """The density of the lung that a nodule leaves, and of the lung that it is moved into."""

    own_lung_hu: float
    host_lung_hu: float

    @classmethod
    def of(cls, nodule: Nodule, host: PatchSource, place_mm: np.ndarray) -> "Transplant":
        corners = (place_mm + np.array([[-_LUNG_REACH_MM], [_LUNG_REACH_MM]])) / host.spacing_mm
        hu = np.quantile(host.scan.ct.array[box_holding(corners, host.scan.grid.shape)], _LUNG_QUANTILE)
        return cls(nodule.lung_hu, min(float(hu), nodule.lung_hu + 100))


def transplanted(patch: torch.Tensor, transplant: Transplant, host: torch.Tensor) -> torch.Tensor:
    """The host's patch with the nodule of `patch` in it. Both are [channel, *space]."""
    # Ground glass is only a little denser than its own lung, and must stay so in another's.
    aeration = (patch[HU] / min(transplant.own_lung_hu, _FAINT_HU)).clamp(0, 1)
    own_hu = patch[HU] + aeration * (transplant.host_lung_hu - transplant.own_lung_hu)
    return with_lesion(host, patch, host[HU].lerp(torch.maximum(own_hu, host[HU]), patch[IS_TUMOUR] * patch[IS_INSIDE]))


def with_lesion(host: torch.Tensor, patch: torch.Tensor, hu: torch.Tensor) -> torch.Tensor:
    """The host's patch with these HU, and with the labels of `patch`. Where the host is solid, they are ignored."""
    share = patch[IS_TUMOUR] * patch[IS_INSIDE]
    hidden = share * (host[HU] > _SOLID_HU)
    ignored = torch.maximum(host[IS_IGNORED], torch.maximum(patch[IS_IGNORED] * patch[IS_INSIDE], hidden))
    return torch.stack([hu, torch.maximum(host[IS_TUMOUR], share), ignored, host[IS_INSIDE]])


def with_rim_ignored(patch: torch.Tensor) -> torch.Tensor:
    """The patch with its mask's outermost voxel in each slice ignored, for voxels of about 1 mm."""
    mask = patch[IS_TUMOUR]
    rim = (mask > 0.25) & (smoothed(mask[None, None], (1, 3, 3))[0, 0] < 0.8 * mask.max())
    result = patch.clone()
    result[IS_IGNORED] = torch.maximum(patch[IS_IGNORED], rim)
    return result
