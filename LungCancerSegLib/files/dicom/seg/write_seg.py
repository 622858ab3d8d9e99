"""Building a DICOM segmentation on the original CT's slices.

highdicom refuses many real headers: their character sets, dates and rounded directions. So it is given plain
stand-ins for the slices, and the CT's own patient, study, directions and references are put in afterwards.
"""

import re
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from LungCancerSegLib import __version__
from LungCancerSegLib.files.dicom.datasets import new_item, text
from LungCancerSegLib.files.dicom.images.slices import Slice
from LungCancerSegLib.files.dicom.images.stack import Stack
from LungCancerSegLib.files.dicom.provenance import (
    ALGORITHMS,
    MANUFACTURER,
    description_of,
    file_description,
    file_label,
    seal,
)
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.seg.read_seg import Patch, patches_by_segment
from LungCancerSegLib.files.dicom.source import (
    PATIENT_AND_STUDY,
    SERIES_NUMBER,
    Section,
    image_reference,
    source_header,
)
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.segment import Segment

_LABEL_BYTES = 64
_TUMOUR = (Code("49755003", "SCT", "Morphologically Altered Structure"), Code("108369006", "SCT", "Neoplasm"))
_TISSUE = (Code("85756007", "SCT", "Tissue"),) * 2
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_STAND_IN_ROOT = uid.generate_uid(None)


def segment_labels(names: Sequence[str]) -> list[str]:
    return [_long_string(name) or f"Segment {number}" for number, name in enumerate(names, 1)]


def build_seg(
    segments: Sequence[Segment], sections: Sequence[Sequence[Section]], stack: Stack, scan: ScanRecord
) -> Dataset:
    """Builds a binary SEG. `sections` has each segment's pixels on the slices of `stack`."""
    ct, plane = source_header(stack.slices[0]), stack.slices[0].plane
    spacing_mm = float(stack.grid.affine[:3, 0] @ plane.normal)
    drawn = {section.slice for own in sections for section in own}
    used = {f"{_STAND_IN_ROOT}.{number}": item for number, item in enumerate(stack.slices) if item in drawn}
    dataset = hd.seg.Segmentation(
        source_images=[_stand_in(key, item, stack.slices[0], spacing_mm) for key, item in used.items()],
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
    shared = dataset.SharedFunctionalGroupsSequence[0]
    # Empty frames are left out, so readers cannot tell the spacing from the positions.
    shared.PixelMeasuresSequence[0].SpacingBetweenSlices = _decimals([spacing_mm])[0]
    shared.PlaneOrientationSequence[0].ImageOrientationPatient = _decimals(_directions(stack.slices[0]).ravel())
    _refer_to_originals(dataset, used, ct)
    _copy_patient(dataset, ct, all(f"{segment.name}{segment.terminology}".isascii() for segment in segments))
    patches = patches_by_segment(dataset)
    for item, segment in zip(dataset.SegmentSequence, segments, strict=True):
        seal(item, segment, map(Patch.as_bytes, patches[item.SegmentNumber]), scan)
    return dataset


def _long_string(name: str) -> str:
    """The name within what DICOM allows: 64 bytes, without backslashes or control characters."""
    return re.sub(r"[\0-\x1f\\]", "_", name).encode(errors="replace")[:_LABEL_BYTES].decode(errors="ignore").strip()


def _decimals(values: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 10)) for value in values]


def _directions(item: Slice) -> np.ndarray:
    """The slice's unit vectors in LPS: along a row, then along a column."""
    return (item.plane.steps / np.linalg.norm(item.plane.steps, axis=1)[:, None])[::-1]


