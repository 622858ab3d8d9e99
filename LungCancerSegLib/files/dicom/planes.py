"""Which of a contour's planes each slice of a grid shows. Heights are in slices of that grid."""

import numpy as np

from LungCancerSegLib.files.dicom.stack import Stack

_SLACK = 0.02


def nearest_planes(heights: np.ndarray, slices: range, reach: np.ndarray | float) -> dict[int, int]:
    """From each slice that has a plane within reach to the position of the nearest in `heights`.

    A plane halfway between two slices goes to the upper one only.
    """
    offsets = np.array(slices)[:, None] - heights - _SLACK / 2
    nearest = np.abs(offsets).argmin(axis=1)
    near = np.abs(offsets).min(axis=1) <= reach
    return {number: int(plane) for number, plane, taken in zip(slices, nearest, near, strict=True) if taken}


def reach_of(stack: Stack) -> np.ndarray:
    """Half a slice; farther for an interpolated slice, which shows what is drawn on the nearest real one."""
    distances = np.abs(np.arange(stack.grid.shape[0])[:, None] - stack.places).min(axis=1)
    return np.maximum(distances + _SLACK, 0.5)
