"""Tidying what a model has outlined, so that its axial slices look drawn by hand: no crumbs, pinholes or burrs."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.imaging import boxes
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

CRUMB_MM2 = 10.0
"""On an axial slice, a smaller piece is a crumb, and a smaller hole is a pinhole."""

_SMALL_NODULE_CM3 = 0.5
_SPECK_CM3 = 0.02
_NEAR_MM = 3.0
_CONTEXT_MM = 10.0
_TOUCHING = np.ones((3, 3, 3), bool)
_TOUCHING_ON_A_SLICE = _TOUCHING & np.array([False, True, False])[:, None, None]
_BESIDE_ON_A_SLICE = _TOUCHING_ON_A_SLICE & ndimage.generate_binary_structure(3, 1)


def tidied(mask: Volume, free: Volume | None = None, smoothing_mm: float = 0.8) -> Volume:
    """The mask lightly smoothed, without crumbs and pinholes. It keeps its grid, which must be a crop of the CT's.

    Larger cavities stay, with their walls. So do nodules under 0.5 cm³, and thin links between parts. With `free`,
    only its voxels may change, and a crumb or a pinhole that reaches beyond them stays: leave out what a person drew.
    """
    axial = mask.canonical()
    is_free = resample(free, axial.grid, "nearest").array if free else np.ones(axial.grid.shape, bool)
    result = axial.array.copy()
    if changing := nonzero_box(is_free):
        box = axial.grid.clip(boxes.widened(changing, _CONTEXT_MM / axial.grid.spacing_mm))
        result[box] = _tidied(axial.crop(box), is_free[box], smoothing_mm)
    return mask.with_array(np.ascontiguousarray(axial.with_array(result).oriented_like(mask.grid).array))


def tidied_copy(copy: Volume, original: Volume) -> Volume:
    """A carried contour without the crumbs and pinholes that carrying made. Those of the original stay."""
    if not copy.array.any():
        return copy
    own = original.canonical()
    is_own = np.logical_or(*(_small(labels, _crumb_pixels(own)) for labels in _pieces_and_holes(own.array)))
    shift_mm = centroid_lps_mm(copy) - centroid_lps_mm(original)
    voxels = np.rint(copy.grid.to_index(own.grid.to_lps(np.argwhere(is_own)) + shift_mm)).astype(int)
    is_near = np.zeros(copy.grid.shape, bool)
    is_near[*voxels.clip(0, np.array(copy.grid.shape) - 1).T] = True
    is_near = ndimage.maximum_filter(is_near, 2 * np.ceil(_NEAR_MM / copy.grid.spacing_mm).astype(int) + 1)
    return tidied(copy, copy.with_array(~is_near), smoothing_mm=0).trimmed()


def without_pinholes(mask: Volume) -> Volume:
    """The mask with its pinholes filled, for one that must lose no voxel."""
    axial = mask.canonical()
    filled = axial.array | _small(holes(axial.array), _crumb_pixels(axial))
    return mask.with_array(axial.with_array(filled).oriented_like(mask.grid).array)


def crumbs_and_pinholes(mask: Volume) -> int:
    """How many of them the mask has, on all its axial slices together."""
    axial = mask.canonical()
    sizes = np.concatenate([np.bincount(labels.ravel())[1:] for labels in _pieces_and_holes(axial.array)])
    return int(np.count_nonzero((sizes > 0) & (sizes < _crumb_pixels(axial))))


def holes(array: np.ndarray) -> np.ndarray:
    """A label for each hole that a boolean array [slice, row, column] encloses on a slice, and 0 elsewhere."""
    gaps, _ = ndimage.label(~np.pad(array, ((0, 0), (1, 1), (1, 1))), _BESIDE_ON_A_SLICE)
    return np.asarray(gaps * (gaps != gaps[:, :1, :1]))[:, 1:-1, 1:-1]


def lost_links(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The removed parts of `before` that touch more than one piece of `after`."""
    links = np.zeros(np.add(before.shape, 2), bool)
    pieces, count = ndimage.label(np.pad(after, 1), _TOUCHING)
    if count > 1:
        removed, _ = ndimage.label(np.pad(before & ~after, 1), _TOUCHING)
        for label, box in enumerate(ndimage.find_objects(removed), 1):
            around = boxes.widened(box, 1)
            beside = pieces[around][ndimage.maximum_filter(removed[around] == label, 3)]
            if len(np.unique(beside[beside > 0])) > 1:
                links[box] |= removed[box] == label
    return links[1:-1, 1:-1, 1:-1]


def _tidied(mask: Volume, is_free: np.ndarray, smoothing_mm: float) -> np.ndarray:
    before, most_pixels = mask.array, _crumb_pixels(mask)
    filled = before | _small(holes(before), most_pixels, ~is_free)
    may_go = is_free & ~_small_nodules(mask)
    if (cavities := holes(filled) > 0).any():
        may_go &= ~ndimage.maximum_filter(cavities, (1, 3, 3))
    deviations = np.r_[0, smoothing_mm / mask.grid.spacing_mm[1:]]
    smooth = ndimage.gaussian_filter(filled, deviations, output="f", mode="constant", truncate=2.5) > 0.5
    after = np.where(filled, smooth | ~may_go, smooth & is_free & ~cavities)
    after &= ~_small(ndimage.label(after, _TOUCHING_ON_A_SLICE)[0], most_pixels, ~may_go)
    after |= lost_links(filled, after)
    after |= _small(holes(after), most_pixels, ~is_free)
    return after if after.any() else filled


def _pieces_and_holes(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return ndimage.label(array, _TOUCHING_ON_A_SLICE)[0], holes(array)


def _small_nodules(mask: Volume) -> np.ndarray:
    """The parts that are so small that every voxel counts. A speck beside a larger part is none."""
    labels, _ = ndimage.label(mask.array, _TOUCHING)
    sizes_cm3 = np.bincount(labels[mask.array], minlength=1) * mask.grid.voxel_volume_cm3
    is_nodule = (sizes_cm3 < _SMALL_NODULE_CM3) & (sizes_cm3 >= min(_SPECK_CM3, sizes_cm3.max()))
    is_nodule[0] = False
    return np.asarray(is_nodule.take(labels))


def _small(labels: np.ndarray, most_pixels: float, kept: np.ndarray | None = None) -> np.ndarray:
    """The labelled parts that have fewer pixels, and none that is `kept`."""
    is_small = np.bincount(labels[labels > 0], minlength=1) < most_pixels
    is_small[0] = False
    if kept is not None:
        is_small[labels[kept]] = False
    return np.asarray(is_small.take(labels))


def _crumb_pixels(axial: Volume) -> float:
    return CRUMB_MM2 / float(axial.grid.spacing_mm[1:].prod())
