"""Label volumes: Slicer's segmentation files (.seg.nrrd) and plain masks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast, get_args

import numpy as np

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.compression import write_gzip
from LungCancerSegLib.files.volumes import VolumeFile
from LungCancerSegLib.imaging.grid import RAS_LPS, Box, Grid
from LungCancerSegLib.imaging.resample import mask_on, resample
from LungCancerSegLib.imaging.segment import PROVENANCE_TAG, Colour, Provenance, Segment
from LungCancerSegLib.imaging.volume import Volume

_HIGHEST_LABEL = 2**16 - 1
_FEW_LABELS = 20
_SERIES_TAG = "LungCancerSeg.Series"
_TERMINOLOGY_TAG = "TerminologyEntry"


def write_seg_nrrd(path: Path, segments: Sequence[Segment], grid: Grid, series: str | None = None) -> None:
    """On the whole of `grid`. A segment's label value is its position in the list, from 1.

    A segment that overlaps an earlier one goes on a further layer. `series` is the selector of the DICOM series that
    was contoured, by which a later export tells that CT from any other.
    """
    masks = [mask_within(segment.mask, grid) for segment in segments]
    layers = _layers(masks)
    dtype = np.dtype("<u1" if len(segments) < 256 else "<u2")
    fields = _segmentation_fields(grid)
    for index, (segment, mask, layer) in enumerate(zip(segments, masks, layers, strict=True)):
        own = _segment_fields(segment, index + 1, layer, grid.box_around(mask.grid), series)
        fields |= {f"Segment{index}_{key}": value for key, value in own.items()}
    with staged_file(path) as staged, staged.open("wb") as file:
        file.write(_nrrd_header(grid, max(layers, default=0) + 1, dtype, fields).encode())
        write_gzip(file, _label_planes(masks, layers, grid, dtype))


def write_nifti_mask(path: Path, mask: Volume, grid: Grid) -> None:
    """Ones and zeros on the whole of `grid`; compressed if the name ends in .gz."""
    from LungCancerSegLib.files.nifti import mask_header

    chunks = itertools.chain(
        [mask_header(grid)], _label_planes([mask_within(mask, grid)], [0], grid, np.dtype(np.uint8))
    )
    with staged_file(path) as staged, staged.open("wb") as file:
        if path.suffix.lower() == ".gz":
            write_gzip(file, chunks)
        else:
            file.writelines(chunks)


def labelmap_segments(file: VolumeFile) -> list[Segment]:
    """Slicer's segments if the file describes them, else 'Label 1', 'Label 2' and so on by value."""
    layers = [_masks_by_value(Volume(layer, file.grid).trimmed()) for layer in file.layers]
    if "Segment0_ID" not in file.fields:
        return [Segment(f"Label {value}", mask) for value, mask in layers[0].items()]
    indices = itertools.takewhile(lambda index: f"Segment{index}_ID" in file.fields, itertools.count())
    try:
        return [_described_segment(file.fields, index, layers, file.grid) for index in indices]
    except (ValueError, IndexError) as error:
        raise InputError("The file's list of segments is damaged. Save it from Slicer again.") from error


def contoured_series(file: VolumeFile) -> set[str]:
    """The selectors that `write_seg_nrrd` recorded. They survive editing and saving in Slicer."""
    tags = [_parse_tags(value) for key, value in file.fields.items() if key.endswith("_Tags")]
    return {segment[_SERIES_TAG] for segment in tags if _SERIES_TAG in segment}


def empty_mask(grid: Grid) -> Volume:
    return Volume(np.zeros((1, 1, 1), bool), grid.crop((slice(0, 1),) * 3))


def mask_within(mask: Volume, grid: Grid) -> Volume:
    """The mask as a crop of `grid`, without what lies outside it."""
    mask = mask_on(mask.with_array(mask.array.astype(bool, copy=False)), grid)
    box = grid.clip(grid.box_around(mask.grid))
    if any(part.start == part.stop for part in box):
        return empty_mask(grid)
    return resample(mask, grid.crop(box), "nearest")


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


def _segment_fields(segment: Segment, label: int, layer: int, box: Box, series: str | None) -> dict[str, str]:
    tags = {PROVENANCE_TAG: segment.provenance, _SERIES_TAG: series, _TERMINOLOGY_TAG: segment.terminology}
    return {
        "ID": f"Segment_{label}",
        "Name": segment.name,
        "NameAutoGenerated": "0",
        "Color": _joined(segment.colour, " "),
        "ColorAutoGenerated": "0",
        "LabelValue": str(label),
        "Layer": str(layer),
        "Extent": _joined(_extent(box), " "),
        "Tags": "".join(f"{key}:{value}|" for key, value in tags.items() if value),
    }


def _extent(box: Box) -> list[int]:
    """VTK's: first and last column, row and slice."""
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


def _described_segment(fields: dict[str, str], index: int, layers: Sequence[dict[int, Volume]], grid: Grid) -> Segment:
    prefix = f"Segment{index}_"
    own = {key.removeprefix(prefix): value for key, value in fields.items() if key.startswith(prefix)}
    tags = _parse_tags(own.get("Tags", ""))
    provenance = tags.get(PROVENANCE_TAG)
    # Files from before Slicer shared layers have one segment on each, and state neither layer nor value.
    layer = layers[int(own.get("Layer", index if len(layers) > 1 else 0))]
    return Segment(
        own.get("Name", own["ID"]),
        layer.get(int(own.get("LabelValue", 1))) or empty_mask(grid),
        cast(Colour, tuple(map(float, own.get("Color", "1 0 0").split()))),
        cast(Provenance, provenance) if provenance in get_args(Provenance) else "unknown",
        tags.get(_TERMINOLOGY_TAG, ""),
    )


def _parse_tags(text: str) -> dict[str, str]:
    return dict(tag.partition(":")[::2] for tag in text.split("|") if tag)
