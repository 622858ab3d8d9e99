"""Running a network over a volume of any size in bounded memory."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.networks.manifest import Tiling

_SIGMAS_PER_TILE = 8


def plan_tiles(shape: tuple[int, ...], tiling: Tiling) -> list[Box]:
    """The fewest and then smallest evenly spread tiles. Each side of `shape` must hold a tile of that size."""
    return list(itertools.product(*map(_spans, shape, tiling.multiple, tiling.max_size, tiling.overlap)))


def blend_tiles(shape: tuple[int, ...], tiles: list[Box], predict: Callable[[Box], np.ndarray]) -> np.ndarray:
    """Where tiles overlap, a Gaussian weight favours the one that saw more around the voxel."""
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
