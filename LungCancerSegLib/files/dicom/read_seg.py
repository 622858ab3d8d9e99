"""From a DICOM segmentation's frames to masks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from LungCancerSegLib.files.dicom.datasets import frame_attributes, numbers, text
from LungCancerSegLib.files.dicom.planes import nearest_planes, reach_of
from LungCancerSegLib.files.dicom.provenance import provenance_of
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.series import SAME_POSITION_MM
from LungCancerSegLib.files.dicom.slices import Plane, plane_of
from LungCancerSegLib.files.dicom.stack import Stack
from LungCancerSegLib.files.labelmaps import empty_mask
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.hounsfield import check_size
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

_ON_SLICE = 0.1


@dataclass(frozen=True)
class _Patch:
    """What one frame holds of one segment. `height` is in slices."""

    height: float
    box: Box
    pixels: np.ndarray


def read_seg(dataset: Dataset, stack: Stack | None) -> list[Segment]:
    """Binary, fractional (cut at one half) or label map. Frames are placed by position, not by their order."""
    frames = frame_attributes(dataset)
    planes = [plane_of(frame) for frame in frames]
    grid, reach = (stack.grid, reach_of(stack)) if stack and _lie_on(planes, stack) else (_grid(planes, frames[0]), 0.5)
    heights = grid.to_index([plane.origin for plane in planes])[:, 0]
    patches = defaultdict(list)
    for frame, height, pixels in zip(frames, heights, _pictures(dataset, len(frames)), strict=True):
        for number, mask in _masks(frame, pixels):
            if box := nonzero_box(mask):
                patches[number].append(_Patch(height, box, mask[box].copy()))
    described = items(dataset, "SegmentSequence")
    return [
        Segment(
            _name(item, described),
            _assembled(patches[item.SegmentNumber], grid, reach),
            _colour(item),
            provenance_of(text(item, "SegmentDescription")),
        )
        for item in described
        if item.SegmentNumber != 0
    ]


def _pictures(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        yield from iter_pixels(dataset)
        return
    # pydicom misreads single-bit frames that do not start on a whole byte.
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for start in range(0, count * size, size):
        bits = np.unpackbits(packed[start // 8 : (start + size) // 8 + 1], bitorder="little")
        yield bits[start % 8 :][:size].reshape(dataset.Rows, dataset.Columns)


def _masks(frame: Dataset, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if frame.SegmentationType == "LABELMAP":
        yield from ((int(number), pixels == number) for number in np.unique(pixels[pixels != 0]))
    else:
        yield frame.ReferencedSegmentNumber, pixels > (frame.get("MaximumFractionalValue") or 1) // 2


def _lie_on(planes: Sequence[Plane], stack: Stack) -> bool:
    indices = stack.grid.to_index([plane.origin for plane in planes])
    known = np.r_[stack.places, np.arange(stack.grid.shape[0])]
    offsets = np.c_[np.abs(indices[:, :1] - known).min(axis=1), indices[:, 1:]]
    return planes[0].stacks_with(stack.slices[0].plane) and np.abs(offsets).max() < _ON_SLICE


def _grid(planes: Sequence[Plane], frame: Dataset) -> Grid:
    origins = np.array([plane.origin for plane in planes])
    heights = origins @ planes[0].normal
    span_mm, lowest = np.ptp(heights), origins[heights.argmin()]
    step_mm = _step_mm(np.diff(np.sort(heights)), frame)
    count = round(span_mm / step_mm) + 1
    check_size((count, *planes[0].shape))
    step = (origins[heights.argmax()] - lowest) / (count - 1) if count > 1 else planes[0].normal * step_mm
    return replace(planes[0], origin=lowest).grid(count, step)


def _step_mm(gaps_mm: np.ndarray, frame: Dataset) -> float:
    """Empty frames may be left out, so a wide gap need not be the spacing."""
    smallest = gaps_mm[gaps_mm > SAME_POSITION_MM].min(initial=np.inf)
    spacing, thickness = (abs(sum(numbers(frame, keyword))) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    if 0 < spacing < smallest * (1 + _ON_SLICE):
        return spacing
    return thickness if 0 < 2 * thickness < smallest or np.isinf(smallest) else smallest


def _assembled(patches: Sequence[_Patch], grid: Grid, reach: np.ndarray | float) -> Volume:
    heights = np.array([patch.height for patch in patches])
    shown = nearest_planes(heights, range(grid.shape[0]), reach) if patches else {}
    if not shown:
        return empty_mask(grid)
    top, left = (min(patch.box[axis].start for patch in patches) for axis in (0, 1))
    bottom, right = (max(patch.box[axis].stop for patch in patches) for axis in (0, 1))
    first = min(shown)
    part = grid.crop((slice(first, max(shown) + 1), slice(top, bottom), slice(left, right)))
    array = np.zeros(part.shape, bool)
    for number, index in shown.items():
        (rows, columns), pixels = patches[index].box, patches[index].pixels
        array[number - first, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left] = pixels
    return Volume(array, part)


def _name(item: Dataset, described: Sequence[Dataset]) -> str:
    """With its side, where two segments share a label as both lungs often do."""
    label = text(item, "SegmentLabel") or f"Segment {item.SegmentNumber}"
    sides = items(item, "SegmentedPropertyTypeCodeSequence", "SegmentedPropertyTypeModifierCodeSequence")
    shared = sum(text(other, "SegmentLabel") == label for other in described) > 1
    return f"{label} ({text(sides[0], 'CodeMeaning')})" if shared and sides else label


def _colour(item: Dataset) -> Colour:
    from highdicom.color import CIELabColor

    lab = item.get("RecommendedDisplayCIELabValue")
    if not lab:
        return Segment.colour
    return cast(Colour, tuple(level / 255 for level in CIELabColor.from_dicom_value(lab).to_rgb(clip=True)))