def _stand_in(instance_uid: str, item: Slice, first: Slice, spacing_mm: float) -> Dataset:
    along_row = _directions(first)[0]
    image = new_item(
        SOPClassUID=uid.CTImageStorage,
        SOPInstanceUID=instance_uid,
        Modality="CT",
        Rows=first.plane.shape[0],
        Columns=first.plane.shape[1],
        PixelSpacing=_decimals(np.linalg.norm(first.plane.steps, axis=1)),
        SliceThickness=_decimals([first.thickness_mm or spacing_mm])[0],
        ImagePositionPatient=_decimals(item.plane.origin),
        ImageOrientationPatient=_decimals([*along_row, *np.cross(first.plane.normal, along_row)]),
    )
    for keyword in (*PATIENT_AND_STUDY, "SeriesInstanceUID"):
        if keyword != "SpecificCharacterSet":
            setattr(image, keyword, _STAND_IN_ROOT if keyword.endswith("UID") else "")
    return image


def _frames(sections: Sequence[Sequence[Section]], images: Sequence[Slice]) -> np.ndarray:
    """The segments' pixels as [image, row, column, segment]."""
    frames = np.zeros((len(sections), len(images), *images[0].plane.shape), np.uint8)
    numbers = {image: number for number, image in enumerate(images)}
    for layer, own in zip(frames, sections, strict=True):
        for section in own:
            layer[numbers[section.slice]][section.box] = section.pixels
    return np.moveaxis(frames, 0, -1)


def _refer_to_originals(dataset: Dataset, originals: dict[str, Slice], ct: Dataset) -> None:
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence")
    for reference in per_frame + items(dataset, "SourceImageSequence"):
        if original := originals.get(reference.ReferencedSOPInstanceUID):  # frames of one slice share their item
            reference.update(image_reference(original))
    files = dict.fromkeys((item.file.class_uid, item.file.uid) for item in originals.values())
    instances = [new_item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=instance) for kind, instance in files]
    series = new_item(SeriesInstanceUID=ct.SeriesInstanceUID, ReferencedInstanceSequence=instances)
    dataset.ReferencedSeriesSequence = [series]
    for keyword in ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"):
        if text(ct, "LossyImageCompression") == "01" and keyword in ct:
            dataset.add(ct[keyword])


def _copy_patient(dataset: Dataset, ct: Dataset, keeps_character_set: bool) -> None:
    for keyword in PATIENT_AND_STUDY:
        dataset.pop(keyword, None)
        if keyword in ct:
            dataset.add(ct[keyword])
    if not keeps_character_set:
        dataset.SpecificCharacterSet = "ISO_IR 192"
        for keyword in ("PatientName", "ReferringPhysicianName"):
            setattr(dataset, keyword, text(ct, keyword))  # a name would keep the bytes that it was read from


def _description(number: int, segment: Segment) -> hd.seg.SegmentDescription:
    algorithm = ALGORITHMS[segment.provenance]
    model = hd.AlgorithmIdentificationSequence(MANUFACTURER, _ARTIFICIAL_INTELLIGENCE, __version__)
    category, kind = _codes(segment.terminology) or _TISSUE
    if segment.provenance != "unknown" and kind == _TISSUE[1]:  # Slicer's default for a segment that states nothing
        category, kind = _TUMOUR
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type=algorithm or "MANUAL",
        algorithm_identification=model if algorithm not in ("", "MANUAL") else None,
        display_color=hd.color.CIELabColor.from_rgb(*(np.clip(segment.colour, 0, 1) * 255).tolist()),
    )
    if not algorithm:
        # A SEG must state one of three types. This one claims neither hand work nor a model's alone.
        description.SegmentAlgorithmType, description.SegmentAlgorithmName = "SEMIAUTOMATIC", "Not recorded"
    description.SegmentDescription = description_of(segment)
    return description


def _codes(terminology: str) -> tuple[Code, ...]:
    """Category and type from Slicer's 'context~scheme^value^meaning~scheme^value^meaning~...'."""
    entries = [entry.split("^") for entry in terminology.split("~")[1:3]]
    if len(entries) < 2 or not all(len(entry) == 3 and all(entry) for entry in entries):
        return ()
    return tuple(Code(value, scheme, _long_string(meaning)) for scheme, value, meaning in entries)
