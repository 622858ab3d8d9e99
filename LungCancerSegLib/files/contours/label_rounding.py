"""Restoring whole labels that a file's scale factor, or arithmetic in floats, has left a little off."""

from dataclasses import replace

import numpy as np

from LungCancerSegLib.files.volumes.volume_files import VolumeFile

_FLOAT_NOISE = 0.0011
_BYTE, _WORD = 2**8 - 1, 2**16 - 1


def with_whole_labels(file: VolumeFile) -> VolumeFile:
    """The file with its values rounded, if they are labels but for rounding. Any other file is returned as it is.

    A scale factor moves all the voxels of a label alike. Probabilities and images have many values round a whole one.
    """
    if file.layers.dtype.kind != "f":
        return file
    highest = float(file.layers.max())
    if not (file.layers.min() > -0.5 and 0.5 < highest < _WORD + 0.5):
        return file
    count = round(highest) + 1
    tolerance = _scaling_error(highest, file.value_step) + _FLOAT_NOISE
    labels = np.zeros(file.layers.shape, np.min_scalar_type(count - 1))
    lowest_errors, highest_errors = np.full(count, np.inf), np.full(count, -np.inf)
    for index in np.ndindex(labels.shape[:2]):
        values = _without_repeats(file.layers[index].ravel())
        whole = np.rint(values).astype(int)
        errors = values - whole
        np.minimum.at(lowest_errors, whole, errors)
        np.maximum.at(highest_errors, whole, errors)
        if np.abs(errors).max() > tolerance or (highest_errors - lowest_errors).max() > 2 * _FLOAT_NOISE:
            return file
        if whole.any():
            labels[index] = np.rint(file.layers[index])
    return replace(file, layers=labels)


def _scaling_error(highest: float, value_step: float) -> float:
    """How far storing may have moved a label. A file that was saved again as floats no longer states its step."""
    former_step = highest / (_BYTE if round(highest) <= _BYTE else _WORD)
    keeps_labels_apart = value_step < 1
    return max(former_step, value_step / 2) if keeps_labels_apart else 0.0


def _without_repeats(values: np.ndarray) -> np.ndarray:
    """The first of each run of equal values. Labels lie in patches, so few are left."""
    return np.asarray(values[np.r_[True, values[1:] != values[:-1]]])
