"""Cutting turned, scaled and bent patches out of scans, on the device. Points are mm along the array's axes.

A GPU spends longer waiting for many small calls than on their work, so all that can be is done for a whole batch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.prepared import IGNORED, TUMOUR, PreparedScan
from LungCancerSegLib.imaging.boxes import box_between
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.networks.manifest import Window

HU, IS_TUMOUR, IS_IGNORED, IS_INSIDE = range(4)
"""The channels of a patch."""

KNOTS_SHAPE = (5, 5, 5, 3)

_RESIDENT_SHARE_OF_GPU = 0.4
_BYTES_FOR_TRAINING = 30e9
_BYTES_A_VOXEL, _COMPACT_BYTES_A_VOXEL = 12, 3
_STEPS = np.arange(KNOTS_SHAPE[0])
_UNIT_KNOTS = np.moveaxis(np.indices(KNOTS_SHAPE[:3]), 0, -1) / _STEPS[-1]


@dataclass(frozen=True)
class Warp:
    """Where a patch lies. `knots_mm` [slice, row, column, axis] are spread evenly from its first voxel to its last.

    The scan is taken to end at `bounds_mm`, a low and a high corner.
    """

    shape: tuple[int, ...]
    knots_mm: np.ndarray
    bounds_mm: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf)

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        matrix: np.ndarray,
        point_mm: np.ndarray,
        voxel: np.ndarray | None = None,
        bend_mm: ArrayLike = 0,
    ) -> Warp:
        """A patch whose `voxel`, or else its middle one, lies at the point. `matrix` takes voxel steps to mm."""
        size = np.array(shape)
        loose = cls(tuple(shape), (_UNIT_KNOTS * (size - 1)) @ matrix.T + np.asarray(bend_mm))
        return loose.shifted(point_mm - loose.point_mm(size // 2 if voxel is None else voxel))

    def shifted(self, shift_mm: np.ndarray) -> Warp:
        """The same patch, moved and without bounds."""
        return Warp(self.shape, self.knots_mm + shift_mm)

    def within(self, low_mm: np.ndarray, high_mm: np.ndarray) -> Warp:
        return replace(self, bounds_mm=(low_mm, high_mm))

    def point_mm(self, voxel: np.ndarray) -> np.ndarray:
        among_knots = voxel * _STEPS[-1] / np.maximum(np.array(self.shape) - 1, 1)
        z, y, x = np.maximum(1 - np.abs(among_knots[:, None] - _STEPS), 0)
        return np.asarray(z @ (y @ (x @ self.knots_mm)))


def at_every_voxel(knots: ArrayLike, shape: tuple[int, ...], compute: Compute) -> torch.Tensor:
    """Interpolates values at each sample's knots to [sample, axis, *shape]."""
    values = compute.tensor(np.ascontiguousarray(np.moveaxis(np.asarray(knots), -1, 1)))
    return functional.interpolate(values, shape, mode="trilinear", align_corners=True)


def turning(angles_radians: ArrayLike) -> np.ndarray:
    """A rotation matrix about the array's axes. The first angle turns within axial slices."""
    return np.asarray(Rotation.from_rotvec(angles_radians).as_matrix())


def box_holding(indices: np.ndarray, shape: Sequence[int]) -> Box:
    """The voxels of an array that are needed to interpolate at the indices [point, axis]; at least one."""
    last = np.array(shape) - 1
    return box_between(indices.min(axis=0).clip(0, last), indices.max(axis=0).clip(0, last))


def knots_in_box(indices: np.ndarray, box: Box) -> np.ndarray:
    """The indices as torch samples them: column, row and slice, each from -1 to 1 between the box's faces."""
    start, stop = np.array([(part.start, part.stop) for part in box]).T
    return np.asarray((2 * indices - (start + stop - 1)) / (stop - start))[..., ::-1]


