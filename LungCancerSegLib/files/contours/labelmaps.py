"""Label volumes: Slicer's segmentation files (.seg.nrrd) and plain masks."""

import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.contour_set import ContourSet
from LungCancerSegLib.files.contours.tags import (
    SEAL_TAG,
    claimed_provenance,
    parse_tags,
    recorded_scan,
    scan_tags,
    segment_tags,
    tagged_segment,
    tags_text,
)
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.volumes.volume_files import TAGS_FIELD, VolumeFile
from LungCancerSegLib.imaging.grid import RAS_LPS, Box, Grid
from LungCancerSegLib.imaging.identity import RecordedGrid, ScanRecord
from LungCancerSegLib.imaging.resample import mask_on, resample
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume

_HIGHEST_LABEL = 2**16 - 1
_FEW_LABELS = 20
_FLOAT_NOISE = 0.0011
_BYTE, _WORD = 2**8 - 1, 2**16 - 1
_TERMINOLOGY_TAG = "TerminologyEntry"


def write_seg_nrrd(path: str | PathLike[str], segments: Sequence[Segment], scan: Scan | RecordedGrid | Grid) -> None:
    """Writes a .seg.nrrd on the whole of the scan's grid. A segment's label is its position in the list, from 1.

    A segment that overlaps an earlier one goes on a further layer. The file records the scan. Given only a grid, it
    records each segment's own `scan_sha256`.
    """
    grid, record = _grid_and_record(scan)
    masks = [mask_within(segment.mask, grid) for segment in segments]
    layers = _layers(masks)
    dtype = np.dtype("<u1" if len(segments) < 256 else "<u2")
    fields = _segmentation_fields(grid)
    if not segments:
        fields[TAGS_FIELD] = tags_text(scan_tags(record))
    for index, (segment, mask, layer) in enumerate(zip(segments, masks, layers, strict=True)):
        own = _segment_fields(replace(segment, mask=mask), index + 1, layer, grid.box_around(mask.grid), record)
        fields |= {f"Segment{index}_{key}": value for key, value in own.items()}
    with staged_file(Path(path)) as staged, staged.open("wb") as file:
        file.write(_nrrd_header(grid, max(layers, default=0) + 1, dtype, fields).encode())
        with _gzip_into(file) as packed:
            packed.writelines(_label_planes(masks, layers, grid, dtype))


def write_nifti_mask(path: str | PathLike[str], contour: Segment | Volume, scan: Scan | Grid) -> None:
    """Writes a mask with its tags on the whole of the scan's grid; compressed if the name ends in .gz."""
    from LungCancerSegLib.files.volumes.nifti import mask_image

    path, (grid, record) = Path(path), _grid_and_record(scan)
    segment = contour if isinstance(contour, Segment) else Segment("", contour)
    segment = replace(segment, mask=mask_within(segment.mask, grid))
    image = mask_image(segment.mask, grid, tags_text(segment_tags(segment) | scan_tags(record)))
    with staged_file(path) as staged, staged.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with _gzip_into(file) as packed:
                image.to_stream(packed)
        else:
            image.to_stream(file)


def with_whole_labels(file: VolumeFile) -> VolumeFile:
    """The file with its values rounded, if they are labels but for rounding. Any other file is returned as it is.

    A scale factor moves all the voxels of a label alike. Probabilities and images have many values round a whole one.
    """
    if file.layers.dtype.kind != "f":
        return file
    highest = float(file.layers.max())
    if not (file.layers.min() > -0.5 and 0.5 < highest < _WORD + 0.5):
        return file
    count = round(highest) + 1
    tolerance = _scaling_error(highest, file.value_step) + _FLOAT_NOISE
    labels = np.zeros(file.layers.shape, np.min_scalar_type(count - 1))
    lowest_errors, highest_errors = np.full(count, np.inf), np.full(count, -np.inf)
    for index in np.ndindex(labels.shape[:2]):
        values = file.layers[index].ravel()
        values = values[np.r_[True, values[1:] != values[:-1]]]  # labels lie in patches, so one of each run will do
        whole = np.rint(values).astype(int)
        errors = values - whole
        np.minimum.at(lowest_errors, whole, errors)
        np.maximum.at(highest_errors, whole, errors)
        if np.abs(errors).max() > tolerance or (highest_errors - lowest_errors).max() > 2 * _FLOAT_NOISE:
            return file
        if whole.any():
            labels[index] = np.rint(file.layers[index])
    return replace(file, layers=labels)


