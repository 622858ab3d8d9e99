"""Holding back a prompt that is probably a slip, until the person confirms it."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.errors import HeldBack
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.guidance import PointMarks
from LungCancerSegLib.pipeline.correction.distances import (
    FARTHEST_MM,
    NODE_GAP_MM,
    covered_points_lps_mm,
    gap_mm,
    sampled_points_lps_mm,
)
from LungCancerSegLib.pipeline.correction.proposing import CorrectionInput, Proposal
from LungCancerSegLib.pipeline.correction.tissues import fat_and_bone_share, is_in_bone
from LungCancerSegLib.pipeline.prompts import Click, DrawnSlice, Stroke

LARGE_CM3 = 10.0
"""A change above this is large, whatever the contour's size."""

_LARGE_SHARE, _NEGLIGIBLE_CM3 = 0.15, 0.3
"""Of the contour. A smaller change is large only above `LARGE_CM3`. A negligible one is never held back."""
_MOST_FAT_AND_BONE = 0.15
_LEAST_CONTACT = 0.2
"""Of an added part's surface. With less against the contour, it is a structure of its own."""
_GAP_HU = 400
"""What lies between a click and the contour is lung, if it is so much less dense than at the click."""
_MOST_GESTURES, _AIM_MM = 10, 2.0
"""A gesture's size is the ball from it to the contour's border, and a little farther."""
_LARGEST_STEP_CM3 = 40.0
_LEAST_LOGIT_ABOVE_CM3 = {LARGE_CM3: 2.1, 100.0: 2.6, 300.0: np.inf}
"""How sure the network must be of a new contour. The aorta and the heart look like masses, but score less."""
_LINE_SAMPLES = 20


def hold_if_distant(prompt: Click | Stroke | DrawnSlice, mask: Volume, node: bool, change_cm3: float) -> None:
    """Raises HeldBack if the prompt, which includes, is on another lesion than the mask."""
    distance_mm = gap_mm(covered_points_lps_mm(prompt), sampled_points_lps_mm(mask))
    if (NODE_GAP_MM if node else FARTHEST_MM) < distance_mm < np.inf:
        raise HeldBack(
            f"That lies {distance_mm:.0f} mm from the contour, and would add {_size(change_cm3)}. "
            "Another lesion needs a contour of its own."
        )


def hold_if_unlikely(proposal: Proposal, given: CorrectionInput, before_cm3: float, after_cm3: float) -> None:
    """Raises HeldBack if the prompt would make a change that it hardly asks for."""
    mark, change_cm3 = proposal.guidance.marks[-1], abs(after_cm3 - before_cm3)
    if change_cm3 <= _NEGLIGIBLE_CM3 or not proposal.change.any():
        return
    doubt = ""
    if after_cm3 < before_cm3 / 2:
        doubt = "which is most of the contour"
    elif isinstance(mark, PointMarks):
        if change_cm3 > LARGE_CM3 or 0 < _LARGE_SHARE * before_cm3 < change_cm3:
            doubt = _doubt(proposal, mark, before_cm3, change_cm3)
        if not doubt and mark.include and before_cm3 and all(is_in_bone(given.ct, v) for v in given.prompted_voxels):
            doubt = "from a point in bone, or in something as dense"
    if doubt:
        raise HeldBack(f"That would {'add' if after_cm3 > before_cm3 else 'remove'} {_size(change_cm3)}, {doubt}.")


def _size(volume_cm3: float) -> str:
    return f"{volume_cm3:.{0 if volume_cm3 > LARGE_CM3 else 1}f} cm³"


def _doubt(proposal: Proposal, mark: PointMarks, before_cm3: float, change_cm3: float) -> str:
    """Why the change is unlikely to be meant. Empty if nothing speaks against it."""
    guidance, change = proposal.guidance, proposal.change
    if mark.include and runs_across_fat_or_bone(proposal.hu, change):
        return "across fat or bone" + ("" if before_cm3 else ". If this is a lymph node, outline it as one")
    if proposal.border_mm is None:
        logit = np.abs(proposal.logits[change]).mean()
        is_unsure = any(change_cm3 > size_cm3 and logit < least for size_cm3, least in _LEAST_LOGIT_ABOVE_CM3.items())
        return "which may be an organ or a vessel" if is_unsure else ""
    if mark.include and _lies_apart(proposal, mark):
        return "which lies apart from the contour"
    if change_cm3 <= LARGE_CM3:
        return ""
    if mark.include and change_cm3 > min(before_cm3, _LARGEST_STEP_CM3):
        return f"to a contour of {before_cm3:.1f} cm³"
    gesture_cm3 = np.count_nonzero(proposal.from_prompt_mm <= proposal.border_mm + _AIM_MM) * guidance.voxel_cm3
    return "from a point close to the border" if change_cm3 > _MOST_GESTURES * gesture_cm3 else ""


def runs_across_fat_or_bone(hu: np.ndarray, part: np.ndarray) -> bool:
    """Whether the part holds more of them than a tumour does."""
    return fat_and_bone_share(hu, part) > _MOST_FAT_AND_BONE


def _lies_apart(proposal: Proposal, mark: PointMarks) -> bool:
    """Whether the added part barely touches the contour, or lung lies between the two. A stroke may join them."""
    contour, change, from_prompt_mm = proposal.guidance.contour, proposal.change, proposal.from_prompt_mm
    nearest = np.unravel_index(np.where(contour, from_prompt_mm, np.inf).argmin(), contour.shape)
    if from_prompt_mm[nearest] <= proposal.guidance.spacing_mm.max():
        return False
    start = mark.voxels[np.linalg.norm(mark.voxels - nearest, axis=1).argmin()]
    line_hu = ndimage.map_coordinates(
        proposal.hu, np.linspace(start, nearest, _LINE_SAMPLES).T, order=1, mode="nearest"
    )
    surface = ndimage.binary_dilation(change) & ~change
    return bool(line_hu[0] - line_hu[:-3].min() > _GAP_HU or contour[surface].mean() < _LEAST_CONTACT)
