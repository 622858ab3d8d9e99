"""Carrying a contour through the phases of a 4D-CT. Its checks and its use of the corrector serve `other_scan` too."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.tidying import tidied_copy
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import empty_mask, mask_within
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region, merged
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.deforming import DemonsSettings, Match, match
from LungCancerSegLib.motion.template import Search, Template
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.pipeline.segmenter import Segmenter

_BREATHING = DemonsSettings(iterations=20, smoothing_voxels=1.5)
_STRAY_COST = 0.1
_LEAST_SIMILARITY = 0.92
_FEWEST_TO_COMPARE = 4
_DISTORTED_TIMES, _DISTORTED_BY = 2.0, 0.03
_DISTORTED = Caution(
    "distorted", "The tumour looks unlike itself on the other phases. Look for a sorting artefact or a slip."
)
_LEAST_CONTRAST_HU = 80
_MOST_OUTSIDE = 0.02
_POOR_MATCH = Caution("poor_match", "The images match poorly here, so the contour may be wrong. Check it.")
_NO_EDGE = Caution("no_edge", "The contour has hardly any border with lung to follow, so it may be wrong. Check it.")
_CUT_OFF = Caution("cut_off", "The tumour reaches beyond the scan here, so the contour is cut off.")
_APART_MM = 10.0
_CHANGE_HU = 250
_LEAST_CHANGED_SHARE = 0.02


def carry_to_phases(
    cts: Sequence[Volume],
    start: int,
    mask: Volume,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
) -> list[Carried]:
    """Carries a mask from the CT at index `start`, and gives one contour for each CT.

    They are in HU and in one frame, and may be cut to their `needed_part`. Each phase is matched with the start phase
    itself, so an error on one never spreads to the next. Without a segmenter, the corrector has no part.
    """
    parts = separate_parts(require_contour(mask, cts[start]))
    steps = itertools.count()

    def step() -> None:
        if progress:
            progress("Carrying", next(steps) / (len(parts) * len(cts)))

    tracks = [_track(cts, start, part, segmenter, step) for part in parts]
    return [rejoined(carried, ct.grid) for ct, *carried in zip(cts, *tracks, strict=True)]


def _track(
    cts: Sequence[Volume], start: int, mask: Volume, segmenter: Segmenter | None, step: Callable[[], None]
) -> list[Carried]:
    template, search = Template.of(cts[start], mask), Search(cts[start], mask)
    results, dissimilarity = {start: Carried(mask)}, {}
    for index, ct in enumerate(cts):
        step()
        if index != start:
            shift_mm, similarity = search.best(ct, np.zeros(3), _STRAY_COST)
            found = match(template, ct, shift_mm, _BREATHING)
            carried = corrected_where_changed(found.mask_on(ct.grid, mask), found, ct, segmenter)
            warnings = match_warnings(found, ct.grid, _LEAST_SIMILARITY)
            results[index] = replace(carried, mask=tidied_copy(carried.mask, mask), warnings=warnings)
            dissimilarity[index] = 1 - similarity
    if len(dissimilarity) >= _FEWEST_TO_COMPARE:
        limit = _DISTORTED_TIMES * np.median([*dissimilarity.values()]) + _DISTORTED_BY
        for index, value in dissimilarity.items():
            if value > limit and not results[index].warnings:
                results[index] = replace(results[index], warnings=(_DISTORTED,))
    return [results[index] for index in range(len(cts))]


def require_contour(mask: Volume, ct: Volume) -> Volume:
    """The mask on the CT's voxels. Refuses one that is empty there."""
    mask = mask_within(mask, ct.grid).trimmed()
    if not mask.array.any():
        raise InputError("The contour is empty on its scan. Outline the tumour first.")
    return mask


def match_warnings(match: Match, grid: Grid, least_similarity: float) -> tuple[Caution, ...]:
    """Why a match may be wrong. `grid` is that of the scan that was matched."""
    checks = {
        _POOR_MATCH: match.expected.similarity(match.seen.array) < least_similarity,
        _NO_EDGE: match.template.contrast_hu < _LEAST_CONTRAST_HU,
        _CUT_OFF: share_outside(match.seen.with_array(match.expected.inside >= 0.5), grid) > _MOST_OUTSIDE,
    }
    return tuple(warning for warning, applies in checks.items() if applies)


def share_outside(mask: Volume, grid: Grid) -> float:
    indices = grid.to_index(mask.grid.to_lps(np.argwhere(mask.array)))
    outside = ((indices < -0.5) | (indices > np.array(grid.shape) - 0.5)).any(axis=1)
    return np.count_nonzero(outside) / max(len(outside), 1)


def separate_parts(mask: Volume) -> list[Volume]:
    """The lesions of a mask, as each moves in its own way. Pieces that lie close together stay one."""
    return merged(
        [*components(mask)],
        lambda one, other: Region.of(one.grid).widened(_APART_MM).overlaps(Region.of(other.grid)),
        lambda one, other: union([one, other], mask.grid),
    )


def rejoined(parts: Sequence[Carried], lattice: Grid) -> Carried:
    if len(parts) == 1:
        return parts[0]
    warnings = dict.fromkeys(warning for part in parts for warning in part.warnings)
    return Carried(
        union([part.mask for part in parts], lattice),
        tuple(Caution(warning.kind, f"{warning} Look at each of its separate parts.") for warning in warnings),
        max(part.model_sha256 for part in parts),
    )


def _density_changes(match: Match) -> tuple[np.ndarray, np.ndarray]:
    """What has cleared inside the contour, and what has turned solid against it, on the grid of the match."""
    inside, difference = match.expected.inside >= 0.5, match.seen.array - match.expected.image.array
    cleared, filled = (ndimage.binary_opening(sign * difference > _CHANGE_HU, np.ones((2, 2, 2))) for sign in (-1, 1))
    return cleared & inside, ndimage.binary_propagation(inside, mask=inside | filled) & ~inside


def corrected_where_changed(mask: Volume, match: Match, ct: Volume, segmenter: Segmenter | None) -> Carried:
    """Lets the corrector decide where registration has left the two scans unlike.

    It may add only what was lung and is now solid, and remove only what was solid and is now lung. So it cannot take
    back collapsed lung that the doctor left out, or drop a margin that they drew.
    """
    if segmenter is None:
        return Carried(mask)
    cleared, filled = _density_changes(match)
    inside = match.expected.inside >= 0.5
    solid = inside & ~cleared
    if not solid.any() or np.count_nonzero(cleared | filled) <= _LEAST_CHANGED_SHARE * np.count_nonzero(inside):
        return Carried(mask)
    solidity = ndimage.uniform_filter(np.where(solid, match.seen.array + 1000, 0), 5) * solid
    x, y, z = match.seen.grid.to_lps(np.unravel_index(solidity.argmax(), solidity.shape)).tolist()
    if not ct.grid.contains((x, y, z)):
        return Carried(mask)
    correction = segmenter.correct(ct, empty_mask(ct.grid), Click((x, y, z)), confirmed=True)
    grid = Region.of(match.seen.grid).on(ct.grid)
    before, wanted = (resample(each, grid, "nearest").array for each in (mask, correction.mask))
    may_go, may_come = (
        resample(match.seen.with_array(ndimage.binary_dilation(zone)), grid, "nearest").array
        for zone in (cleared, filled)
    )
    after = (before & ~(may_go & ~wanted)) | (may_come & wanted)
    if np.array_equal(before, after):
        return Carried(mask)
    return Carried(Volume(after, grid).trimmed(), model_sha256=correction.model_sha256)
