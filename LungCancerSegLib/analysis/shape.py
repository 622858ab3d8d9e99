"""Warnings from a contour's shape alone: stray parts, skipped slices, and a contour in the wrong place."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume

SHAPE_KINDS = ("detached_part", "specks", "crumbs", "tiny", "skipped_slices", "outside_body", "both_lungs")

_SPECK_CM3 = 0.1
_SMALLEST_LESION_CM3 = 0.02
_BESIDE_MM = 5.0
_BEYOND_MIDLINE_MM = 20.0


class ShapeWarning(NamedTuple):
    """A warning about a contour's shape, with a mask of the `place` to look at."""

    warning: Caution
    place: Volume


def shape_warnings(mask: Volume, chest: Chest | None, is_node: bool = False) -> list[ShapeWarning]:
    """The warnings about the shape of a mask that is not empty. Those about its position need a `chest`."""
    mask = mask.trimmed().canonical()
    warnings = list(_pieces(mask))
    if chest:
        warnings += _outside_body(mask, chest)
    # Nodes in the mediastinum do border on both lungs.
    if chest and not is_node:
        warnings += _both_lungs(mask, chest)
    return warnings


def _pieces(mask: Volume) -> Iterator[ShapeWarning]:
    largest, *others = sorted(components(mask), key=volume_cm3, reverse=True)
    if volume_cm3(mask) < _SMALLEST_LESION_CM3:
        yield ShapeWarning(Caution("tiny", f"{{subject}} is only a speck, of {volume_cm3(mask):.3f} cm³."), largest)
        return
    parts = [part for part in others if volume_cm3(part) >= _SPECK_CM3]
    if parts:
        yield from _parts(largest, parts)
    if small := others[len(parts) :]:
        yield from _specks(union([largest, *parts], mask.grid), small)


def _parts(largest: Volume, parts: Sequence[Volume]) -> Iterator[ShapeWarning]:
    """Empty slices between parts that lie above each other, and the parts that such slices do not explain."""
    mask = union([largest, *parts], largest.grid)
    gaps = np.zeros_like(mask.array)
    for below, above in itertools.pairwise(np.flatnonzero(mask.array.any(axis=(1, 2)))):
        gaps[below + 1 : above] = mask.array[below] & mask.array[above]
    if count := int(gaps.any(axis=(1, 2)).sum()):
        text = f"{{subject}} has no outline on {count} slice(s) between its first and its last."
        yield ShapeWarning(Caution("skipped_slices", text), mask.with_array(gaps))
    _, *detached = sorted(components(mask.with_array(mask.array | gaps)), key=volume_cm3, reverse=True)
    if detached:
        text = f"{{subject}} has {len(detached)} detached part(s), of {sum(map(volume_cm3, detached)):.2f} cm³ in all."
        yield ShapeWarning(Caution("detached_part", text), detached[0])


def _specks(bulk: Volume, small: Sequence[Volume]) -> Iterator[ShapeWarning]:
    """Warns of specks. A distant one is a slip of the hand, and one beside the rest only a ragged border."""
    grid = bulk.grid.crop(bulk.grid.box_around(*(part.grid for part in (bulk, *small))))
    window = 2 * np.ceil(_BESIDE_MM / grid.spacing_mm).astype(int) + 1
    beside = ndimage.maximum_filter(resample(bulk, grid, "nearest").array, window)
    far = [part for part in small if not beside[grid.box_around(part.grid)][part.array].any()]
    count = len(far or small)
    specks = "a separate speck" if count == 1 else f"{count} separate specks"
    if far:
        text = f"{{subject}} has {specks} of under {_SPECK_CM3} cm³, away from the rest."
        yield ShapeWarning(Caution("specks", text), far[0])
    else:
        text = f"{{subject}} has {specks} of under {_SPECK_CM3} cm³ at its border."
        yield ShapeWarning(Caution("crumbs", text), small[0])


def _outside_body(mask: Volume, chest: Chest) -> Iterator[ShapeWarning]:
    outside = mask.with_array(mask.array & ~_widened_on(chest.body, mask))
    if outside.array.any():
        text = f"{volume_cm3(outside):.2f} cm³ of {{subject}} lies outside the body."
        yield ShapeWarning(Caution("outside_body", text), outside)


def _both_lungs(mask: Volume, chest: Chest) -> Iterator[ShapeWarning]:
    """Warns of a contour in both lungs. Either lung may cross the midline a little, so that does not count."""
    region, midline_mm = Region.of(mask.grid), chest.midline_x_mm
    if midline_mm is None or min(midline_mm - region.low_mm[0], region.high_mm[0] - midline_mm) < _BEYOND_MIDLINE_MM:
        return
    voxels = np.argwhere(mask.array & _widened_on(chest.lungs, mask))
    x_mm = mask.grid.to_lps(voxels)[:, 0] - midline_mm
    smaller = min(voxels[x_mm > _BEYOND_MIDLINE_MM], voxels[x_mm < -_BEYOND_MIDLINE_MM], key=len)
    if len(smaller):
        place = np.zeros_like(mask.array)
        place[*smaller.T] = True
        yield ShapeWarning(Caution("both_lungs", "{subject} lies in both lungs."), mask.with_array(place))


def _widened_on(coarse: Volume, mask: Volume) -> np.ndarray:
    """One of a chest's coarse masks, wider by one of its voxels, on the mask's grid."""
    return resample(coarse.with_array(ndimage.maximum_filter(coarse.array, 3)), mask.grid, "nearest", None).array