def _scaling_error(highest: float, value_step: float) -> float:
    """How far storing may have moved a label. A file that was saved again as floats no longer states its step."""
    former_step = highest / (_BYTE if round(highest) <= _BYTE else _WORD)
    keeps_labels_apart = value_step < 1
    return max(former_step, value_step / 2) if keeps_labels_apart else 0.0


def labelmap_segments(file: VolumeFile) -> ContourSet:
    """Slicer's segments as the file describes them, then 'Label 1', 'Label 2' and so on for any other values."""
    layers = [_masks_by_value(Volume(layer, file.grid).trimmed()) for layer in file.layers]
    file_tags = parse_tags(file.fields.get(TAGS_FIELD, ""))
    segments: list[Segment] = []
    scans, undescribed = [recorded_scan(file_tags)], [dict(layer) for layer in layers]
    unsealed_claims = {}
    for index, own in _described(file.fields):
        tags = parse_tags(own.get("Tags", ""))
        try:
            # Files from before Slicer shared layers have one segment on each, and state neither layer nor value.
            layer = int(own.get("Layer", index if len(layers) > 1 else 0))
            value = int(own.get("LabelValue", min(layers[layer], default=1)))
            colour = cast(Colour, tuple(map(float, own.get("Color", "1 0 0").split())))
        except (ValueError, IndexError) as error:
            raise InputError("The file's list of segments is damaged. Save it from Slicer again.") from error
        undescribed[layer].pop(value, None)
        mask = layers[layer].get(value) or empty_mask(file.grid)
        name = own.get("Name", own["ID"])
        segment = tagged_segment(Segment(name, mask, colour, terminology=tags.get(_TERMINOLOGY_TAG, "")), tags)
        if SEAL_TAG not in tags and segment.provenance != "unknown":
            unsealed_claims[len(segments)] = claimed_provenance(tags)
        segments.append(segment)
        scans.append(recorded_scan(tags))
    for value, mask in (pair for masks in undescribed for pair in masks.items()):
        segment = tagged_segment(Segment("", mask), file_tags if value == 1 else {})
        segments.append(segment.renamed(segment.name or f"Label {value}"))
    contours = ContourSet(segments, scans, file.grid)
    contours.unsealed_claims = unsealed_claims
    return contours


def empty_mask(grid: Grid) -> Volume:
    return Volume(np.zeros((1, 1, 1), bool), grid.crop((slice(0, 1),) * 3))


def mask_within(mask: Volume, grid: Grid) -> Volume:
    """The mask as a crop of `grid`, without what lies outside it."""
    mask = mask_on(mask.with_array(mask.array.astype(bool, copy=False)), grid)
    box = grid.clip(grid.box_around(mask.grid))
    if any(part.start == part.stop for part in box):
        return empty_mask(grid)
    return resample(mask, grid.crop(box), "nearest")


def _gzip_into(file: BinaryIO) -> gzip.GzipFile:
    """A gzip stream without a name or a time in it, so that equal contours give files with equal hashes."""
    return gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)


def _grid_and_record(scan: Scan | RecordedGrid | Grid) -> tuple[Grid, ScanRecord]:
    if isinstance(scan, RecordedGrid):
        return scan.grid, scan.record
    return (scan.ct.grid, scan.record) if isinstance(scan, Scan) else (scan, ScanRecord())


def _layers(masks: Sequence[Volume]) -> list[int]:
    """The first layer on which each mask overlaps no earlier one."""
    boxes = np.array([[(part.start, part.stop) for part in masks[0].grid.box_around(mask.grid)] for mask in masks])
    layers: list[int] = []
    for index, mask in enumerate(masks):
        near = (boxes[:index, :, 0] < boxes[index, :, 1]) & (boxes[index, :, 0] < boxes[:index, :, 1])
        taken = {
            layers[other]
            for other in np.flatnonzero(near.all(axis=1)).tolist()
            if (resample(masks[other], mask.grid, "nearest").array & mask.array).any()
        }
        layers.append(min(set(range(len(taken) + 1)) - taken))
    return layers


