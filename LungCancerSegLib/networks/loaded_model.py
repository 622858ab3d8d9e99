"""Running a model's members tile by tile, in bounded memory, and on the CPU when the GPU is full."""

import math
from collections.abc import Callable
from itertools import combinations, product

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.backend import Backend, GpuMemoryError, Network
from LungCancerSegLib.networks.devices import CpuBackend, choose_backend
from LungCancerSegLib.networks.inputs import click_channels, network_input
from LungCancerSegLib.networks.manifest import Tiling
from LungCancerSegLib.networks.model import Model

_TileProgress = Callable[[float], None]
"""Told the share that is done, before each tile."""

_SIGMAS_PER_TILE = 8


class LoadedModel:
    """A model whose members stay loaded from their first use. `device_warnings` say why a GPU was passed over."""

    def __init__(self, model: Model, device: str | Backend) -> None:
        self.model = model
        backend, self.device_warnings = choose_backend(device) if isinstance(device, str) else (device, [])
        self.backend = self._preferred = backend
        self._networks: dict[str, Network] = {}

    @property
    def fell_back(self) -> bool:
        return self.backend is not self._preferred

    def retry_gpu(self) -> None:
        if self.fell_back:
            self._switch_to(self._preferred)

    def load_all(self) -> None:
        """Loads the members that search and outline. Most runs never need the corrector."""
        try:
            for name in sorted(self.model.manifest.outlining_members):
                self._network(name)
        except GpuMemoryError:
            self.release()

    def release(self) -> None:
        self._switch_to(self.backend)

    def logits(self, name: str, hu: Volume, click_lps_mm: np.ndarray | None, progress: _TileProgress) -> Volume:
        """A member's logits for `hu`, which is on its grid."""
        member = self.model.manifest.members[name]

        def channels_in(tile: Box) -> np.ndarray:
            return network_input(member, hu.array[tile], click_channels(member, hu.grid.crop(tile), click_lps_mm))

        return hu.with_array(self.tiled(name, hu.grid.shape, channels_in, progress))

    def tiled(
        self, name: str, shape: tuple[int, ...], channels_in: Callable[[Box], np.ndarray], progress: _TileProgress
    ) -> np.ndarray:
        """The logits of an array of this shape, of which `channels_in` gives one tile at a time."""
        member = self.model.manifest.members[name]
        tiles = plan_tiles(shape, member.tiling)
        mirrorings = [
            axes for count in range(len(member.mirror_axes) + 1) for axes in combinations(member.mirror_axes, count)
        ]
        passes_done = iter(range(len(tiles) * len(mirrorings)))

        def predict(tile: Box) -> np.ndarray:
            channels = channels_in(tile)
            total = np.zeros(channels.shape[1:], np.float32)
            for axes in mirrorings:
                progress(next(passes_done) / (len(tiles) * len(mirrorings)))
                total += np.flip(self._run_tile(name, np.flip(channels, tuple(axis + 1 for axis in axes))), axes)
            return total / len(mirrorings)

        logits = blend_tiles(shape, tiles, predict)
        if np.isnan(logits).any():
            raise InputError(
                f"The network '{name}' gave NaN on {self.backend.description}. Try another device or model."
            )
        return logits

    def _run_tile(self, name: str, channels: np.ndarray) -> np.ndarray:
        if self.model.manifest.members[name].dimensions == 3:
            return np.asarray(self._run(name, np.ascontiguousarray(channels[None]))[0, 0])
        return self._run(name, np.ascontiguousarray(channels.swapaxes(0, 1)))[:, 0]

    def _run(self, name: str, batch: np.ndarray) -> np.ndarray:
        try:
            return self._network(name)(batch)
        except GpuMemoryError:
            pass  # The traceback holds the GPU's tensors until this block ends.
        self._switch_to(CpuBackend())
        return self._network(name)(batch)

    def _network(self, name: str) -> Network:
        if name not in self._networks:
            self._networks[name] = self.backend.load(self.model, name)
        return self._networks[name]

    def _switch_to(self, backend: Backend) -> None:
        self._networks.clear()
        self.backend.release()
        self.backend = backend


def plan_tiles(shape: tuple[int, ...], tiling: Tiling) -> list[Box]:
    """The fewest and then smallest evenly spread tiles. Each side of `shape` must hold a tile of that size."""
    return list(product(*map(_spans, shape, tiling.multiple, tiling.max_size, tiling.overlap)))


def blend_tiles(shape: tuple[int, ...], tiles: list[Box], predict: Callable[[Box], np.ndarray]) -> np.ndarray:
    """Joins the tiles' predictions. In overlaps, a Gaussian favours the tile that saw more around the voxel."""
    if len(tiles) == 1:
        return predict(tiles[0])
    z, y, x = (_bell(part.stop - part.start) for part in tiles[0])
    weight = z[:, None, None] * y[:, None] * x
    total, weights = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for tile in tiles:
        total[tile] += predict(tile) * weight
        weights[tile] += weight
    total /= weights
    return total


def _spans(size: int, multiple: int, max_size: int, overlap: int) -> list[slice]:
    count = max(1, math.ceil((size - overlap) / (max_size - overlap)))
    length = math.ceil((size + (count - 1) * overlap) / count / multiple) * multiple
    return [slice(int(start), int(start) + length) for start in np.round(np.linspace(0, size - length, count))]


def _bell(length: int) -> np.ndarray:
    return np.exp(-0.5 * ((np.arange(length, dtype=np.float32) - length // 2) * _SIGMAS_PER_TILE / length) ** 2)
