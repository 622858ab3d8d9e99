"""Limiting a contour to where a PET is hot, and keeping out afterwards what that removed."""

import math
import zlib

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.uptake import cold_part
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.boxes import box_between, box_of_voxels, starts, stops, widened
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import MAX_VOXELS
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import UptakeLimit

_FREED_MM = 15.0

_MARGIN_MM = 5.0
"""Without it, a later click would add a shell beyond a thin rind that the limit removed."""


def uptake_limit(mask: Volume, suv: Volume, percent: float) -> UptakeLimit:
    """The prompt that limits the mask to that share of its SUVmax. `suv` is a PET in the mask's coordinates."""
    cold, suv_max = cold_part(mask, suv, percent, _MARGIN_MM)
    if not cold.array.any():
        raise InputError(
            f"The contour is already within {percent:g} % of its SUVmax. To loosen an earlier limit, undo it first."
        )
    bits = zlib.compress(np.packbits(cold.array).tobytes())
    return UptakeLimit(float(percent), suv_max, cold.grid.shape, tuple(cold.grid.affine.ravel().tolist()), bits)


def freed_by(included: np.ndarray, excluded: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The surroundings of those voxels [point, axis] that a person includes although a limit has `excluded` them."""
    freed, asked = np.zeros_like(excluded), included[excluded[*included.T]]
    if len(asked):
        near = widened(box_of_voxels(asked), _FREED_MM / spacing_mm)
        near = box_between(starts(near).clip(min=0), np.minimum(stops(near), excluded.shape) - 1)
        freed[*asked.T] = True
        freed[near] = ndimage.distance_transform_edt(~freed[near], spacing_mm) <= _FREED_MM
    return freed


def excluded_by(limit: UptakeLimit) -> Volume:
    count = math.prod(limit.excluded_shape)
    try:
        if len(limit.excluded_shape) != 3 or not 0 < count <= MAX_VOXELS:
            raise ValueError(limit.excluded_shape)
        packed = np.frombuffer(zlib.decompressobj().decompress(limit.excluded_bits, count // 8 + 1), np.uint8)
        voxels = np.unpackbits(packed)[:count].view(bool).reshape(limit.excluded_shape)
        return Volume(voxels, Grid(voxels.shape, np.reshape(limit.excluded_affine, (4, 4))))
    except (ValueError, zlib.error):
        raise InputError("This contour's saved PET limit is damaged. Choose Start again, and limit it anew.") from None
