"""Carrying a contour from one phase of a 4D-CT to all the others."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.checks import match_cautions, require_contour
from LungCancerSegLib.motion.deforming import DemonsSettings, match
from LungCancerSegLib.motion.mending import mended
from LungCancerSegLib.motion.parts import rejoined, separate_parts
from LungCancerSegLib.motion.pattern import Pattern, Search
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.pipeline.segmenter import Segmenter

_BREATHING = DemonsSettings(iterations=20, smoothing_voxels=1.5)
_STRAY_COST = 0.1
_LEAST_LIKENESS = 0.92
_FEWEST_TO_COMPARE = 4
_DISTORTED_TIMES, _DISTORTED_BY = 2.0, 0.03
_DISTORTED = Caution("distorted", "The tumour looks unlike itself on the other phases. Look for a sorting artefact.")


def carry_to_phases(
    cts: Sequence[Volume],
    start: int,
    mask: Volume,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
) -> list[Carried]:
    """One for each CT. They are in HU and in one frame, and may be cut to their `needed_part`.

    Each phase is matched with the start phase itself, so an error on one never spreads to the next. Without a
    segmenter, the corrector has no part.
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
    pattern, search = Pattern.of(cts[start], mask), Search(cts[start], mask)
    results, unlikeness = {start: Carried(mask)}, {}
    for index, ct in enumerate(cts):
        step()
        if index != start:
            shift_mm, likeness = search.best(ct, np.zeros(3), _STRAY_COST)
            found = match(pattern, ct, shift_mm, _BREATHING)
            carried = mended(found.mask_on(ct.grid, mask), found, ct, segmenter)
            results[index] = replace(carried, warnings=match_cautions(found, ct.grid, _LEAST_LIKENESS))
            unlikeness[index] = 1 - likeness
    if len(unlikeness) >= _FEWEST_TO_COMPARE:
        limit = _DISTORTED_TIMES * np.median([*unlikeness.values()]) + _DISTORTED_BY
        for index in (index for index in unlikeness if unlikeness[index] > limit and not results[index].warnings):
            results[index] = replace(results[index], warnings=(_DISTORTED,))
    return [results[index] for index in range(len(cts))]
