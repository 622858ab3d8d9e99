"""Zooming and smoothing along an array's own axes, as three matrix products: many times faster than a filter."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """float32. Each axis of the 3-D array is multiplied by its own matrix [new size, old size].

    The products are sparse, since a dense one would start BLAS's threads, which stall for long on a busy CPU.
    """
    shrinks = math.prod(map(len, matrices)) < array.size
    for axis in (0, 1, 2) if shrinks else (2, 1, 0):  # Only axis 0 needs no copy, so it gets the largest array.
        lines = np.ascontiguousarray(np.moveaxis(array, axis, 0), np.float32)
        product = csr_array(matrices[axis]) @ lines.reshape(len(lines), -1)
        array = np.moveaxis(product.reshape(-1, *lines.shape[1:]), 0, axis)
    return np.ascontiguousarray(array)


def tent_weights(positions: np.ndarray, size: int, half_width: float = 1.0) -> np.ndarray:
    """[position, voxel]: linear interpolation, or with a wider tent a local mean. Beyond the ends, the end's value."""
    distances = np.abs(positions.clip(0, size - 1)[:, None] - np.arange(size))
    weights = np.maximum(1 - distances / max(half_width, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def blurred(array: np.ndarray, half_width_voxels: ArrayLike) -> np.ndarray:
    """The mean under a tent, whose half width may differ between the axes."""
    widths = np.broadcast_to(np.asarray(half_width_voxels), 3)
    return along_axes(array, [tent_weights(np.arange(n), n, w) for n, w in zip(array.shape, widths, strict=True)])
