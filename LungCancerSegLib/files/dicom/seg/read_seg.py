"""From a DICOM segmentation's frames to masks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.contour_set import ContourSet, UnreadableContour
from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.files.dicom.datasets import frame_attributes, text
from LungCancerSegLib.files.dicom.images.slices import Plane, plane_of
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.files.dicom.planes import TargetSlices, nearest_planes, passed_over, reach_of, warn_if_filled_in
from LungCancerSegLib.files.dicom.provenance import append_with_provenance
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.seg.seg_grid import grid_of_frames
from LungCancerSegLib.files.dicom.seg.seg_pixels import seg_pictures
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.hounsfield import check_size
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume, nonzero_box


@dataclass(frozen=True)
class Patch:
    """What one frame holds of one segment: the values within a box of the frame's plane."""

    plane: Plane
    box: Box
    values: np.ndarray

    def as_bytes(self) -> bytes:
        """The bytes that a seal covers."""
        place = [*self.plane.origin, *self.plane.steps.ravel(), *(end for s in self.box for end in (s.start, s.stop))]
        return np.array(place, "<f8").tobytes() + np.packbits(self.values != 0).tobytes()


def read_seg(dataset: Dataset, target: TargetSlices | None, warn: Callable[[Caution], None]) -> ContourSet:
    """Reads a binary, fractional (cut at one half) or label map SEG. Frames are placed by position, not by order."""
    frames = frame_attributes(dataset)
    grid, stack = grid_of_frames([plane_of(frame) for frame in frames], frames[0], target, warn)
    patches = patches_by_segment(dataset)
    described = [item for item in items(dataset, "SegmentSequence") if item.SegmentNumber != _background(dataset)]
    uses = Counter(item.SegmentNumber for item in described)
    for number in sorted(patches.keys() - uses.keys()):
        described.append(Dataset())
        described[-1].SegmentNumber = number
    result = ContourSet()
    for item in described:
        name, own = _name(item, described, dataset), patches.get(item.SegmentNumber, [])
        try:
            if uses[item.SegmentNumber] > 1:
                raise UnreadableContour("another segment has the same number")
            inside = _thresholded(name, own, dataset, warn)
        except UnreadableContour as reason:
            result.refuse(name, str(reason))
            continue
        mask = _assembled(inside, grid, reach_of(stack) if stack else 0.5)
        if stack and inside:
            warn_if_filled_in(name, mask, stack, _indices(inside, grid)[:, 0].tolist(), warn)
        append_with_provenance(result, Segment(name, mask, _colour(item)), item, map(Patch.as_bytes, own))
    return result


def patches_by_segment(dataset: Dataset) -> dict[int, list[Patch]]:
    frames, patches = frame_attributes(dataset), defaultdict(list)
    for frame, pixels in zip(frames, seg_pictures(dataset, len(frames)), strict=True):
        for number, values in _by_segment(frame, pixels):
            if box := nonzero_box(values):
                patches[number].append(Patch(plane_of(frame), box, values[box].copy()))
    return dict(patches)


def _background(dataset: Dataset) -> int | None:
    return int(dataset.get("PixelPaddingValue") or 0) if text(dataset, "SegmentationType") == "LABELMAP" else None


def _by_segment(frame: Dataset, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if (background := _background(frame)) is not None:
        yield from ((int(number), pixels == number) for number in np.unique(pixels[pixels != background]))
    elif "ReferencedSegmentNumber" not in frame and len(frame.SegmentSequence) == 1:
        yield int(frame.SegmentSequence[0].SegmentNumber), pixels
    else:
        yield int(frame.ReferencedSegmentNumber), pixels


def _thresholded(name: str, patches: Sequence[Patch], dataset: Dataset, warn: Callable[[Caution], None]) -> list[Patch]:
    highest, cut = max((int(patch.values.max()) for patch in patches), default=0), 0
    if text(dataset, "SegmentationType") == "FRACTIONAL":
        full = int(dataset.get("MaximumFractionalValue") or 255)
        cut = full // 2
        if highest == 1 and cut:
            message = "'{subject}' is a fractional segment that holds only 0 and 1; 1 was taken to mean inside."
            warn(Caution("fractional_as_binary", message, name))
            cut = 0
        elif 0 < highest <= cut:
            raise UnreadableContour(f"its fractional values reach only {highest} of {full}, which is under one half")
    elif highest > 1 and any(((patch.values != 0) & (patch.values != highest)).any() for patch in patches):
        raise UnreadableContour("it is said to be binary, but holds several values")
    inside = (replace(patch, values=patch.values > cut) for patch in patches)
    return [patch for patch in inside if patch.values.any()]


def _indices(patches: Sequence[Patch], grid: Grid) -> np.ndarray:
    """The grid index of each patch's first pixel."""
    starts = [(0, patch.box[0].start, patch.box[1].start) for patch in patches]
    return grid.to_index([patch.plane.origin for patch in patches]) + starts


def _assembled(patches: Sequence[Patch], grid: Grid, reach: np.ndarray | float) -> Volume:
    """The patches as one mask. Frames that fall on one slice are joined."""
    if not patches:
        return empty_mask(grid)
    indices = _indices(patches, grid)
    heights, corners = indices[:, 0], np.rint(indices[:, 1:]).astype(int)
    shown = nearest_planes(heights, range(grid.shape[0]), reach)
    placements = [*shown.items(), *((n, index) for index, n in passed_over(heights, shown, grid.shape[0]).items())]
    first, last = min(placements)[0], max(placements)[0]
    low, high = corners.min(axis=0), (corners + [patch.values.shape for patch in patches]).max(axis=0)
    part = grid.crop((slice(first, last + 1), slice(low[0], high[0]), slice(low[1], high[1])))
    check_size(part.shape)
    array = np.zeros(part.shape, bool)
    for number, index in placements:
        (top, left), values = corners[index] - low, patches[index].values
        array[number - first, top : top + values.shape[0], left : left + values.shape[1]] |= values
    return Volume(array, part).trimmed()


def _name(item: Dataset, described: Sequence[Dataset], header: Dataset) -> str:
    """The segment's label, with its side if two segments share a label, as both lungs often do."""
    label = free_text(item, "SegmentLabel", header) or f"Segment {item.SegmentNumber}"
    sides = items(item, "SegmentedPropertyTypeCodeSequence", "SegmentedPropertyTypeModifierCodeSequence")
    shared = sum(free_text(other, "SegmentLabel", header) == label for other in described) > 1
    return f"{label} ({text(sides[0], 'CodeMeaning')})" if shared and sides else label


def _colour(item: Dataset) -> Colour:
    from highdicom.color import CIELabColor

    lab = item.get("RecommendedDisplayCIELabValue")
    if not lab:
        return Segment.colour
    return cast(Colour, tuple(level / 255 for level in CIELabColor.from_dicom_value(lab).to_rgb(clip=True)))
