"""Which contour a prompt from the mouse is meant for. That is not always the selected one."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import distance

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Prompt, Stroke
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.naming import Role

Marking = Click | Stroke | DrawnSlice

REACH_MM = 20
"""A prompt that is farther from a contour than this is no correction of it."""
NODE_GAP_MM = 10
"""A click that is farther from a node than this is on another node."""

_MOST_POINTS = 4000
_MOST_PROMPT_POINTS = 50


def meant_for(prompt: Prompt, listing: Listing, selected: Entry | None, waiting: Sequence[Prompt]) -> Entry | Role:
    """The selected contour, another that the prompt points at, or the role of a new one that it begins.

    `waiting` are the selected contour's prompts that are still to be answered. Raises InputError if the prompt is
    meant for no contour.
    """
    if not isinstance(prompt, Marking):
        return _to_cut(prompt, selected)
    if selected and selected.is_kept:
        return _while_correcting(prompt, listing, selected, waiting)
    if nearest := _nearest(prompt, [entry for entry in listing.listed if entry.is_kept]):
        return nearest
    if _adds(prompt):
        return selected.role if selected else "primary"
    raise _nothing_to_correct(selected)


def begins_another(prompt: Prompt, role: Role, waiting: Sequence[Prompt]) -> bool:
    """Whether it is on another node than a new one, of which only the `waiting` prompts are known so far.

    Raises InputError if it is too far from a new contour that is no node.
    """
    known_lps_mm = _included_lps_mm(waiting)
    if not (len(known_lps_mm) and isinstance(prompt, Marking) and _adds(prompt)):
        return False
    gap_mm = _gap_mm(prompt, known_lps_mm)
    if role != "node" and gap_mm > REACH_MM:
        raise _too_far("the new contour", gap_mm)
    return role == "node" and gap_mm > NODE_GAP_MM


def sampled_points_lps_mm(mask: Volume, most: int = _MOST_POINTS) -> np.ndarray:
    """The centres of the mask's voxels, or of so many from all over it."""
    voxels = np.flatnonzero(mask.array)
    if len(voxels) > most:
        # Even steps could fall into line with the rows.
        voxels = np.random.default_rng(0).choice(voxels, most)
    return mask.grid.to_lps(np.transpose(np.unravel_index(voxels, mask.array.shape)))


def _while_correcting(prompt: Marking, listing: Listing, own: Entry, waiting: Sequence[Prompt]) -> Entry | Role:
    if _share_on(prompt, own.mask):
        return own
    others = [entry for entry in listing.listed if entry.is_kept and entry is not own]
    # One that overlaps it already, such as its IGTV, is no obstacle.
    for other in others:
        if _share_on(prompt, other.mask) > 0.5 and not overlaps(own.mask, other.mask):
            return other
    known_lps_mm = np.vstack([sampled_points_lps_mm(own.mask), _included_lps_mm(waiting)])
    gap_mm = _gap_mm(prompt, known_lps_mm) if len(known_lps_mm) else 0
    if own.role == "node" and _adds(prompt) and gap_mm > NODE_GAP_MM:
        return "node"
    meant = own if gap_mm <= REACH_MM else _nearest(prompt, others)
    if meant is None:
        raise _too_far(own.label, gap_mm)
    return meant


def _nearest(prompt: Marking, entries: Sequence[Entry]) -> Entry | None:
    """None if all are out of reach."""
    gaps_mm = {entry: _gap_mm(prompt, sampled_points_lps_mm(entry.mask)) for entry in entries}
    return min((entry for entry in entries if gaps_mm[entry] <= REACH_MM), key=gaps_mm.__getitem__, default=None)


def _to_cut(prompt: Prompt, selected: Entry | None) -> Entry:
    """A box or a split runs through all slices, so its distance says nothing."""
    if selected is None or not selected.is_kept:
        raise _nothing_to_correct(selected)
    if isinstance(prompt, Bounds) and selected.mask.array.any():
        from_corner_mm = sampled_points_lps_mm(selected.mask) - prompt.corner_lps_mm
        shares = from_corner_mm @ np.linalg.pinv(np.array(prompt.edges_mm))
        if not ((shares >= 0) & (shares <= 1)).all(axis=1).any():
            raise InputError(f"That box would leave nothing of {selected.label}. Select the contour that it is for.")
    return selected


def _adds(prompt: Marking) -> bool:
    return isinstance(prompt, DrawnSlice) or prompt.include


def _points_lps_mm(prompt: Marking) -> np.ndarray:
    """A drawn slice stands for what it encloses: its outline, and the spokes to its centre."""
    if isinstance(prompt, Click):
        return np.array([prompt.point_lps_mm])
    points = np.array(prompt.points_lps_mm if isinstance(prompt, Stroke) else prompt.outline_lps_mm)
    points = points[:: len(points) // _MOST_PROMPT_POINTS + 1]
    if isinstance(prompt, Stroke):
        return points
    return np.linspace(points.mean(axis=0), points, 5).reshape(-1, 3)


def _included_lps_mm(prompts: Sequence[Prompt]) -> np.ndarray:
    adding = [each for each in prompts if isinstance(each, Marking) and _adds(each)]
    return np.vstack([np.empty((0, 3)), *map(_points_lps_mm, adding)])


def _share_on(prompt: Marking, mask: Volume) -> float:
    voxels = np.rint(mask.grid.to_index(_points_lps_mm(prompt))).astype(int)
    in_grid = ((voxels >= 0) & (voxels < mask.array.shape)).all(axis=1)
    return float(mask.array[*voxels[in_grid].T].sum() / len(voxels))


def _gap_mm(prompt: Marking, points_lps_mm: np.ndarray) -> float:
    return float(distance.cdist(_points_lps_mm(prompt), points_lps_mm).min(initial=np.inf))


def _too_far(label: str, gap_mm: float) -> InputError:
    return InputError(
        f"That lies {gap_mm:.0f} mm from {label}, so nothing was changed. "
        f"Correct within {REACH_MM} mm of it, or press New to begin another contour."
    )


def _nothing_to_correct(selected: Entry | None) -> InputError:
    if selected is None:
        return InputError("Select one contour to correct.")
    return InputError(f"{selected.label} is rejected. To correct it, accept it or undo its rejection first.")
