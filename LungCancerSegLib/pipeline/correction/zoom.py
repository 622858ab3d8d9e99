"""A coarse or fine copy of a part of the scan, along the scan's own axes, which makes resampling cheap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.imaging.boxes import box_between, starts, stops
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.imaging.smoothing import along_axes, tent_weights

_SAMPLES_A_VOXEL = 1.5
_SMOOTHING_VOXELS = 0.75


@dataclass(frozen=True, eq=False)
class Zoom:
    """A window whose voxel i lies at the scan's index `origin` + `scale` * i."""

    shape: tuple[int, ...]
    origin: np.ndarray
    scale: np.ndarray

    @classmethod
    def centred(cls, shape: tuple[int, ...], centre: np.ndarray, scale: np.ndarray) -> Zoom:
        return cls(shape, centre - scale * (np.array(shape) - 1) / 2, scale)

    @classmethod
    def over(cls, box: Box, longest_side_voxels: int) -> Zoom:
        """A copy of that box of the scan, which is coarser along each axis that has more voxels than that."""
        sides = stops(box) - starts(box)
        scale = np.maximum(sides / longest_side_voxels, 1)
        return cls.centred(
            tuple(np.ceil(sides / scale).astype(int).tolist()), (starts(box) + stops(box) - 1) / 2, scale
        )

    @property
    def positions(self) -> list[np.ndarray]:
        """Its voxels' positions along each axis, as indices of the scan."""
        return [
            start + step * np.arange(size)
            for start, step, size in zip(self.origin, self.scale, self.shape, strict=True)
        ]

    def from_scan(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray((indices - self.origin) / self.scale)

    def scan_box(self, own: Box) -> Box:
        """The scan's voxels under this box of its own."""
        low, high = (self.origin + self.scale * (ends - 0.5) for ends in (starts(own), stops(own)))
        return box_between(low, high)

    def within(self, box: Box) -> np.ndarray:
        """Which of its voxels lie in that box of the scan."""
        z, y, x = (
            (at >= part.start - 0.5) & (at < part.stop - 0.5) for at, part in zip(self.positions, box, strict=True)
        )
        return np.asarray(z[:, None, None] & y[:, None] & x)

    def sampled(self, array: np.ndarray, box: Box) -> np.ndarray:
        """The window's values (float32), from an array that covers that box of the scan. Its edge is repeated."""
        picks, matrices = [], []
        for positions, scale, part in zip(self.positions, self.scale, box, strict=True):
            step, last = max(1, int(scale / _SAMPLES_A_VOXEL)), part.stop - part.start - 1
            low, high = np.clip(positions[[0, -1]] - part.start + [-scale, scale + step], 0, last).astype(int)
            picks.append(slice(low, high + 1, step))
            count = (high - low) // step + 1
            matrices.append(
                tent_weights((positions - part.start - low) / step, count, _SMOOTHING_VOXELS * scale / step)
            )
        return along_axes(array[tuple(picks)], matrices)

    def at(self, values: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
        """Its values, interpolated at these indices along each axis of the scan."""
        axes = zip(positions, self.origin, self.scale, self.shape, strict=True)
        return along_axes(values, [tent_weights((at - start) / step, size, 1 / step) for at, start, step, size in axes])

    def on_scan(self, values: np.ndarray, box: Box) -> np.ndarray:
        return self.at(values, [np.arange(part.start, part.stop) for part in box])
