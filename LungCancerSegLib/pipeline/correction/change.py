"""Which part of a proposed change a prompt lets through, in inference and in training."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.volume import nonzero_box
from LungCancerSegLib.networks.guidance import Guidance, PointMarks

REACH_MM = 3.0
"""A change counts as connected to a prompt if it comes this near, since no hand is exact."""

TOUCHING = np.ones((3, 3, 3), bool)

_LEAST_REACH_COLUMNS = 1.6


def accepted_change(guidance: Guidance, proposed: np.ndarray) -> np.ndarray:
    """The voxels of the window that switch sides. Including only adds, and excluding only removes."""
    newest = guidance.marks[-1]
    change = (proposed != guidance.contour) & guidance.in_scan
    reach = _LEAST_REACH_COLUMNS
    if isinstance(newest, PointMarks):
        change &= proposed == newest.include
        reach = max(reach, REACH_MM / guidance.spacing_mm[2])
    return parts_touching(change, guidance.squared_distance(newest) <= reach**2)


def parts_touching(mask: np.ndarray, seeds: np.ndarray, neighbours: np.ndarray | None = None) -> np.ndarray:
    """The parts of the mask that hold a seed. Unless `neighbours` says otherwise, only faces join voxels."""
    kept = np.zeros(mask.shape, bool)
    if box := nonzero_box(mask):
        parts, count = ndimage.label(mask[box], neighbours)
        touched = np.zeros(count + 1, bool)
        touched[parts[seeds[box]]] = True
        touched[0] = False
        kept[box] = touched.take(parts)
    return kept
