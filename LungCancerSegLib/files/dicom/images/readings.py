"""The hashes that a series has when other programs read it.

Converters and Slicer keep the padding that we read as air, and each rounds fractional Hounsfield units in its own way.
Trying each way keeps the comparison exact, so that no two phases can pass for one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.images.slices import Slice
from LungCancerSegLib.files.dicom.images.stack import read_stack, stack_of
from LungCancerSegLib.imaging.hounsfield import AIR_HU, DENSEST_HU

_Rounding = Callable[[np.ndarray, Slice], np.ndarray]


def readings_sha256(series: ImageSeries) -> tuple[str, ...]:
    """Our own reading's hash and the others'. Empty, without reading a pixel, if all programs read the series alike."""
    has_fractions = not all(float(item.slope).is_integer() and item.intercept % 1 == 0 for item in series.slices)
    has_padding = any(map(_pads_above_air, series.slices))
    if not (has_fractions or has_padding):
        return ()
    stack = stack_of(series)
    others = [
        read_stack(stack, partial(_rescaled, way)).sha256() for way in (_ROUNDINGS if has_fractions else [_exact])
    ]
    return tuple(dict.fromkeys([read_stack(stack).sha256(), *others]))


def _exact(stored: np.ndarray, item: Slice) -> np.ndarray:
    return stored.astype(np.float64) * item.slope + item.intercept


def _as_nifti_scales(stored: np.ndarray, item: Slice) -> np.ndarray:
    """Its header has the slope and the intercept in single precision."""
    return stored.astype(np.float64) * float(np.float32(item.slope)) + float(np.float32(item.intercept))


_ROUNDINGS: list[_Rounding] = [
    _exact,
    _as_nifti_scales,
    lambda stored, item: np.trunc(_exact(stored, item)),
    lambda stored, item: np.floor(_exact(stored, item)),
    lambda stored, item: np.floor(_exact(stored, item) + 0.5),
]


def _pads_above_air(item: Slice) -> bool:
    return any(value * item.slope + item.intercept > AIR_HU for value in item.file.padding or ())


def _rescaled(rounding: _Rounding, stored: np.ndarray, item: Slice) -> np.ndarray:
    return np.rint(rounding(stored, item).astype(np.float32).clip(AIR_HU, DENSEST_HU))
