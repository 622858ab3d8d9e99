"""Building a DICOM segmentation on the original CT's slices."""

import re
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from LungCancerSegLib import __version__
from LungCancerSegLib.files.dicom.provenance import ALGORITHMS, DESCRIPTIONS, MANUFACTURER, file_description, file_label
from LungCancerSegLib.files.dicom.slices import Slice
from LungCancerSegLib.files.dicom.source import SERIES_NUMBER, Section, source_header
from LungCancerSegLib.files.dicom.stack import Stack
from LungCancerSegLib.imaging.segment import Segment

_LABEL_BYTES = 64
_TUMOUR = (Code("49755003", "SCT", "Morphologically Altered Structure"), Code("108369006", "SCT", "Neoplasm"))
_TISSUE = (Code("85756007", "SCT", "Tissue"),) * 2
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def segment_labels(names: Sequence[str]) -> list[str]:
    """Within what DICOM allows: 64 bytes, without backslashes or control characters."""
    plain = (re.sub(r"[\0-\x1f\\]", "_", name).encode()[:_LABEL_BYTES].decode(errors="ignore") for name in names)
    return [label.strip() or f"Segment {number}" for number, label in enumerate(plain, 1)]


def build_seg(segments: Sequence[Segment], sections: Sequence[Sequence[Section]], stack: Stack) -> Dataset:
    """`sections` has each segment's pixels on the slices of `stack`."""
    spacing = format_number_as_ds(float(stack.grid.affine[:3, 0] @ stack.slices[0].plane.normal))
    used = {section.slice.file.path: section.slice for own in sections for section in own}
    sources = [source_header(item) for item in used.values()]
    for source in sources:
        source.SliceThickness = source.get("SliceThickness") or spacing
    dataset = hd.seg.Segmentation(
        source_images=sources,
        pixel_array=_frames(sections, list(used.values())),
        segmentation_type="BINARY",
        segment_descriptions=[_description(number, segment) for number, segment in enumerate(segments, 1)],
        series_instance_uid=uid.generate_uid(None),
        series_number=SERIES_NUMBER,
        series_description=file_description(segments),
        sop_instance_uid=uid.generate_uid(None),
        instance_number=1,
        manufacturer=MANUFACTURER,
        manufacturer_model_name=MANUFACTURER,
        software_versions=__version__,
        device_serial_number="1",
        content_label=file_label(segments),
        content_description=file_description(segments),
    )
    # Empty frames are left out, so readers cannot tell the spacing from the positions.
    dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = spacing
    if not all(segment.name.isascii() for segment in segments):
        dataset.SpecificCharacterSet = "ISO_IR 192"
    return dataset


def _frames(sections: Sequence[Sequence[Section]], images: Sequence[Slice]) -> np.ndarray:
    """[frame, row, column, segment] for every frame of the images' files."""
    counts = [image.file.frames for image in images]
    starts = {image.file.path: sum(counts[:index]) for index, image in enumerate(images)}
    frames = np.zeros((len(sections), sum(counts), *images[0].plane.shape), np.uint8)
    for layer, own in zip(frames, sections, strict=True):
        for section in own:
            layer[starts[section.slice.file.path] + section.slice.frame][section.box] = section.pixels
    return np.moveaxis(frames, 0, -1)


def _description(number: int, segment: Segment) -> hd.seg.SegmentDescription:
    algorithm = ALGORITHMS[segment.provenance]
    model = hd.AlgorithmIdentificationSequence(MANUFACTURER, _ARTIFICIAL_INTELLIGENCE, __version__)
    category, kind = _codes(segment.terminology) or _TISSUE
    if algorithm and kind == _TISSUE[1]:  # Slicer's default for a segment that states nothing
        category, kind = _TUMOUR
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type=algorithm or "MANUAL",
        algorithm_identification=model if algorithm not in ("", "MANUAL") else None,
        display_color=hd.color.CIELabColor.from_rgb(*(level * 255 for level in segment.colour)),
    )
    description.SegmentDescription = DESCRIPTIONS[segment.provenance]
    return description


def _codes(terminology: str) -> tuple[Code, ...]:
    """Category and type from Slicer's 'context~scheme^value^meaning~scheme^value^meaning~...'."""
    entries = [entry.split("^") for entry in terminology.split("~")[1:3]]
    if len(entries) < 2 or not all(len(entry) == 3 and all(entry) for entry in entries):
        return ()
    return tuple(Code(value, scheme, meaning) for scheme, value, meaning in entries)
