"""nnU-Net's resampling, which changes an array's shape and keeps its extent. One matrix product an axis does it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.resample import Interpolation

ANISOTROPY_LIMIT = 3

_ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}
_NEGLIGIBLE_WEIGHT = 1e-6


def stepped_axis(own_mm: np.ndarray, wanted_mm: np.ndarray) -> int | None:
    """The axis, if any, whose voxels are so long that it takes the nearest value and is not interpolated."""
    for spacing in (own_mm, wanted_mm):
        if spacing.max() / spacing.min() > ANISOTROPY_LIMIT:
            longest = np.flatnonzero(np.isclose(spacing, spacing.max()))
            return int(longest[0]) if len(longest) == 1 else None
    return None


def resized(array: np.ndarray, shape: Sequence[int], interpolation: Interpolation, stepped: int | None) -> np.ndarray:
    """A 3-D array at another shape, as float32, within the range of the original."""
    result = np.ascontiguousarray(array, np.float32)
    for axis in sorted(range(3), key=lambda axis: shape[axis] / array.shape[axis]):
        if shape[axis] != array.shape[axis]:
            weights = _weights(array.shape[axis], shape[axis], 0 if axis == stepped else _ORDERS[interpolation])
            result = _along(result, axis, weights)
    return result.clip(array.min(), array.max()) if interpolation == "cubic" else result


def _weights(old: int, new: int, order: int) -> np.ndarray:
    """The matrix [new, old] of what interpolation makes of each unit impulse."""
    positions = (np.arange(new) + 0.5) * (old / new) - 0.5
    columns = [ndimage.map_coordinates(impulse, [positions], order=order, mode="nearest") for impulse in np.eye(old)]
    weights = np.stack(columns, axis=1)
    return np.where(np.abs(weights) > _NEGLIGIBLE_WEIGHT, weights, 0).astype(np.float32)


def _along(array: np.ndarray, axis: int, weights: np.ndarray) -> np.ndarray:
    if axis == 0:
        return np.tensordot(weights, array, 1)
    return np.asarray(weights @ array if axis == 1 else array @ weights.T)
