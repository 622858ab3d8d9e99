"""Cutting turned, scaled and bent patches out of scans, on the device. Points are mm along the array's axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.prepared import IGNORED, TUMOUR, PreparedScan
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.networks.manifest import Window

HU, IS_TUMOUR, IS_IGNORED, IS_INSIDE = range(4)
"""The channels of a patch."""

_RESIDENT_SHARE_OF_GPU = 0.4
_BYTES_A_VOXEL = 3
_BEND_KNOTS = 5


@dataclass(frozen=True)
class Warp:
    """Where a patch's voxels lie around its centre: [slice, row, column, axis], all within `reach_mm`."""

    offsets_mm: torch.Tensor
    reach_mm: np.ndarray

    @classmethod
    def of(cls, shape: Sequence[int], matrix: np.ndarray, compute: Compute, bend_mm: ArrayLike = 0) -> Warp:
        """`matrix` takes a step in voxels to mm. A smooth random bend moves points by up to `bend_mm`."""
        offsets = (_lattice(tuple(shape), compute.device)[..., None, :] * compute.tensor(matrix)).sum(-1)
        if np.any(bend_mm):
            knots = torch.rand(1, 3, *[_BEND_KNOTS] * 3, device=compute.device) * 2 - 1
            bend = functional.interpolate(knots, tuple(shape), mode="trilinear", align_corners=True)
            offsets += bend[0].movedim(0, -1) * compute.tensor(bend_mm)
        return cls(offsets, np.abs(matrix) @ (np.array(shape) // 2) + np.asarray(bend_mm))


def turning(angles_radians: ArrayLike) -> np.ndarray:
    """About the array's axes. The first angle turns within axial slices."""
    return np.asarray(Rotation.from_rotvec(angles_radians).as_matrix())


@lru_cache(maxsize=16)
def _lattice(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    axes = [torch.arange(size, dtype=torch.float32, device=device) - size // 2 for size in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)


class PatchSource:
    """One scan. Only the box that a patch needs is read, unless the scan is `resident` on the device."""

    def __init__(self, scan: PreparedScan, compute: Compute, resident: bool) -> None:
        self.scan, self._compute = scan, compute
        self.spacing_mm = scan.grid.spacing_mm
        self.last_mm = (np.array(scan.grid.shape) - 1) * self.spacing_mm
        self.tumour_mm = scan.tumour_voxels * self.spacing_mm
        self._resident = self._read((slice(None),) * 3) if resident else None

    def patch(self, centre_mm: np.ndarray, warp: Warp, clip: Window | None = None) -> torch.Tensor:
        """[channel, *space], repeating the scan's edge beyond it. `clip` bounds the HU before interpolation."""
        box = self.box(centre_mm, warp)
        hu, labels = (array[box] for array in self._resident) if self._resident else self._read(box)
        hu = hu.float().clamp(clip.low_hu, clip.high_hu) if clip else hu.float()
        values = self.sampled(torch.stack([hu, labels == TUMOUR, labels == IGNORED]), box, centre_mm, warp)
        from_middle = warp.offsets_mm + self._compute.tensor(centre_mm - self.last_mm / 2)
        inside = (from_middle.abs() <= self._compute.tensor((self.last_mm + self.spacing_mm) / 2)).all(-1)
        return torch.cat([values, inside[None]])

    def box(self, centre_mm: np.ndarray, warp: Warp) -> Box:
        """The voxels that the patch needs; at least one."""
        last = np.array(self.scan.grid.shape) - 1
        low = np.floor((centre_mm - warp.reach_mm) / self.spacing_mm).clip(0, last)
        high = np.ceil((centre_mm + warp.reach_mm) / self.spacing_mm).clip(0, last)
        return tuple(slice(int(start), int(stop) + 1) for start, stop in zip(low, high, strict=True))

    def sampled(self, channels: torch.Tensor, box: Box, centre_mm: np.ndarray, warp: Warp) -> torch.Tensor:
        """Interpolates float32 [channel, *box] linearly."""
        middle_mm = np.array([part.start + part.stop - 1 for part in box]) / 2 * self.spacing_mm
        half_mm = np.array([part.stop - part.start for part in box]) / 2 * self.spacing_mm
        shift, scale = self._compute.tensor([(centre_mm - middle_mm) / half_mm, 1 / half_mm])
        grid = torch.addcmul(shift, warp.offsets_mm, scale).flip(-1)
        return functional.grid_sample(channels[None], grid[None], padding_mode="border", align_corners=False)[0]

    def _read(self, box: Box) -> list[torch.Tensor]:
        arrays = (self.scan.ct.array[box], self.scan.labels.array[box])
        return [torch.from_numpy(array).to(self._compute.device) for array in arrays]


def patch_sources(scans: Sequence[PreparedScan], compute: Compute) -> list[PatchSource]:
    """As many scans stay on a GPU as fit in a share of its free memory."""
    room = _RESIDENT_SHARE_OF_GPU * torch.cuda.mem_get_info()[0] if compute.device.type == "cuda" else 0
    needed = np.cumsum([_BYTES_A_VOXEL * math.prod(scan.grid.shape) for scan in scans])
    return [PatchSource(scan, compute, bool(total < room)) for scan, total in zip(scans, needed, strict=True)]


def smoothed(images: torch.Tensor, sides: tuple[int, int, int]) -> torch.Tensor:
    """The mean over a box of odd sides, for [sample, channel, slice, row, column]."""
    padding = [side // 2 for side in sides[::-1] for _ in range(2)]
    return functional.avg_pool3d(functional.pad(images, padding, mode="replicate"), sides, 1)