class PatchSource:
    """One scan. Only the box that a patch needs is read, unless the scan is `resident` on the device.

    A `compact` one stays there as it is on the disk, which takes a quarter of the room and a few more calls a patch.
    """

    def __init__(self, scan: PreparedScan, compute: Compute, resident: bool, compact: bool = False) -> None:
        self.scan, self._compute = scan, compute
        self.spacing_mm = scan.grid.spacing_mm
        self.last_mm = (np.array(scan.grid.shape) - 1) * self.spacing_mm
        self.tumour_mm = scan.tumour_voxels * self.spacing_mm
        self.is_resident, whole = resident, (slice(None),) * 3
        self._compact = self._read(whole) if resident and compact else None
        self._ready = _as_channels(*self._read(whole)) if resident and not compact else None

    def on_cpu(self) -> PatchSource:
        return PatchSource(self.scan, self._compute.on_cpu, resident=False)

    def box(self, warp: Warp) -> Box:
        """The voxels that the patch needs; at least one."""
        return box_holding(warp.knots_mm.reshape(-1, 3).clip(*warp.bounds_mm) / self.spacing_mm, self.scan.grid.shape)

    def channels(self, warp: Warp, clip: Window | None) -> tuple[torch.Tensor, np.ndarray]:
        """The values [channel, *box] (float32) in a box that holds the patch, and the patch's knots in that box."""
        box = self.box(warp)
        values = self._values(box)
        if clip:
            values = torch.cat([values[:IS_TUMOUR].clamp(clip.low_hu, clip.high_hu), values[IS_TUMOUR:]])
        return values, self.knots_in(box, warp)

    def knots_in(self, box: Box, warp: Warp) -> np.ndarray:
        return knots_in_box(warp.knots_mm / self.spacing_mm, box)

    def _values(self, box: Box) -> torch.Tensor:
        if self._ready is not None:
            return self._ready[:, *box]
        return _as_channels(*([array[box] for array in self._compact] if self._compact else self._read(box)))

    def _read(self, box: Box) -> list[torch.Tensor]:
        volumes = (self.scan.ct, self.scan.labels)
        return [torch.from_numpy(volume.array[box]).to(self._compute.device) for volume in volumes]


def _as_channels(hu: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return torch.stack([hu.float(), labels == TUMOUR, labels == IGNORED])


def cut(places: Sequence[tuple[PatchSource, Warp]], compute: Compute, clip: Window | None = None) -> torch.Tensor:
    """Cuts patches [sample, channel, *space], repeating a scan's edge. `clip` bounds the HU beforehand."""
    return sampled([source.channels(warp, clip) for source, warp in places], places[0][1].shape, compute)


class Cuttings(NamedTuple):
    """Patches to cut, in a form that passes between processes. A place is a source's number and a warp.

    `ready` has the patches that were cut ahead, and `ready_at` their positions among the places.
    """

    places: list[tuple[int, Warp]]
    ready_at: Sequence[int] = ()
    ready: torch.Tensor | None = None

    def cut_ahead(self, sources: Sequence[PatchSource], compute: Compute) -> Cuttings:
        """Cuts, on the CPU, the patches of scans that are not on the device. A patch is smaller than its box."""
        ready_at = [at for at, (number, _) in enumerate(self.places) if not sources[number].is_resident]
        places = [(sources[number].on_cpu(), warp) for number, warp in (self.places[at] for at in ready_at)]
        return Cuttings(self.places, ready_at, cut(places, compute.on_cpu)) if places else self

    def patches(self, sources: Sequence[PatchSource], compute: Compute) -> torch.Tensor:
        """All the patches on the device, in order."""
        if self.ready is None:
            return cut([(sources[number], warp) for number, warp in self.places], compute)
        patches = dict(zip(self.ready_at, self.ready.to(compute.device, non_blocking=True), strict=True))
        if rest := [at for at in range(len(self.places)) if at not in patches]:
            patches.update(zip(rest, Cuttings([self.places[at] for at in rest]).patches(sources, compute), strict=True))
        return torch.stack([patches[at] for at in range(len(self.places))])


def sampled(boxes: Sequence[tuple[torch.Tensor, np.ndarray]], shape: tuple[int, ...], compute: Compute) -> torch.Tensor:
    """Interpolates each box's channels linearly at its knots, and adds a channel that is 1 inside the box."""
    grids = at_every_voxel([knots for _, knots in boxes], shape, compute)
    values = [
        functional.grid_sample(channels[None], grid, padding_mode="border", align_corners=False)
        for (channels, _), grid in zip(boxes, grids.movedim(1, -1).split(1), strict=True)
    ]
    return torch.cat([torch.cat(values), (grids.abs_().amax(1, keepdim=True) <= 1).float()], 1)


def patch_sources(scans: Sequence[PreparedScan], compute: Compute) -> list[PatchSource]:
    """A source for each scan. As many stay on a GPU as fit in a share of its free memory."""
    free = torch.cuda.mem_get_info()[0] if compute.device.type == "cuda" else 0
    room = max(_RESIDENT_SHARE_OF_GPU * free, free - _BYTES_FOR_TRAINING)
    voxels = [math.prod(scan.grid.shape) for scan in scans]
    compact = _BYTES_A_VOXEL * sum(voxels) > _RESIDENT_SHARE_OF_GPU * free
    fits = _COMPACT_BYTES_A_VOXEL * np.cumsum(voxels) < room
    return [PatchSource(scan, compute, bool(resident), compact) for scan, resident in zip(scans, fits, strict=True)]


def smoothed(images: torch.Tensor, sides: tuple[int, int, int]) -> torch.Tensor:
    """The mean over a box of odd sides, for [sample, channel, slice, row, column]."""
    padding = [side // 2 for side in sides[::-1] for _ in range(2)]
    return functional.avg_pool3d(functional.pad(images, padding, mode="replicate"), sides, 1)
