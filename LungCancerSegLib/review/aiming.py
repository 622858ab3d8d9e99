"""Which contour a prompt from the mouse is meant for. That is not always the selected one."""

from collections.abc import Sequence

import numpy as np

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.errors import HeldBack, InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.distances import (
    FARTHEST_MM,
    NODE_GAP_MM,
    covered_points_lps_mm,
    gap_mm,
    sampled_points_lps_mm,
)
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Prompt, Stroke
from LungCancerSegLib.review.hand_edits import BrushStroke
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.naming import Role

Instruction = Prompt | BrushStroke
"""What a gesture asks for. A stroke of the brush is aimed as a prompt is."""

_PlacedPrompt = Click | Stroke | DrawnSlice | BrushStroke

SAME_PLACE_MM = 5
"""A prompt that is no farther than this from the one before is a repetition of it."""

_MAX_BRUSH_POINTS = 200


def target_of_prompt(
    prompt: Instruction, listing: Listing, selected: Entry | None, waiting: Sequence[Instruction]
) -> Entry | Role:
    """The contour that the prompt is for, or the role of the new contour that it begins.

    `waiting` are the selected contour's prompts that are still to be answered. Raises InputError if the prompt is meant
    for no contour, and HeldBack if it would begin a new one far from the selected one.
    """
    if not isinstance(prompt, _PlacedPrompt):
        return _target_of_cut(prompt, selected)
    if selected and selected.is_kept:
        return _target_while_correcting(prompt, listing, selected, waiting)
    if nearest := _nearest(prompt, [entry for entry in listing.listed if entry.is_kept]):
        return nearest
    if _adds(prompt):
        return selected.role if selected else "primary"
    raise _nothing_to_correct(selected)


def correctable(selected: Entry | None) -> Entry:
    """The selected contour. Raises InputError if there is none, or it is rejected."""
    if selected is None or not selected.is_kept:
        raise _nothing_to_correct(selected)
    return selected


def contour_at_click(click: Click, listing: Listing) -> Entry | None:
    """The pending or accepted GTV that the click lies in."""
    kept = (entry for entry in listing.listed if entry.is_kept and not entry.igtv_of)
    return next((entry for entry in kept if _share_inside(click, entry.mask)), None)


def begins_another_node(prompt: Instruction, role: Role, waiting: Sequence[Instruction]) -> bool:
    """Whether the prompt begins a second lymph node, while a new contour's first prompts are still `waiting`.

    Raises HeldBack if the new contour is no node, and the prompt is too far from it.
    """
    known_lps_mm = _included_lps_mm(waiting)
    if not (len(known_lps_mm) and isinstance(prompt, _PlacedPrompt) and _adds(prompt)):
        return False
    distance_mm = _distance_mm(prompt, known_lps_mm)
    if role != "node" and distance_mm > FARTHEST_MM:
        raise _too_far(prompt, "the new contour", distance_mm)
    return role == "node" and distance_mm > NODE_GAP_MM


def repeats(prompt: Instruction, held: Instruction | None) -> bool:
    """Whether the prompt asks again for one that was held back, and so confirms it."""
    if not (isinstance(prompt, _PlacedPrompt) and isinstance(held, _PlacedPrompt)):
        return False
    return _adds(prompt) == _adds(held) and _distance_mm(prompt, _points_lps_mm(held)) <= SAME_PLACE_MM


def _target_while_correcting(
    prompt: _PlacedPrompt, listing: Listing, own: Entry, waiting: Sequence[Instruction]
) -> Entry | Role:
    if _share_inside(prompt, own.mask):
        return own
    others = [entry for entry in listing.listed if entry.is_kept and entry is not own]
    # A contour that overlaps the selected one, such as its IGTV, does not take the prompt from it.
    for other in others:
        if _share_inside(prompt, other.mask) > 0.5 and not overlaps(own.mask, other.mask):
            return other
    known_lps_mm = np.vstack([sampled_points_lps_mm(own.mask), _included_lps_mm(waiting)])
    distance_mm = _distance_mm(prompt, known_lps_mm) if len(known_lps_mm) else 0
    if own.role == "node" and _adds(prompt) and distance_mm > NODE_GAP_MM:
        return "node"
    meant = own if distance_mm <= FARTHEST_MM else _nearest(prompt, others)
    if meant is None:
        raise _too_far(prompt, own.label, distance_mm)
    return meant


def _nearest(prompt: _PlacedPrompt, entries: Sequence[Entry]) -> Entry | None:
    """The entry nearest to the prompt, or None if all are farther than `FARTHEST_MM`."""
    distances_mm = {entry: _distance_mm(prompt, sampled_points_lps_mm(entry.mask)) for entry in entries}
    return min(
        (entry for entry in entries if distances_mm[entry] <= FARTHEST_MM), key=distances_mm.__getitem__, default=None
    )


def _target_of_cut(prompt: Prompt, selected: Entry | None) -> Entry:
    """The selected contour. A box or a split runs through all slices, so its distance cannot choose one."""
    selected = correctable(selected)
    if isinstance(prompt, Bounds) and selected.mask.array.any():
        from_corner_mm = sampled_points_lps_mm(selected.mask) - prompt.corner_lps_mm
        shares = from_corner_mm @ np.linalg.pinv(np.array(prompt.edges_mm))
        if not ((shares >= 0) & (shares <= 1)).all(axis=1).any():
            raise InputError(f"That box would leave nothing of {selected.label}. Select the contour that it is for.")
    return selected


def _adds(prompt: _PlacedPrompt) -> bool:
    return isinstance(prompt, DrawnSlice) or prompt.include


def _points_lps_mm(prompt: _PlacedPrompt) -> np.ndarray:
    if isinstance(prompt, BrushStroke):
        return sampled_points_lps_mm(prompt.mask, _MAX_BRUSH_POINTS)
    return covered_points_lps_mm(prompt)


def _included_lps_mm(prompts: Sequence[Instruction]) -> np.ndarray:
    adding = [each for each in prompts if isinstance(each, _PlacedPrompt) and _adds(each)]
    return np.vstack([np.empty((0, 3)), *map(_points_lps_mm, adding)])


def _share_inside(prompt: _PlacedPrompt, mask: Volume) -> float:
    voxels = np.rint(mask.grid.to_index(_points_lps_mm(prompt))).astype(int)
    in_grid = ((voxels >= 0) & (voxels < mask.array.shape)).all(axis=1)
    return float(mask.array[*voxels[in_grid].T].sum() / len(voxels))


def _distance_mm(prompt: _PlacedPrompt, points_lps_mm: np.ndarray) -> float:
    return gap_mm(_points_lps_mm(prompt), points_lps_mm)


def _too_far(prompt: _PlacedPrompt, label: str, distance_mm: float) -> InputError:
    text = f"That lies {distance_mm:.0f} mm from {label}, so nothing was changed."
    if _adds(prompt):
        return HeldBack(f"{text} Do it again to begin a new contour there.")
    return InputError(f"{text} Correct within {FARTHEST_MM} mm of it.")


def _nothing_to_correct(selected: Entry | None) -> InputError:
    if selected is None:
        return InputError("Select one contour to correct.")
    return InputError(f"{selected.label} is rejected. To correct it, accept it or undo its rejection first.")
