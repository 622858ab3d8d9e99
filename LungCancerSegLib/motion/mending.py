"""Letting the corrector decide where registration has left the two scans unlike.

It may add only what was lung and is now solid, and remove only what was solid and is now lung. So it cannot take back
collapsed lung that the doctor left out, or drop a margin that they drew.
"""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.deforming import Match
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.segmenter import Segmenter

_CHANGE_HU = 250
_WORTH_ASKING = 0.02


def changes(match: Match) -> tuple[np.ndarray, np.ndarray]:
    """On the grid of the match: what the contour holds that has cleared, and what has turned solid against it."""
    inside, difference = match.expected.inside >= 0.5, match.seen.array - match.expected.image.array
    cleared, filled = (ndimage.binary_opening(sign * difference > _CHANGE_HU, np.ones((2, 2, 2))) for sign in (-1, 1))
    return cleared & inside, ndimage.binary_propagation(inside, mask=inside | filled) & ~inside


def mended(mask: Volume, match: Match, ct: Volume, segmenter: Segmenter | None) -> Carried:
    if segmenter is None:
        return Carried(mask)
    cleared, filled = changes(match)
    inside = match.expected.inside >= 0.5
    if not (inside & ~cleared).any() or np.count_nonzero(cleared | filled) <= _WORTH_ASKING * np.count_nonzero(inside):
        return Carried(mask)
    solidity = ndimage.uniform_filter(np.where(inside & ~cleared, match.seen.array + 1000, 0), 5) * (inside & ~cleared)
    x, y, z = match.seen.grid.to_lps(np.unravel_index(solidity.argmax(), solidity.shape)).tolist()
    if not ct.grid.contains((x, y, z)):
        return Carried(mask)
    opinion = segmenter.correct(ct, empty_mask(ct.grid), Click((x, y, z)))
    grid = Region.of(match.seen.grid).on(ct.grid)
    before, wanted = (resample(each, grid, "nearest").array for each in (mask, opinion.mask))
    may_go, may_come = (
        resample(match.seen.with_array(ndimage.binary_dilation(zone)), grid, "nearest").array
        for zone in (cleared, filled)
    )
    after = (before & ~(may_go & ~wanted)) | (may_come & wanted)
    if np.array_equal(before, after):
        return Carried(mask)
    return Carried(Volume(after, grid).trimmed(), model_sha256=opinion.model_sha256)
