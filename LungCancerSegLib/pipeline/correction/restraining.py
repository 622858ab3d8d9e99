"""Keeping the corrector's answer to what the prompt can have meant."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree, distance

from LungCancerSegLib.networks.guidance import PlaneMark
from LungCancerSegLib.pipeline.correction.air import following_air
from LungCancerSegLib.pipeline.correction.proposing import CorrectionInput, Proposal, accepted_change
from LungCancerSegLib.pipeline.correction.tissues import barred_from_growth

_INCLUSION_LOGIT = 0.2
"""The network's answers to inclusions are a little tight, and too little is the worse error."""
_SETTLED_LOGIT = 2.0
_DRAWING_ERROR_MM = 3.0
"""A drawn slice that is tighter than the contour by no more than this says little about the other slices."""
_MOST_TRIMMED = 0.15
"""The share of the contour that such a slice may take all the same, where the network is surest."""
_DRAWN_REACH = 3.0
"""A part that a drawn slice clearly leaves out may go from other slices too, for so many times its thickness."""
_MOST_GAIN_IF_TIGHT = 0.3
"""Of what an outline leaves out. One that takes in more than this elsewhere is not just tight."""
_MOST_POINTS = 100


def restrained(proposal: Proposal, given: CorrectionInput) -> Proposal:
    """The proposal held to the image and to the hand's accuracy. It follows air, and stops at bone and at the skin."""
    guidance, logits = proposal.guidance, proposal.logits
    mark, contour = guidance.marks[-1], guidance.contour
    if isinstance(mark, PlaneMark):
        logits = np.where(
            _all_but_the_surest(_kept_despite(mark, proposal), proposal), np.maximum(logits, _SETTLED_LOGIT), logits
        )
    elif mark.include:
        logits = logits + _INCLUSION_LOGIT
    else:
        logits = following_air(proposal, float(given.prompted_hu.max()))
    change = accepted_change(guidance, logits > 0)
    if (added := change & ~contour).any():
        barred = barred_from_growth(given.ct, proposal.zoom, proposal.hu, added, contour, given.prompted_voxels)
        logits = np.where(barred, np.minimum(logits, -_SETTLED_LOGIT), logits)
        change = accepted_change(guidance, logits > 0) if barred[added].any() else change
    return replace(proposal, logits=logits, change=change)


def _all_but_the_surest(kept: np.ndarray, proposal: Proposal) -> np.ndarray:
    """`kept`, without the small part of the contour that the network most wants to remove."""
    contour = proposal.guidance.contour
    unwanted = proposal.logits[kept & contour & proposal.change]
    most = int(_MOST_TRIMMED * np.count_nonzero(contour))
    return np.asarray(kept & (proposal.logits >= (np.partition(unwanted, most)[most] if len(unwanted) > most else 0)))


def _kept_despite(mark: PlaneMark, proposal: Proposal) -> np.ndarray:
    """The part of the contour that stays although the drawn outline is tight. The drawn slice is imposed later."""
    contour, spacing_mm = proposal.guidance.contour, proposal.guidance.spacing_mm
    on_plane, enclosed = proposal.from_prompt_mm <= spacing_mm.max() / 2, np.broadcast_to(mark.side > 0, contour.shape)
    drawn, left_out = on_plane & enclosed, on_plane & contour & ~enclosed
    if not drawn.any():
        return contour
    if np.count_nonzero(drawn & ~contour) > _MOST_GAIN_IF_TIGHT * np.count_nonzero(left_out) > 0:
        return np.zeros_like(contour)
    points_mm = np.argwhere(left_out) * spacing_mm
    beyond_mm = KDTree(np.argwhere(drawn) * spacing_mm).query(points_mm)[0] - spacing_mm[2] / 2
    clear = np.flatnonzero(beyond_mm > _DRAWING_ERROR_MM)
    clear = clear[:: len(clear) // _MOST_POINTS + 1]
    reach_mm = _DRAWN_REACH * (beyond_mm[clear] - _DRAWING_ERROR_MM / 2)
    in_line = ndimage.maximum_filter(enclosed, 1 + 2 * int(_DRAWING_ERROR_MM / spacing_mm[2]))
    voxels, kept = np.argwhere(proposal.change & contour & ~in_line), contour.copy()
    kept[*voxels.T] = (distance.cdist(voxels * spacing_mm, points_mm[clear]) > reach_mm).all(axis=1)
    return kept
