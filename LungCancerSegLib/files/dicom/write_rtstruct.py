"""Building an RT structure set on the original CT's slices."""

import datetime
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, uid

from LungCancerSegLib import __version__
from LungCancerSegLib.files.dicom.datasets import new_item
from LungCancerSegLib.files.dicom.polygons import is_hole, trace
from LungCancerSegLib.files.dicom.provenance import (
    ALGORITHMS,
    DESCRIPTIONS,
    MANUFACTURER,
    file_description,
    file_label,
    seal,
)
from LungCancerSegLib.files.dicom.read_rtstruct import XOR, stored_outlines
from LungCancerSegLib.files.dicom.slices import Slice
from LungCancerSegLib.files.dicom.source import (
    PATIENT_AND_STUDY,
    SERIES_NUMBER,
    Section,
    image_reference,
    source_header,
)
from LungCancerSegLib.files.dicom.stack import Stack
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.segment import Segment

Holes = Literal["keyhole", "nested"]

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_NAME_LENGTH = 16


def roi_names(names: Sequence[str]) -> list[str]:
    """As the strictest planning systems want them: ASCII, at most 16 characters, and unique ignoring case."""
    taken: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        plain = re.sub(r"[^ -~]|\\", "_", plain).strip() or f"ROI {number}"
        endings = itertools.chain([""], (f"_{copy}" for copy in itertools.count(2)))
        options = (plain[: _NAME_LENGTH - len(ending)].rstrip() + ending for ending in endings)
        free = next(option for option in options if option.lower() not in taken)
        taken[free.lower()] = free
    return list(taken.values())


def build_rtstruct(
    segments: Sequence[Segment], sections: Sequence[Sequence[Section]], stack: Stack, holes: Holes, scan: ScanRecord
) -> Dataset:
    """`sections` has each segment's pixels on the slices of `stack`."""
    ct, now = source_header(stack.slices[0]), datetime.datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    numbered = list(enumerate(segments, 1))
    dataset = new_item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(None),
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        InstanceNumber=1,
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription=file_description(segments),
        OperatorsName="",
        Manufacturer=MANUFACTURER,
        ManufacturerModelName=MANUFACTURER,
        SoftwareVersions=__version__,
        StructureSetLabel=file_label(segments),
        StructureSetDescription=file_description(segments),
        StructureSetDate=date,
        StructureSetTime=time,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_frame_reference(ct, stack.slices)],
        StructureSetROISequence=[_roi(number, segment, ct) for number, segment in numbered],
        ROIContourSequence=[_drawing(number, segment, sections[number - 1], holes) for number, segment in numbered],
        RTROIObservationsSequence=[_observation(number, segment) for number, segment in numbered],
    )
    for roi, drawing, segment in zip(
        dataset.StructureSetROISequence, dataset.ROIContourSequence, segments, strict=True
    ):
        seal(roi, segment.provenance, stored_outlines(drawing.ContourSequence), scan)
    dataset.update({ct[keyword].tag: ct[keyword] for keyword in PATIENT_AND_STUDY if keyword in ct})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def _frame_reference(ct: Dataset, slices: Sequence[Slice]) -> Dataset:
    series = new_item(SeriesInstanceUID=ct.SeriesInstanceUID, ContourImageSequence=list(map(image_reference, slices)))
    study = new_item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=ct.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    return new_item(FrameOfReferenceUID=ct.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _roi(number: int, segment: Segment, ct: Dataset) -> Dataset:
    return new_item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=ct.FrameOfReferenceUID,
        ROIName=segment.name,
        ROIDescription=DESCRIPTIONS[segment.provenance],
        ROIGenerationAlgorithm=ALGORITHMS[segment.provenance],
    )


def _observation(number: int, segment: Segment) -> Dataset:
    is_tumour = segment.provenance != "unknown" or segment.name.upper().startswith("GTV")
    return new_item(
        ObservationNumber=number,
        ReferencedROINumber=number,
        RTROIInterpretedType="GTV" if is_tumour else "",
        ROIInterpreter="",
    )


def _drawing(number: int, segment: Segment, sections: Sequence[Section], holes: Holes) -> Dataset:
    outlines = [
        (section.slice, outline + np.array([part.start for part in section.box]))
        for section in sections
        for outline in trace(section.pixels, keyholes=holes == "keyhole")
    ]
    # Many readers skip XOR contours, so only an ROI that needs them has them. It may not mix them with others.
    kind = XOR if any(is_hole(outline) for _, outline in outlines) else "CLOSED_PLANAR"
    return new_item(
        ReferencedROINumber=number,
        ROIDisplayColor=[round(level * 255) for level in np.clip(segment.colour, 0, 1).tolist()],
        ContourSequence=[_contour(item, outline, kind) for item, outline in outlines],
    )


def _contour(item: Slice, outline: np.ndarray, kind: str) -> Dataset:
    contour = new_item(
        ContourImageSequence=[image_reference(item)],
        ContourGeometricType=kind,
        NumberOfContourPoints=len(outline),
    )
    points = (item.plane.origin + outline @ item.plane.steps).round(6)
    data = "\\".join(f"{value:.10g}" for value in points.ravel().tolist()).encode()
    # Implicit VR stores no type, so ready-made bytes spare pydicom an object for each number.
    contour.add(DataElement("ContourData", "OB", data + b" " * (len(data) % 2)))
    return contour