def _label_planes(masks: Sequence[Volume], layers: Sequence[int], grid: Grid, dtype: np.dtype) -> Iterator[bytes]:
    """Each slice as [row, column, layer]."""
    shape = (*grid.shape[1:], max(layers, default=0) + 1)
    empty = np.zeros(shape, dtype).tobytes()
    boxes = [grid.box_around(mask.grid) for mask in masks]
    for number in range(grid.shape[0]):
        present = [index for index, box in enumerate(boxes) if box[0].start <= number < box[0].stop]
        if not present:
            yield empty
            continue
        plane = np.zeros(shape, dtype)
        for index in present:
            slices, rows, columns = boxes[index]
            plane[rows, columns, layers[index]][masks[index].array[number - slices.start]] = index + 1
        yield plane.tobytes()


def _nrrd_header(grid: Grid, layers: int, dtype: np.dtype, fields: dict[str, str]) -> str:
    """The header of a .seg.nrrd.

    SimpleITK would mark the layers as a "vector", where Slicer's format has a "list", and needs them all in memory.
    """
    *directions, origin = (f"({_joined(column, ',')})" for column in grid.ijk_to_lps[:3].T.tolist())
    axes = [(str(size), direction, "domain") for size, direction in zip(grid.shape[::-1], directions, strict=True)]
    if layers > 1:
        axes.insert(0, (str(layers), "none", "list"))
    sizes, steps, kinds = map(" ".join, zip(*axes, strict=True))
    escapes = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": " ", "\0": " "})
    lines = [
        "NRRD0004",
        f"type: {dtype.name}",
        f"dimension: {len(axes)}",
        "space: left-posterior-superior",
        f"sizes: {sizes}",
        f"space directions: {steps}",
        f"kinds: {kinds}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *(f"{key}:={value.translate(escapes)}" for key, value in fields.items()),
    ]
    return "\n".join(lines) + "\n\n"


def _segmentation_fields(grid: Grid) -> dict[str, str]:
    whole = tuple(slice(0, size) for size in grid.shape)
    geometry = _joined([*(RAS_LPS @ grid.ijk_to_lps).ravel().tolist(), *_extent(whole)], ";")
    return {
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ConversionParameters": f"Reference image geometry|{geometry};|The grid of the CT.&",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }


def _segment_fields(segment: Segment, label: int, layer: int, box: Box, scan: ScanRecord) -> dict[str, str]:
    tags = segment_tags(segment) | scan_tags(scan) | {_TERMINOLOGY_TAG: segment.terminology}
    return {
        "ID": f"Segment_{label}",
        "Name": segment.name,
        "NameAutoGenerated": "0",
        "Color": _joined(segment.colour, " "),
        "ColorAutoGenerated": "0",
        "LabelValue": str(label),
        "Layer": str(layer),
        "Extent": _joined(_extent(box), " "),
        "Tags": tags_text(tags),
    }


def _extent(box: Box) -> list[int]:
    """A box as VTK's extent: the first and last column, row and slice."""
    return [end for part in box[::-1] for end in (part.start, part.stop - 1)]


def _joined(numbers: Iterable[float], separator: str) -> str:
    return separator.join(map(str, numbers))


def _masks_by_value(labels: Volume) -> dict[int, Volume]:
    from scipy import ndimage

    if not 0 <= labels.array.min() <= labels.array.max() <= _HIGHEST_LABEL:
        raise _not_labels()
    values = labels.array if labels.array.dtype.kind in "iu" else labels.array.astype(np.uint16)
    if values is not labels.array and not np.array_equal(values, labels.array):
        raise _not_labels()
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(values), 1) if box}
    if len(boxes) > _FEW_LABELS and _is_speckled(values[len(values) // 2]):
        raise _not_labels()
    return {value: Volume(values[box] == value, labels.grid.crop(box)) for value, box in boxes.items()}


def _is_speckled(plane: np.ndarray) -> bool:
    """Whether many values lie side by side, as in an image. Labels come in patches."""
    left, right = plane[:, :-1], plane[:, 1:]
    inside = (left != 0) & (right != 0)
    return bool(np.count_nonzero(inside & (left != right)) > max(np.count_nonzero(inside) / 3, _FEW_LABELS))


def _not_labels() -> InputError:
    return InputError("The file holds an image or probabilities, not labels. Give whole numbers with 0 for background.")


def _described(fields: dict[str, str]) -> list[tuple[int, dict[str, str]]]:
    """Each segment's index and fields. Scripts that remove a segment leave a gap in the indices."""
    by_index: dict[int, dict[str, str]] = {}
    for key, value in fields.items():
        if match := re.fullmatch(r"Segment(\d+)_(.+)", key):
            by_index.setdefault(int(match[1]), {})[match[2]] = value
    return [(index, by_index[index]) for index in sorted(by_index) if "ID" in by_index[index]]
