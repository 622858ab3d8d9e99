"""Building an RT structure set on the original CT's slices."""

import datetime
import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, uid

from LungCancerSegLib import __version__
from LungCancerSegLib.files.contours.conventions import roi_type_of, target_of
from LungCancerSegLib.files.dicom.datasets import new_item, numbers
from LungCancerSegLib.files.dicom.images.slices import Slice
from LungCancerSegLib.files.dicom.images.stack import Stack
from LungCancerSegLib.files.dicom.provenance import (
    ALGORITHMS,
    MANUFACTURER,
    TARGET_CODES,
    description_of,
    file_description,
    file_label,
    plain_ascii,
    seal,
)
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.rtstruct.read_rtstruct import XOR, stored_outlines
from LungCancerSegLib.files.dicom.source import (
    PATIENT_AND_STUDY,
    SERIES_NUMBER,
    Section,
    image_reference,
    source_header,
)
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.polygons import is_hole, trace
from LungCancerSegLib.imaging.segment import Segment

Holes = Literal["keyhole", "nested"]

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_NAME_LENGTH = 16
_ROI_SEQUENCES = ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")


def roi_names(names: Sequence[str], existing: Sequence[str] = ()) -> list[str]:
    """The names as the strictest planning systems want them: ASCII, at most 16 characters, unique ignoring case.

    One that is among `existing` ends in '^new', since in TG-263 a plain number would mean another lesion.
    """
    theirs = {plain_ascii(name)[:_NAME_LENGTH].rstrip().lower() for name in existing}
    taken, chosen = set(theirs), []
    for number, name in enumerate(names, 1):
        plain = plain_ascii(name) or f"ROI {number}"
        mark = "^new" if plain[:_NAME_LENGTH].rstrip().lower() in theirs else ""
        endings = itertools.chain([mark], (f"{mark or '_'}{copy}" for copy in itertools.count(2)))
        options = (plain[: _NAME_LENGTH - len(ending)].rstrip() + ending for ending in endings)
        chosen.append(next(option for option in options if option.lower() not in taken))
        taken.add(chosen[-1].lower())
    return chosen


def build_rtstruct(
    segments: Sequence[Segment], sections: Sequence[Sequence[Section]], stack: Stack, holes: Holes, scan: ScanRecord
) -> Dataset:
    """Builds a new structure set. `sections` has each segment's pixels on the slices of `stack`."""
    ct = source_header(stack.slices[0])
    dataset = new_item(
        OperatorsName="",
        SeriesDescription=file_description(segments),
        StructureSetLabel=file_label(segments),
        StructureSetDescription=file_description(segments),
        ReferencedFrameOfReferenceSequence=[_frame_reference(ct, stack.slices)],
    )
    dataset.update(new_instance())
    add_rois(dataset, segments, sections, ct.FrameOfReferenceUID, holes, scan, Dataset())
    dataset.update({ct[keyword].tag: ct[keyword] for keyword in PATIENT_AND_STUDY if keyword in ct})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def new_instance() -> Dataset:
    """The attributes that make a structure set a new and unapproved one, made by this program."""
    now = datetime.datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    return new_item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(None),
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        InstanceNumber=1,
        Manufacturer=MANUFACTURER,
        ManufacturerModelName=MANUFACTURER,
        SoftwareVersions=__version__,
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=SERIES_NUMBER,
        StructureSetDate=date,
        StructureSetTime=time,
        ApprovalStatus="UNAPPROVED",
    )


def add_rois(
    dataset: Dataset,
    segments: Sequence[Segment],
    sections: Sequence[Sequence[Section]],
    frame_uid: str,
    holes: Holes,
    scan: ScanRecord,
    existing: Dataset,
) -> None:
    """Appends the segments as ROIs, with numbers above any that `existing` uses or refers to."""
    described = [item for keyword in _ROI_SEQUENCES for item in items(existing, keyword)]
    last_roi, last_observation = (
        max([0, *(int(number) for item in described for keyword in keywords for number in numbers(item, keyword))])
        for keywords in (("ROINumber", "ReferencedROINumber"), ("ObservationNumber",))
    )
    rois, drawings, observations = (dataset.setdefault(keyword, []).value for keyword in _ROI_SEQUENCES)
    for count, (segment, own) in enumerate(zip(segments, sections, strict=True), 1):
        rois.append(_roi(last_roi + count, segment, frame_uid))
        drawings.append(_drawing(last_roi + count, segment, own, holes))
        observations.append(_observation(last_observation + count, last_roi + count, segment))
        seal(rois[-1], segment, stored_outlines(drawings[-1].ContourSequence), scan)


def _frame_reference(ct: Dataset, slices: Sequence[Slice]) -> Dataset:
    series = new_item(SeriesInstanceUID=ct.SeriesInstanceUID, ContourImageSequence=list(map(image_reference, slices)))
    study = new_item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=ct.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    return new_item(FrameOfReferenceUID=ct.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _roi(number: int, segment: Segment, frame_uid: str) -> Dataset:
    return new_item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=frame_uid,
        ROIName=segment.name,
        ROIDescription=description_of(segment),
        ROIGenerationAlgorithm=ALGORITHMS[segment.provenance],
    )


def _observation(number: int, roi_number: int, segment: Segment) -> Dataset:
    observation = new_item(
        ObservationNumber=number,
        ReferencedROINumber=roi_number,
        RTROIInterpretedType=roi_type_of(segment),
        ROIInterpreter="",
    )
    if (target := target_of(segment)) in TARGET_CODES:
        value, meaning = TARGET_CODES[target]
        code = new_item(CodeValue=value, CodingSchemeDesignator="SCT", CodeMeaning=meaning)
        observation.RTROIIdentificationCodeSequence = [code]
    return observation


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
    outline = outline.clip(-0.5, np.array(item.plane.shape) - 0.5)  # a curve may bulge over the image's edge
    points = (item.plane.origin + outline @ item.plane.steps).round(6)
    data = "\\".join(f"{value:.10g}" for value in points.ravel().tolist())
    # Ready-made text spares pydicom an object for each number.
    contour.add(DataElement("ContourData", "DS", data, already_converted=True))
    return contour
