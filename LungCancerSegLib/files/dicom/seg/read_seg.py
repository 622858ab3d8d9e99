"""From a DICOM segmentation's frames to masks."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from pydicom import Dataset, encaps, uid
from pydicom.pixels import get_decoder, iter_pixels

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.contour_set import ContourSet, UnreadableContour
from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.files.dicom.datasets import DAMAGE, frame_attributes, new_item, numbers, starts_encapsulated, text
from LungCancerSegLib.files.dicom.images.series import SAME_POSITION_MM
from LungCancerSegLib.files.dicom.images.slices import Plane, plane_of
from LungCancerSegLib.files.dicom.images.stack import Stack
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.files.dicom.planes import TargetSlices, nearest_planes, passed_over, reach_of, warn_if_filled_in
from LungCancerSegLib.files.dicom.provenance import append_with_provenance
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.hounsfield import check_size
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

_ON_VOXEL = 0.1
_ON_SLICE = 0.25
_SAME_SPACING = 1.1


_FRAME_DEFLATE = "1.2.840.10008.1.2.8.1"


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


def read_seg(dataset: Dataset, target: TargetSlices | None, warn: Warn) -> ContourSet:
    """Reads a binary, fractional (cut at one half) or label map SEG. Frames are placed by position, not by order."""
    frames = frame_attributes(dataset)
    grid, stack = _grid_of_frames([plane_of(frame) for frame in frames], frames[0], target, warn)
    patches = patches_by_segment(dataset)
    described = [item for item in items(dataset, "SegmentSequence") if item.SegmentNumber != _background(dataset)]
    uses = Counter(item.SegmentNumber for item in described)
    described += [new_item(SegmentNumber=number) for number in sorted(patches.keys() - uses.keys())]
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


def _thresholded(name: str, patches: Sequence[Patch], dataset: Dataset, warn: Warn) -> list[Patch]:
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


def _grid_of_frames(
    planes: Sequence[Plane], frame: Dataset, target: TargetSlices | None, warn: Warn
) -> tuple[Grid, Stack | None]:
    """The CT's grid and stack if the frames lie on its slices, else a grid of their own."""
    if not all(planes[0].stacks_with(plane) for plane in planes):
        raise InputError("The SEG's frames differ in orientation or pixel size. Export it again on the CT's slices.")
    origins = np.array([plane.origin for plane in planes])
    step_mm, is_guess = _step_mm(np.diff(np.sort(origins @ planes[0].normal)), frame)
    if target and target.stack and _lie_on(planes[0], origins, target.stack):
        widest_mm = np.median(np.diff(target.stack.places)) * target.stack.grid.spacing_mm[0] * _SAME_SPACING
        if target.is_own or step_mm < widest_mm:
            return target.stack.grid, target.stack
    if step_mm == 0:
        raise InputError("The SEG has one slice and does not say how thick it is. Give the CT that it was drawn on.")
    if is_guess:
        words = f"The SEG does not clearly state its slice spacing; each frame was taken to be {step_mm:.3g} mm thick."
        warn(Caution("guessed_spacing", words))
    return _own_grid(planes[0], origins, step_mm), None


def _lie_on(plane: Plane, origins: np.ndarray, stack: Stack) -> bool:
    """Whether the frames, which may be cropped, lie on the CT's slices and pixels."""
    indices = stack.grid.to_index(origins)
    known = np.r_[stack.places, np.arange(stack.grid.shape[0])]
    offsets = np.c_[np.abs(indices[:, :1] - known).min(axis=1), indices[:, 1:] - np.rint(indices[:, 1:])]
    ct_plane = stack.slices[0].plane
    return replace(plane, shape=ct_plane.shape).stacks_with(ct_plane) and np.abs(offsets).max() < _ON_VOXEL


def _own_grid(plane: Plane, origins: np.ndarray, step_mm: float) -> Grid:
    heights = origins @ plane.normal
    span_mm, lowest = np.ptp(heights), origins[heights.argmin()]
    count = round(span_mm / step_mm) + 1
    check_size((count, *plane.shape))
    straight = plane.normal * (span_mm / (count - 1) if count > 1 else step_mm)
    tilted = (origins[heights.argmax()] - lowest) / (count - 1) if count > 1 else straight
    straight_grid, tilted_grid = (replace(plane, origin=lowest).grid(count, step) for step in (straight, tilted))
    # Frames either start in line, along the couch, or are each cropped by whole pixels.
    for grid, may_shift in ((straight_grid, False), (tilted_grid, False), (straight_grid, True)):
        indices = grid.to_index(origins)
        nearest = np.rint(indices)
        if not may_shift:
            nearest[:, 1:] = 0
        if (np.abs(indices - nearest) < (_ON_SLICE, _ON_VOXEL, _ON_VOXEL)).all():
            return grid
    raise InputError(
        "The SEG's frames are unevenly spaced or do not line up, so they cannot be placed alone. "
        "Give the DICOM series that it was drawn on."
    )


