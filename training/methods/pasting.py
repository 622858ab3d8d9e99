"""Blending a block of one scan into the place of a whole chest that it resembles most.

Crops show tumours and chests show everything else, and a network must see both at once. Blocks without tumour are
blended in the same way, or the seam would give the tumour away.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.methods.patches import HU, IS_IGNORED, IS_INSIDE, IS_TUMOUR, PatchSource, Warp

_COARSE_MM = 6.0
_MOST_HOSTS = 32
_PLACES_KEPT = 8
_RIM_VOXELS = 3
_CLEARANCE_MM = 14
_SPACE = (-3, -2, -1)


@dataclass(frozen=True, eq=False)
class Block:
    """A box of a scan. The `core`, as (low, high), is never blended away. `places` is filled at the first use."""

    source: PatchSource
    low_mm: np.ndarray
    high_mm: np.ndarray
    core_mm: tuple[np.ndarray, np.ndarray]
    places: list[tuple[PatchSource, np.ndarray]] = field(default_factory=list)


class Hosts:
    """Whole chests, with coarse copies in which one Fourier transform tries every position of a block."""

    def __init__(self, chests: Sequence[PatchSource], compute: Compute) -> None:
        self.chests, self._compute = list(chests)[:_MOST_HOSTS], compute
        copies = [self._coarse(chest, np.zeros(3), chest.last_mm)[0] for chest in self.chests]
        self._shapes = np.array([copy.shape for copy in copies])
        self._size = (-(-self._shapes.max(axis=0) // 8) * 8).tolist()
        self._spectra = torch.stack([self._spectrum(torch.stack([copy**2, copy])) for copy in copies])

    def blended(self, block: Block, centre_mm: np.ndarray, warp: Warp, rng: np.random.Generator) -> torch.Tensor:
        """The patch of the block's scan at `centre_mm`, with a host's anatomy around the block if one can hold it."""
        if not block.places:
            block.places.extend(self._best_places(block) or [(block.source, np.zeros(3))])
        host, shift_mm = block.places[rng.integers(len(block.places))]
        own = block.source.patch(centre_mm, warp)
        if host is block.source:
            return own
        spare = np.maximum(
            [block.core_mm[0] - block.low_mm, block.high_mm - block.core_mm[1]] - np.array(_CLEARANCE_MM), 0
        )
        trim = rng.random((2, 3)) ** 2 * spare
        low, high = self._compute.tensor([block.low_mm + trim[0] - centre_mm, block.high_mm - trim[1] - centre_mm])
        depth_mm = torch.minimum(warp.offsets_mm - low, high - warp.offsets_mm).amin(-1)
        return host.patch(centre_mm + shift_mm, warp).lerp(own, (depth_mm / rng.uniform(3, 10)).clamp(0, 1))

    def _best_places(self, block: Block) -> list[tuple[PatchSource, np.ndarray]]:
        """By the squared difference, which counts most at the block's rim and not at all in its tumour."""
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
        """Density from 0 to 1.3, and what is labelled."""
        shape = 2 * ((high_mm - low_mm) // _COARSE_MM + 1).astype(int)
        warp = Warp.of(shape.tolist(), np.eye(3) * _COARSE_MM / 2, self._compute)
        patch = functional.avg_pool3d(source.patch(low_mm + shape * _COARSE_MM / 4, warp)[:IS_INSIDE], 2)
        return (patch[HU] / 1000 + 1).clamp(0, 1.3), patch[IS_TUMOUR] + patch[IS_IGNORED]

    def _spectrum(self, arrays: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfftn(arrays, self._size, _SPACE)
