"""Outlining a lymph node. The corrector was never taught nodes, so the image and a node's usual shape decide."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.boxes import box_of_voxels
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.networks.guidance import Guidance, PointMarks
from LungCancerSegLib.networks.manifest import NetworkSpec
from LungCancerSegLib.pipeline.correction.constraints import Constraint, Points
from LungCancerSegLib.pipeline.correction.proposing import (
    CorrectionInput,
    Predictor,
    Proposal,
    framing,
    parts_touching,
    proposed_in,
)

NODE_REACH_MM = 20.0
"""One prompt adds nothing to a node that is farther from it than this."""

_NO_NODE_BELOW_HU = -400
_DENOISING_MM = 2.0
_SOFT_TISSUE_HU = (0.0, 130.0)
_AIR_HU, _FAT_SEARCH_MM = -150.0, 12.0
_DARKER_HU, _BRIGHTER_HU = (40.0, 70.0), 50.0
_CENTRE_SEARCH_MM = 4.0
_NECK, _MASS = 0.7, 1.35
"""In depths of the node's centre: where tissue is shallower the node ends, and where it is deeper a mass begins."""
_LONGEST_CORE = 1.2


def is_outlined_from_image(prompt: Constraint) -> bool:
    """Whether a node's answer to the prompt needs no network."""
    return isinstance(prompt, Points) and prompt.include


def propose_node(given: CorrectionInput, member: NetworkSpec, predict: Predictor) -> Proposal:
    """Proposes a change to a node. The image outlines what is included; the corrector answers other prompts."""
    if is_outlined_from_image(given.newest) and given.prompted_hu.max() < _NO_NODE_BELOW_HU:
        raise InputError("That lies in air, so no lymph node was outlined. Point at the middle of the node.")
    prompted, spacing_mm = given.prompted_voxels, given.ct.grid.spacing_mm
    side_mm = (np.ptp(prompted, axis=0) * spacing_mm).max() + 2.4 * NODE_REACH_MM
    zoom = framing(box_of_voxels(prompted), side_mm, spacing_mm, member)
    proposal = proposed_in(zoom, given, _rounded_soft_tissue if is_outlined_from_image(given.newest) else predict)
    guidance = proposal.guidance
    # The margin is for the step from the window's voxels to the scan's.
    reach_columns = NODE_REACH_MM / guidance.spacing_mm[2] - 3
    allowed = guidance.contour | (guidance.squared_distance(guidance.marks[-1]) <= reach_columns**2)
    return replace(proposal, change=proposal.change & allowed)


def _rounded_soft_tissue(hu: np.ndarray, guidance: Guidance) -> np.ndarray:
    """Logits for the balls that fit into the tissue that is as dense as at the prompt, as far as the nearest neck."""
    mark, spacing_mm = guidance.marks[-1], guidance.spacing_mm
    assert isinstance(mark, PointMarks)
    from_prompt_mm = np.sqrt(guidance.squared_distance(mark)) * spacing_mm[2]
    near = from_prompt_mm <= max(_CENTRE_SEARCH_MM, from_prompt_mm.min())
    tissue = _as_dense_as_prompted(hu, from_prompt_mm - from_prompt_mm.min(), spacing_mm) & guidance.in_scan
    tissue[0, 0, 0] = False  # The frame's sides are no border, or a mass that they cut would seem thin.
    depth_mm = ndimage.distance_transform_edt(tissue, spacing_mm)
    # The prompt must lie in the centre's ball, or a click on a small node would slide into its neighbour.
    candidates = depth_mm * (near & (from_prompt_mm <= depth_mm))
    radius_mm = candidates.max()
    if not radius_mm:
        return np.full(hu.shape, -4, np.float32)
    centre = np.array(np.unravel_index(candidates.argmax(), hu.shape))
    from_centre = guidance.squared_distance(PointMarks(np.vstack([mark.voxels, centre]), True))
    is_core = (depth_mm >= _NECK * radius_mm) & (depth_mm <= _MASS * radius_mm)
    core = parts_touching(
        is_core & (np.sqrt(from_centre) * spacing_mm[2] <= _LONGEST_CORE * radius_mm), candidates == radius_mm
    )
    node = tissue & (ndimage.distance_transform_edt(~core, spacing_mm) <= _NECK * radius_mm + spacing_mm[0])
    if (in_mass := depth_mm > _MASS * radius_mm).any():
        node &= ndimage.distance_transform_edt(~in_mass, spacing_mm) > _MASS * radius_mm
    return 8 * blurred(node, 2) - 4


def _as_dense_as_prompted(hu: np.ndarray, from_prompt_mm: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The tissue that is as dense as at the prompt. Its border lies halfway to the density of nearby fat."""
    smooth = blurred(hu.clip(_AIR_HU, 300), _DENOISING_MM / spacing_mm)
    level = np.clip(np.median(smooth[from_prompt_mm <= _DENOISING_MM]), *_SOFT_TISSUE_HU)
    nearby = smooth[(from_prompt_mm <= _FAT_SEARCH_MM) & (hu > _AIR_HU)]
    darker = np.clip((level - np.percentile(nearby, 10)) / 2 if nearby.size else 0, *_DARKER_HU)
    return np.asarray((smooth > level - darker) & (smooth < level + _BRIGHTER_HU))