def _step_mm(gaps_mm: np.ndarray, frame: Dataset) -> tuple[float, bool]:
    """The slice spacing, and whether it is a guess. Empty frames may be left out, so a wide gap need not be it."""
    gaps_mm = gaps_mm[gaps_mm > SAME_POSITION_MM]
    smallest = gaps_mm.min(initial=np.inf)
    spacing, thickness = (abs(sum(numbers(frame, keyword))) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    frames_touch = smallest < thickness * _SAME_SPACING
    if 0 < spacing < smallest * _SAME_SPACING:
        is_contradicted = frames_touch and len(gaps_mm) > 1 and smallest > spacing * _SAME_SPACING**2
        return (smallest, True) if is_contradicted else (spacing, False)
    if np.isinf(smallest):
        return thickness, False
    if frames_touch:
        return smallest, False
    return (thickness if 0 < 2 * thickness < smallest else smallest), True


def seg_pictures(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    """Decodes the `count` frames of a SEG, each as [row, column]."""
    syntax = uid.UID(dataset.file_meta.TransferSyntaxUID)
    if int(dataset.get("NumberOfFrames") or count) != count:
        raise InputError(
            f"The SEG has {dataset.NumberOfFrames} frames, but positions for {count}. Export the contours again."
        )
    if syntax in uid.UncompressedTransferSyntaxes:
        yield from _uncompressed(dataset, count)
        return
    pixel_data = dataset.PixelData
    try:
        if syntax == _FRAME_DEFLATE or (syntax == uid.RLELossless and dataset.BitsAllocated == 1):
            decode = _inflated if syntax == _FRAME_DEFLATE else _rle_decoded
            for frame in encaps.generate_frames(pixel_data, number_of_frames=count):
                yield _picture(decode(frame, dataset), dataset)
        else:
            # Image codecs give a whole byte for each one-bit pixel.
            yield from iter_pixels(dataset, raw=True, bits_allocated=max(dataset.BitsAllocated, 8))
    except DAMAGE:
        raise InputError(
            f"The SEG's compression ({syntax.name}) cannot be read, or its frames are broken. Export it uncompressed."
        ) from None


def _uncompressed(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    data, frame_bits = dataset.PixelData, dataset.Rows * dataset.Columns * dataset.BitsAllocated
    if dataset["PixelData"].is_undefined_length or starts_encapsulated(data):
        raise InputError(
            "The SEG's pixels are encapsulated as if compressed, but its transfer syntax says that they are not. "
            "Export the contours again."
        )
    # Frames should follow each other bit by bit, but some programs start each on a whole byte or word.
    strides = [math.ceil(frame_bits / unit) * unit for unit in ((1, 8, 16) if dataset.BitsAllocated == 1 else (8,))]
    stride = next((bits for bits in strides if 0 <= len(data) - math.ceil(count * bits / 8) <= 1), None)
    if stride is None:
        raise InputError("The SEG's pixels are truncated or do not fit its frames. Export the contours again.")
    if dataset.BitsAllocated != 1:
        yield from iter_pixels(dataset, raw=True)
        return
    # pydicom misreads single-bit frames that do not start on a whole byte.
    packed = np.frombuffer(data, np.uint8)
    for start in range(0, count * stride, stride):
        bits = np.unpackbits(packed[start // 8 : (start + frame_bits) // 8 + 1], bitorder="little")
        yield bits[start % 8 :][:frame_bits].reshape(dataset.Rows, dataset.Columns)


def _inflated(frame: bytes, dataset: Dataset) -> bytes:
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(frame, 2 * dataset.Rows * dataset.Columns + 2)


def _rle_decoded(frame: bytes, dataset: Dataset) -> bytes:
    """Decodes a frame of one-bit RLE, which holds either a byte for each pixel or packed bits."""

    def row_of(size: int) -> bytes:
        rows = dataset.Rows if size % dataset.Rows == 0 else 1
        decoded, _ = get_decoder(uid.RLELossless).as_buffer(
            encaps.encapsulate([frame]),
            rows=rows,
            columns=size // rows,
            number_of_frames=1,
            samples_per_pixel=1,
            bits_allocated=8,
            bits_stored=8,
            pixel_representation=0,
            photometric_interpretation="MONOCHROME2",
        )
        return bytes(decoded)[:size]

    try:
        return row_of(dataset.Rows * dataset.Columns)
    except RuntimeError:
        return row_of(math.ceil(dataset.Rows * dataset.Columns / 8))


def _picture(data: bytes, dataset: Dataset) -> np.ndarray:
    size = dataset.Rows * dataset.Columns
    values = np.frombuffer(data, "<u2" if dataset.BitsAllocated == 16 else np.uint8)
    if dataset.BitsAllocated == 1 and len(values) < size:
        values = np.unpackbits(values, bitorder="little")
    return values[:size].reshape(dataset.Rows, dataset.Columns)
