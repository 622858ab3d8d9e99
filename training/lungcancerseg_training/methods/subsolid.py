"""Part-solid and ground-glass tumours, simulated from solid ones, since real ones are few and mostly small.

A solid tumour lends its shape to an uneven haze in the clear lung of another scan, whose vessels show through it.
A part-solid one also keeps a core of its own tissue.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.methods.pasting import with_lesion
from lungcancerseg_training.methods.patches import HU, IS_INSIDE, IS_TUMOUR, PatchSource, smoothed

_TISSUE_HU = 30.0
_LEAST_SOLID_HU = -350
_WIDEST_MM = 50.0
_PART_SOLID_SHARE = 0.5
_HAZE = (0.16, 0.55)
_CORE_RADII = (0.3, 0.9)
_EDGE_MM = (0.8, 2.6)
_PATCHINESS_MM, _GRAIN_MM = 8.0, 2.5
_CORE_EDGE_RADII = (0.3, 1.2)


@dataclass(frozen=True)
class Fading:
    """How one tumour is faded.

    `haze` is the share of the lung's air that it fills, and `unevenness` that share's relative spread. Its solid core
    lies at the patch's `core_voxel`, and a `core_radius_mm` of 0 makes it pure ground glass. The tumour's
    edge is blurred to `edge_mm` on each side, and its core turns into haze over `core_edge_mm`.
    """

    haze: float
    unevenness: float
    edge_mm: float
    core_voxel: np.ndarray
    core_radius_mm: float
    core_edge_mm: float

    @classmethod
    def drawn(cls, source: PatchSource, voxel: np.ndarray, rng: np.random.Generator) -> "Fading":
        """A random fading of the source's tumour, whose middle lies near that voxel of the patch."""
        has_core, radius_mm = rng.random() < _PART_SOLID_SHARE, float(np.ptp(source.tumour_mm, axis=0).mean()) / 2
        core_radius_mm = has_core * radius_mm * rng.uniform(*_CORE_RADII)
        haze = float(np.exp(rng.uniform(*np.log(_HAZE))))
        edge_mm = min(rng.uniform(*_EDGE_MM), radius_mm / 4)  # or a small one would be blurred away
        core_edge_mm = 2 + core_radius_mm * rng.uniform(*_CORE_EDGE_RADII)
        return cls(haze, rng.uniform(0.15, 0.45), edge_mm, voxel, core_radius_mm, core_edge_mm)


def can_be_faded(source: PatchSource) -> bool:
    """Whether the scan's tumour is solid, and small enough to fit into a lung."""
    if np.ptp(source.tumour_mm, axis=0).max() > _WIDEST_MM:
        return False
    return bool(np.median(source.scan.ct.array[*source.scan.tumour_voxels.T]) > _LEAST_SOLID_HU)


def faded_into(
    patch: torch.Tensor, fading: Fading, host: torch.Tensor, spacing_mm: np.ndarray, compute: Compute
) -> torch.Tensor:
    """The host's patch with the tumour of `patch` in it, faded. Both are [channel, *space]."""
    share = patch[IS_TUMOUR] * patch[IS_INSIDE]
    z, y, x = (2 * np.rint(fading.edge_mm / spacing_mm).astype(int) + 1).tolist()
    soft = smoothed(share[None, None], (z, y, x))[0, 0]
    patchiness, grain = (_noise(share, spacing_mm / size_mm) for size_mm in (_PATCHINESS_MM, _GRAIN_MM))
    filled = (fading.haze * soft * (fading.unevenness * (patchiness + grain)).exp()).clamp_(max=0.8)
    hu = host[HU] + filled * (_TISSUE_HU - host[HU]).clamp_(min=0)
    if fading.core_radius_mm:
        radius_mm = fading.core_radius_mm * (1 + 0.45 * patchiness + 0.3 * grain)
        depth_mm = radius_mm - _distance_mm(share.shape, fading.core_voxel, spacing_mm, compute)
        hu = hu.lerp(torch.maximum(patch[HU], hu), (0.5 + depth_mm / fading.core_edge_mm).clamp_(0, 1) * share * soft)
    return with_lesion(host, patch, hu)


def _noise(like: torch.Tensor, cells_a_voxel: np.ndarray) -> torch.Tensor:
    """Smooth noise about 0, with a spread of about 0.55."""
    cells = np.ceil(np.array(like.shape) * cells_a_voxel.clip(max=1)).astype(int).tolist()
    return functional.interpolate(torch.randn(1, 1, *cells, device=like.device), like.shape, mode="trilinear")[0, 0]


def _distance_mm(shape: torch.Size, voxel: np.ndarray, spacing_mm: np.ndarray, compute: Compute) -> torch.Tensor:
    z, y, x = (
        compute.tensor(((np.arange(size) - at) * mm) ** 2)
        for size, at, mm in zip(shape, voxel, spacing_mm, strict=True)
    )
    return (z[:, None, None] + (y[:, None] + x)).sqrt_()
