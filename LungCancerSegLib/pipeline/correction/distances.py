"""How far a prompt lies from a contour, and how far it may lie to be a correction of that contour."""

import numpy as np
from scipy.spatial import distance

from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Click, DrawnSlice, Stroke

FARTHEST_MM = 20
"""A prompt that is farther from a contour than this is no correction of it."""
NODE_GAP_MM = 10
"""A click that is farther from a node than this is on another node."""

_MAX_POINTS = 4000
_MAX_PROMPT_POINTS = 50


def sampled_points_lps_mm(mask: Volume, max_points: int = _MAX_POINTS) -> np.ndarray:
    """The centres of the mask's voxels, with shape (n, 3). Of a large mask, a random sample of `max_points`."""
    mask = mask.canonical()
    voxels = np.flatnonzero(mask.array)
    if len(voxels) > max_points:
        # Even steps could fall into line with the rows.
        voxels = np.random.default_rng(0).choice(voxels, max_points)
    return mask.grid.to_lps(np.transpose(np.unravel_index(voxels, mask.array.shape)))


def covered_points_lps_mm(prompt: Click | Stroke | DrawnSlice) -> np.ndarray:
    """The points that the prompt covers. For a drawn slice, those are its outline and the spokes to its centre."""
    if isinstance(prompt, Click):
        return np.array([prompt.point_lps_mm])
    points = np.array(prompt.points_lps_mm if isinstance(prompt, Stroke) else prompt.outline_lps_mm)
    points = points[:: len(points) // _MAX_PROMPT_POINTS + 1]
    if isinstance(prompt, Stroke):
        return points
    return np.linspace(points.mean(axis=0), points, 5).reshape(-1, 3)


def gap_mm(points_lps_mm: np.ndarray, others_lps_mm: np.ndarray) -> float:
    """The least distance between two sets of points. It is infinite if one is empty."""
    return float(distance.cdist(points_lps_mm, others_lps_mm).min(initial=np.inf))
