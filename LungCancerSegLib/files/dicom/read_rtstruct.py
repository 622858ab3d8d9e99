"""From an RT structure set's polygons to masks on the CT's grid."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import numbers, text
from LungCancerSegLib.files.dicom.planes import nearest_planes, reach_of
from LungCancerSegLib.files.dicom.polygons import fill
from LungCancerSegLib.files.dicom.provenance import provenance_of
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.stack import Stack
from LungCancerSegLib.files.labelmaps import empty_mask, mask_within
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "")
_FLAT_SLICES = 0.3
_SAME_PLANE_SLICES = 0.15
_THICKEST_SLICE_MM = 7.5


def read_rtstruct(
    dataset: Dataset, grid: Grid, stack: Stack | None, frame_uid: str | None, warn: Callable[[Caution], None]
) -> list[Segment]:
    """One segment for each ROI. Points, lines and ROIs without contours give empty masks.

    `grid` and `frame_uid` are the CT's. `stack` has its slices, if the contours were drawn on them.
    """
    drawings = {int(item.ReferencedROINumber): item for item in items(dataset, "ROIContourSequence")}
    if not drawings and "RTROIObservationsSequence" not in dataset:
        raise EOFError("the file ends before its contours")
    polygons = {number: _polygons(drawing) for number, drawing in drawings.items()}
    segments = []
    for roi in items(dataset, "StructureSetROISequence"):
        number = int(roi.ROINumber)
        name, own = text(roi, "ROIName") or f"ROI {number}", polygons.get(number, [])
        if frame_uid and text(roi, "ReferencedFrameOfReferenceUID") not in (frame_uid, ""):
            warn(Caution("other_frame", "'{subject}' was drawn in another frame of reference, and was left out.", name))
            continue
        if any(_leaves(grid, polygon) for polygon in own):
            warn(Caution("outside_scan", "'{subject}' reaches outside the CT, and was cut off there.", name))
        mask = _rasterised(own, grid, stack) if own else empty_mask(grid)
        segments.append(Segment(name, mask, _colour(drawings.get(number)), provenance_of(text(roi, "ROIDescription"))))
    drawn = [polygon for own in polygons.values() for polygon in own]
    if drawn and all(_leaves(grid, p) for p in drawn) and not any(segment.mask.array.any() for segment in segments):
        raise InputError("Every contour lies outside this CT. Give the CT that they were drawn on.")
    return segments


def _polygons(drawing: Dataset) -> list[np.ndarray]:
    """LPS mm. An outline that is stored twice counts once, or it would cancel itself."""
    contours = [item for item in items(drawing, "ContourSequence") if text(item, "ContourGeometricType") in _CLOSED]
    outlines = [np.reshape(data, (-1, 3)) for data in dict.fromkeys(numbers(item, "ContourData") for item in contours)]
    if not all(np.isfinite(outline).all() for outline in outlines):
        raise ValueError("a coordinate is not a number")
    return [outline for outline in outlines if len(outline) >= 3]


def _colour(drawing: Dataset | None) -> Colour:
    levels = numbers(drawing, "ROIDisplayColor") if drawing else ()
    return cast(Colour, tuple(level / 255 for level in levels)) if len(levels) == 3 else Segment.colour


def _leaves(grid: Grid, polygon: np.ndarray) -> bool:
    indices = grid.to_index(polygon)
    return bool(np.any((indices < -0.6) | (indices > np.array(grid.shape) - 0.4)))


def _rasterised(polygons: Sequence[np.ndarray], grid: Grid, stack: Stack | None) -> Volume:
    lattice = _lattice_along(polygons, grid)
    outlines = [lattice.to_index(polygon).round(3) for polygon in polygons]
    heights, planes = _by_plane(outlines)
    reach = reach_of(stack) if stack and lattice is grid else _half_spacing(heights, lattice)
    shown = nearest_planes(heights, range(lattice.shape[0]), reach)
    if not shown:
        return empty_mask(grid)
    points = np.concatenate(outlines)
    sides = (slice(math.floor(values.min()), math.ceil(values.max()) + 1) for values in points.T[1:])
    box = lattice.clip((slice(min(shown), max(shown) + 1), *sides))
    mask = Volume(np.zeros(lattice.crop(box).shape, bool), lattice.crop(box))
    for number, plane in shown.items():
        local = [outline[:, 1:] - (box[1].start, box[2].start) for outline in planes[plane]]
        mask.array[number - box[0].start] = fill(local, mask.grid.shape[1:])
    return mask_within(mask, grid) if mask.array.any() else empty_mask(grid)


def _by_plane(outlines: Sequence[np.ndarray]) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    heights: list[float] = []
    planes: list[list[np.ndarray]] = []
    for height, outline in sorted(((outline[:, 0].mean(), outline) for outline in outlines), key=lambda pair: pair[0]):
        if not heights or height - heights[-1] > _SAME_PLANE_SLICES:
            heights.append(height)
            planes.append([])
        planes[-1].append(outline)
    return np.array(heights), planes


def _half_spacing(heights: np.ndarray, lattice: Grid) -> float:
    """In slices. The CT may have thinner slices than those that the contours were drawn on."""
    spacing = float(np.quantile(np.diff(heights), 0.5, method="lower")) if len(heights) > 2 else 1
    return max(spacing, 1) / 2 if spacing * lattice.spacing_mm[0] <= _THICKEST_SLICE_MM else 0.5


def _lattice_along(polygons: Sequence[np.ndarray], grid: Grid) -> Grid:
    """A grid over the CT whose slices are parallel to the polygons: the CT's own if they are."""
    thickness = np.max([np.ptp(grid.to_index(polygon), axis=0) for polygon in polygons], axis=0)
    if thickness[0] < _FLAT_SLICES:
        return grid
    if thickness.min() < _FLAT_SLICES:
        axes = np.roll(range(3), -thickness.argmin())
        return Grid(tuple(grid.shape[axis] for axis in axes), grid.affine[:, [*axes, 3]])
    spread = np.concatenate([polygon - polygon.mean(axis=0) for polygon in polygons])
    normal_first = np.linalg.eigh(spread.T @ spread).eigenvectors
    steps = normal_first * grid.spacing_mm.min()
    oblique = Grid((1, 1, 1), np.vstack([np.c_[steps, polygons[0][0]], (0, 0, 0, 1)]))
    return oblique.crop(oblique.box_around(grid))
