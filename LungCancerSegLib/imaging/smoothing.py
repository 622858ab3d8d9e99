"""Quick zooming and smoothing along an array's own axes, and evening out the grain of sharp reconstruction kernels."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.sparse import csr_array

from LungCancerSegLib.imaging.volume import Volume

_SAMPLED_SLICES = 6
_SAMPLED_SIDE_PIXELS = 256
_SOFT_TISSUE_HU = 150
_WINDOW = (1, 5, 5)
_FEWEST_PIXELS = 500
_DEVIATIONS_PER_MEDIAN = 1.48
_VARIANCES_PIXELS2 = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 1.5, 2.0)
_WIDEST_BLUR_MM = 0.9
_VARIANCE_OF_ONE_PASS = 0.5


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiplies each axis of a 3-D array by its own matrix [new size, old size], and gives float32.

    The products are sparse, since a dense one would start BLAS's threads, which stall for long on a busy CPU.
    """
    shrinks = math.prod(map(len, matrices)) < array.size
    for axis in (0, 1, 2) if shrinks else (2, 1, 0):  # Only axis 0 needs no copy, so it gets the largest array.
        lines = np.ascontiguousarray(np.moveaxis(array, axis, 0), np.float32)
        product = csr_array(matrices[axis]) @ lines.reshape(len(lines), -1)
        array = np.moveaxis(product.reshape(-1, *lines.shape[1:]), 0, axis)
    return np.ascontiguousarray(array)


def tent_weights(positions: np.ndarray, size: int, half_width: float = 1.0) -> np.ndarray:
    """Weights [position, voxel] for linear interpolation, or with a wider tent a local mean. Ends are repeated."""
    distances = np.abs(positions.clip(0, size - 1)[:, None] - np.arange(size))
    weights = np.maximum(1 - distances / max(half_width, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def blurred(array: np.ndarray, half_width_voxels: ArrayLike) -> np.ndarray:
    """The mean under a tent, whose half width may differ between the axes."""
    widths = np.broadcast_to(np.asarray(half_width_voxels), 3)
    return along_axes(array, [tent_weights(np.arange(n), n, w) for n, w in zip(array.shape, widths, strict=True)])


def blur_for_noise(ct: Volume, most_noise_hu: float) -> float:
    """The least in-plane blur, as a variance in pixels squared, that leaves soft tissue no noisier than that."""
    picks = np.linspace(0, len(ct.array) - 1, _SAMPLED_SLICES + 2)[1:-1].round().astype(int)
    rows, columns = (slice(max(size - _SAMPLED_SIDE_PIXELS, 0) // 2, None) for size in ct.grid.shape[1:])
    sample = ct.array[picks, rows, columns][:, :_SAMPLED_SIDE_PIXELS, :_SAMPLED_SIDE_PIXELS].astype(np.float32)
    is_soft = ndimage.minimum_filter(np.abs(ndimage.uniform_filter(sample, _WINDOW)) < _SOFT_TISSUE_HU, _WINDOW)
    if np.count_nonzero(is_soft) < _FEWEST_PIXELS:
        return 0.0
    widest = (_WIDEST_BLUR_MM / ct.grid.spacing_mm[1:].max()) ** 2
    variances = [variance for variance in _VARIANCES_PIXELS2 if variance <= widest]
    return next(
        (v for v in variances if _noise_hu(blurred_in_plane(sample, v), is_soft) <= most_noise_hu), variances[-1]
    )


def blurred_in_plane(hu: np.ndarray, variance_pixels2: float) -> np.ndarray:
    """Blurs within each slice, and gives float32. A slice at a time stays in the processor's cache."""
    passes = math.ceil(variance_pixels2 / _VARIANCE_OF_ONE_PASS)
    result = hu.astype(np.float32, order="C")
    for plane in result:
        for lines in (plane, plane.T) * passes:
            flow = np.diff(lines, axis=0)
            flow *= variance_pixels2 / passes / 2
            lines[:-1] += flow
            lines[1:] -= flow
    return result


def _noise_hu(hu: np.ndarray, where: np.ndarray) -> float:
    return _DEVIATIONS_PER_MEDIAN * float(np.median(np.abs(hu - ndimage.uniform_filter(hu, _WINDOW))[where]))
