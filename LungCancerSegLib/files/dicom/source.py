"""What both kinds of export take from the original CT: its identity and its slices."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import new_item, open_dataset, refusing_damage
from LungCancerSegLib.files.dicom.images.slices import Slice
from LungCancerSegLib.files.dicom.images.stack import Stack
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

SERIES_NUMBER = 900

_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
_MAY_BE_EMPTY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
)
PATIENT_AND_STUDY = (
    *_MAY_BE_EMPTY,
    "SpecificCharacterSet",
    "IssuerOfPatientID",
    "StudyInstanceUID",
    "StudyDescription",
    "FrameOfReferenceUID",
)


@dataclass(frozen=True)
class Section:
    """A mask's pixels within a box of one CT slice."""

    slice: Slice
    box: Box
    pixels: np.ndarray


def source_header(item: Slice) -> Dataset:
    """A CT slice's header, with the attributes that an export must have even where anonymising removed them."""
    with refusing_damage(item.file.path):
        header = open_dataset(item.file.path, stop_before_pixels=True)
        for keyword in PATIENT_AND_STUDY:
            header.get(keyword)  # decodes it, in the CT's character set
    for keyword in _UIDS:
        if not header.get(keyword):
            raise InputError(
                f"The CT has no {keyword} for contours to refer to. Give the planning system's own export."
            )
    for keyword in _MAY_BE_EMPTY:
        header.setdefault(keyword, "")
    if not header.get("SpecificCharacterSet"):
        header.pop("SpecificCharacterSet", None)  # invalid if empty
    return header


def image_reference(item: Slice) -> Dataset:
    reference = new_item(ReferencedSOPClassUID=item.file.class_uid, ReferencedSOPInstanceUID=item.file.uid)
    if item.file.frames > 1:
        reference.ReferencedFrameNumber = item.frame + 1
    return reference


def sections_of(mask: Volume, stack: Stack) -> list[Section]:
    """A mask's pixels on each slice that it touches. The mask must be a crop of the stack's grid."""
    slices, *sides = stack.grid.box_around(mask.grid)
    sections = []
    for item, number in zip(stack.slices, np.rint(stack.places).astype(int), strict=True):
        if slices.start <= number < slices.stop and (box := nonzero_box(mask.array[number - slices.start])):
            placed = (slice(s.start + part.start, s.start + part.stop) for s, part in zip(sides, box, strict=True))
            sections.append(Section(item, tuple(placed), mask.array[number - slices.start][box]))
    return sections
