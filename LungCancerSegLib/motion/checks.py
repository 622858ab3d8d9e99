"""What is checked before and after a contour is carried."""

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.deforming import Match

_LEAST_CONTRAST_HU = 80
_MOST_OUTSIDE = 0.02
_POOR_MATCH = Caution("poor_match", "The images match poorly here, so the contour may be wrong. Check it.")
_NO_EDGE = Caution("no_edge", "The contour has hardly any border with lung to follow, so it may be wrong. Check it.")
_CUT_OFF = Caution("cut_off", "The tumour reaches beyond the scan here, so the contour is cut off.")


def require_contour(mask: Volume, ct: Volume) -> Volume:
    """The mask on the CT's voxels."""
    mask = mask_within(mask, ct.grid).trimmed()
    if not mask.array.any():
        raise InputError("The contour is empty on its scan. Outline the tumour first.")
    return mask


def match_cautions(match: Match, grid: Grid, least_likeness: float) -> tuple[Caution, ...]:
    """`grid` is that of the scan that was matched."""
    faults = {
        _POOR_MATCH: match.expected.likeness(match.seen.array) < least_likeness,
        _NO_EDGE: match.pattern.contrast_hu < _LEAST_CONTRAST_HU,
        _CUT_OFF: share_outside(match.seen.with_array(match.expected.inside >= 0.5), grid) > _MOST_OUTSIDE,
    }
    return tuple(caution for caution, applies in faults.items() if applies)


def share_outside(mask: Volume, grid: Grid) -> float:
    indices = grid.to_index(mask.grid.to_lps(np.argwhere(mask.array)))
    outside = ((indices < -0.5) | (indices > np.array(grid.shape) - 0.5)).any(axis=1)
    return np.count_nonzero(outside) / max(len(outside), 1)
