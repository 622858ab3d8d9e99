"""Excluding air: a cavity, or lung that the contour has taken in. The image shows where that ends."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.pipeline.correction.proposing import Proposal, parts_touching

_AIR_HU, _LEAST_CONTRAST_HU = -500, 250
_ALIKE_HU = 120
"""What is denser than the prompted air by more than this may be ground glass, and is not followed."""
_HU_A_LOGIT = 100
_THINNEST_MM = 3.0
"""Half the width of the thinnest lung that is followed. A doctor's contour often has a thinner rim of it."""
_NECK = 0.7
"""In depths of the air at the prompt: where it is shallower, it ends."""
_BULK_MM = 6.0
"""Tissue that is thinner than this is a vessel or a strand, and may go with the air round it."""


def following_air(proposal: Proposal, air_hu: float) -> np.ndarray:
    """An exclusion's logits. If it lies on air, that goes as far as it reaches, and the tissue beside it stays.

    `air_hu` is the densest of the prompt's voxels in the scan, as the window blurs a small airway away.
    """
    hu, logits, contour = proposal.hu, proposal.logits, proposal.guidance.contour
    if air_hu > _AIR_HU or not contour.any():
        return logits
    tissue_hu = float(np.percentile(hu[contour], 90))
    if tissue_hu - air_hu < _LEAST_CONTRAST_HU:
        return logits
    by_density = (hu - (air_hu + tissue_hu) / 2) / _HU_A_LOGIT
    at_prompt = proposal.from_prompt_mm <= proposal.guidance.spacing_mm.max()
    air = parts_touching(contour & (by_density < 0), at_prompt)
    with_wall = ndimage.binary_dilation(air)
    if air.any() and contour[with_wall].all():
        return np.asarray(np.where(with_wall, by_density, np.abs(logits)) * np.where(contour, 1, -1))
    alike = air & (ndimage.uniform_filter(hu, (1, 3, 3)) < air_hu + _ALIKE_HU)
    pocket = air & _as_far_as_a_neck(alike, at_prompt, proposal.guidance.spacing_mm)
    side = max(1, round(_BULK_MM / proposal.guidance.spacing_mm[2]))
    bulk = ndimage.binary_opening(contour & (by_density > 0), np.ones((1, side, side), bool))
    logits = np.where(bulk, np.maximum(logits, by_density), logits)
    return np.where(pocket, np.minimum(logits, by_density), logits)


def _as_far_as_a_neck(air: np.ndarray, at_prompt: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The balls that can roll from the prompt through the air, with a margin for its blurred border."""
    depth_mm = ndimage.distance_transform_edt(air, spacing_mm)
    neck_mm = max(_NECK * (depth_mm * at_prompt).max(), _THINNEST_MM)
    core = parts_touching(depth_mm > neck_mm, at_prompt)
    if not core.any():
        return core
    return np.asarray(ndimage.distance_transform_edt(~core, spacing_mm) <= neck_mm + 2 * spacing_mm.max())
