"""Small copies of scans, by which to tell what they show: one anatomy, any motion, an average or a MIP."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

_STEP_MM, _FINEST_SAMPLE_MM = 4.0, 2.0
_WINDOW_HU = (-1000, 500)
_BLOCK_MM, _MOST_BLOCKS_ALONG, _MOST_BLOCKS, _FLAT_HU = 44.0, 7, 48, 60.0
_REACH_MM = np.array([32.0, 8.0, 8.0])
"""How far breathing may move a block: head-foot, front-back and left-right."""

# Unmoved, two patients reach a similarity of 0.5. Their details reach 0.69; those of a breath start at 0.75.
_PLAINLY_ALIKE, _SAME_PLACE = 0.8, 0.6
_SAME_DETAILS, _DECIDING_QUANTILE = 0.72, 0.7
_MOVED_HU, _FEWEST_MOVED_VOXELS = 120, 3
_NEARER_THAN_A_PHASE, _NOISE_HU = 0.7, 10


def thumbnail_of(ct: Volume) -> Volume:
    """A small copy in windowed HU (int16), on axial voxels of about 4 mm. Slices are skipped, and pixels averaged."""
    ct = ct.canonical()
    skips = np.rint([_STEP_MM, _FINEST_SAMPLE_MM, _FINEST_SAMPLE_MM] / ct.grid.spacing_mm).clip(min=1)
    ct = ct.crop(tuple(slice(0, size, int(skip)) for size, skip in zip(ct.grid.shape, skips, strict=True)))
    rows, columns = np.rint(_STEP_MM / ct.grid.spacing_mm[1:]).clip(1, ct.grid.shape[1:]).astype(int).tolist()
    shape = (ct.grid.shape[0], ct.grid.shape[1] // rows, ct.grid.shape[2] // columns)
    hu, total = ct.array.clip(*_WINDOW_HU), np.zeros(shape, np.float32)
    for row, column in np.ndindex(rows, columns):
        total += hu[:, row::rows, column::columns][:, : shape[1], : shape[2]]
    scaling = np.diag([1.0, rows, columns, 1.0])
    scaling[1:3, 3] = (rows - 1) / 2, (columns - 1) / 2
    return Volume(
        np.rint(np.nan_to_num(total / (rows * columns))).astype(np.int16), Grid(shape, ct.grid.affine @ scaling)
    )


def same_anatomy(one: Volume, other: Volume) -> bool:
    """Whether one thumbnail's details are on the other too, no farther away than breathing moves them."""
    first, second = _where_all_overlap([one, other])
    blocks = _blocks_with_edges(first, one.grid)
    if _similarity(first, second, blocks) >= _PLAINLY_ALIKE:
        return True
    return bool(blocks) and _similarity_of_details(first, second, blocks, one.grid) >= _SAME_DETAILS


def lies_on(scan: Volume, phases: Sequence[Volume]) -> bool:
    """Whether the thumbnail shows, at the same coordinates, what a phase or a projection of them shows."""
    *all_phases, own = _where_all_overlap([*phases, scan])
    blocks = _blocks_with_edges(own, phases[0].grid)
    images = [np.mean(all_phases, axis=0), np.max(all_phases, axis=0), *all_phases]
    return any(_similarity(own, image, blocks) >= _SAME_PLACE for image in images)


def is_still(phases: Sequence[Volume]) -> bool:
    """Whether no border with lung or air moves, as between reconstructions of one scan."""
    return bool(np.count_nonzero(_moving(_where_all_overlap(phases))) < _FEWEST_MOVED_VOXELS)


def is_projection(scan: Volume, phases: Sequence[Volume], project: Callable[..., np.ndarray]) -> bool:
    """Whether, where things move, the thumbnail is nearer than any phase to `project`: `np.mean` or `np.max`."""
    images = _where_all_overlap([*phases, scan])
    moving = _moving(images[:-1])
    if np.count_nonzero(moving) < _FEWEST_MOVED_VOXELS:
        return True
    hu = images[:, moving]
    errors_hu = np.abs(hu - project(hu[:-1], axis=0)).mean(axis=1)
    return bool(errors_hu[-1] <= _NEARER_THAN_A_PHASE * errors_hu[:-1].min() + _NOISE_HU)


def _moving(phases: np.ndarray) -> np.ndarray:
    """Which voxels change between the phases. Contrast and bone are windowed out."""
    return np.asarray(phases.max(axis=0).clip(max=0) - phases.min(axis=0).clip(max=0) > _MOVED_HU)


def _similarity(first: np.ndarray, second: np.ndarray, blocks: Sequence[Box]) -> float:
    """The share of the typical block's variance that the second image explains, as it lies. 1 is all of it."""
    if not blocks:
        return float(first.size > 0 and np.abs(first - second).mean() < _FLAT_HU)
    return float(np.median([1 - np.square(first[box] - second[box]).mean() / first[box].var() for box in blocks]))


def _similarity_of_details(first: np.ndarray, second: np.ndarray, blocks: Sequence[Box], grid: Grid) -> float:
    """How alike the fine details are, up to 1. All chests share an outline, but not their vessels."""
    first, second = (ndimage.uniform_filter(hu, 2) - ndimage.uniform_filter(hu, 4) for hu in (first, second))
    reach = np.rint(_REACH_MM / grid.spacing_mm).astype(int)
    second, scores = np.pad(second, np.c_[reach, reach], "edge"), []
    for box in blocks:
        block = first[box].ravel()
        near = second[tuple(slice(part.start, part.stop + 2 * steps) for part, steps in zip(box, reach, strict=True))]
        moved = sliding_window_view(near, first[box].shape).reshape(-1, block.size)
        scores.append((2 * (moved @ block) / (np.einsum("ij,ij->i", moved, moved) + block @ block + 1)).max())
    return float(np.quantile(scores, _DECIDING_QUANTILE))


def _blocks_with_edges(hu: np.ndarray, grid: Grid) -> list[Box]:
    """Some blocks from all over the image that hold more than one tissue. `grid` has the image's spacing."""
    if not hu.size:
        return []
    sides = []
    for whole, spacing_mm in zip(hu.shape, grid.spacing_mm, strict=True):
        size = min(max(round(_BLOCK_MM / spacing_mm), 1), whole)
        starts = np.linspace(0, whole - size, min(math.ceil(2 * whole / size) - 1, _MOST_BLOCKS_ALONG)).astype(int)
        sides.append([slice(start, start + size) for start in starts.tolist()])
    blocks = [box for box in itertools.product(*sides) if hu[box].std() > _FLAT_HU]
    return blocks[:: len(blocks) // _MOST_BLOCKS + 1]


def _where_all_overlap(thumbnails: Sequence[Volume]) -> np.ndarray:
    """The images [thumbnail, slice, row, column] as float32, on the part of the first's grid that all cover."""
    grid = thumbnails[0].grid
    for thumbnail in thumbnails[1:]:
        grid = grid.crop(grid.clip(grid.box_around(thumbnail.grid)))
        if 0 in grid.shape:
            return np.empty((len(thumbnails), 0, 0, 0), np.float32)
    return np.array([_on(thumbnail, grid) for thumbnail in thumbnails], np.float32)


def _on(thumbnail: Volume, grid: Grid) -> np.ndarray:
    box = thumbnail.grid.box_of(grid)
    return (
        thumbnail.array[box]
        if box and box == thumbnail.grid.clip(box)
        else resample(thumbnail, grid, "linear", None).array
    )
