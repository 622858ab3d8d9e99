"""A copy of another program's structure set, with our contours appended.

pydicom writes an attribute back byte for byte as long as nobody has read it. So the file is opened once to be looked
at and once to be changed, and the copy keeps its character set and its transfer syntax.
"""

from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset, FileMetaDataset, uid

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.contour_set import WrongScan
from LungCancerSegLib.files.dicom.datasets import (
    is_dicom,
    new_item,
    open_dataset,
    refusing_damage,
    require_complete,
    text,
)
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.provenance import MANUFACTURER, file_label
from LungCancerSegLib.files.dicom.references import RT_SERIES, items
from LungCancerSegLib.files.dicom.rtstruct.write_rtstruct import Holes, add_rois, new_instance
from LungCancerSegLib.files.dicom.source import Section, image_reference
from LungCancerSegLib.files.dicom.structure_sets import mismatch_with
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.segment import Segment

_EQUIPMENT = (
    *("Manufacturer", "ManufacturerModelName", "SoftwareVersions", "DeviceSerialNumber", "DeviceUID", "StationName"),
)
_OF_THE_ORIGINAL_ONLY = (
    *_EQUIPMENT,
    *("ReviewDate", "ReviewTime", "ReviewerName", "DigitalSignaturesSequence", "MACParametersSequence"),
    *("SOPInstanceStatus", "SOPAuthorizationDateTime", "SOPAuthorizationComment", "InstanceCreatorUID"),
    *("SeriesDate", "SeriesTime"),
)
_DESCRIPTION = f"Copy with contours from {MANUFACTURER}. Research use only."
_LONGEST_EXPLICIT_VALUE = 0xFFFE


class ExistingStructureSet:
    """A structure set to extend, with its ROIs' `names`. Refuses a file that is not a whole one of this very series."""

    def __init__(self, path: Path, series: ImageSeries) -> None:
        if not path.is_file():
            raise InputError("The structure set to extend is not a file. Give one RTSTRUCT file.")
        self._path, self._series = path, series
        with refusing_damage(path):
            self._original = open_dataset(path) if is_dicom(path) else Dataset()
            if text(self._original, "Modality") != "RTSTRUCT":
                raise InputError("The file to extend is not an RTSTRUCT. Give the planning system's structure set.")
            require_complete(self._original)
            self.names = [text(roi, "ROIName") for roi in items(self._original, "StructureSetROISequence")]
            if self.names and "RTROIObservationsSequence" not in self._original:
                raise EOFError("the file ends before its observations")
            if reason := mismatch_with(self._original, series):
                raise WrongScan(f"The structure set is not of this CT: {reason}. Give the one that was drawn on it.")

    def extended(
        self, segments: Sequence[Segment], sections: Sequence[Sequence[Section]], holes: Holes, scan: ScanRecord
    ) -> Dataset:
        with refusing_damage(self._path):
            copy = open_dataset(self._path)
            add_rois(copy, segments, sections, self._series.frame_uid or "", holes, scan, self._original)
            self._list_images(copy, [section for own in sections for section in own])
            self._mark_as_copy(copy, segments)
            syntax = copy.file_meta.TransferSyntaxUID
            if syntax.is_little_endian and _has_long_outline(copy.ROIContourSequence[-len(segments) :]):
                syntax = uid.ImplicitVRLittleEndian
                _drop_value_types(copy)
        copy.preamble, copy.file_meta = None, FileMetaDataset()
        copy.file_meta.TransferSyntaxUID = syntax
        return copy

    def _list_images(self, copy: Dataset, sections: Sequence[Section]) -> None:
        """Adds our contours' slices to the referenced images, since some programs list only those that they drew on."""
        for series in items(copy, *RT_SERIES):
            if text(series, "SeriesInstanceUID") == self._series.uid:
                listed = series.setdefault("ContourImageSequence", []).value
                known = {text(image, "ReferencedSOPInstanceUID") for image in listed}
                used = dict.fromkeys(section.slice for section in sections)
                listed.extend([image_reference(item) for item in used if item.file.uid not in known])

    def _mark_as_copy(self, copy: Dataset, segments: Sequence[Segment]) -> None:
        original, label = self._original, file_label(segments)
        for keyword in _OF_THE_ORIGINAL_ONLY:
            copy.pop(keyword, None)
        predecessor = new_item(
            ReferencedSOPClassUID=uid.RTStructureSetStorage, ReferencedSOPInstanceUID=original.SOPInstanceUID
        )
        changes = new_item(
            PredecessorStructureSetSequence=[predecessor],
            SeriesDescription=_DESCRIPTION,
            StructureSetLabel=label if label == "AI_UNREVIEWED" else f"{text(original, 'StructureSetLabel')[:15]}+",
        )
        copy.update({element.tag: element for element in (*new_instance(), *changes)})
        if text(original, "Manufacturer"):
            copy.setdefault("ContributingEquipmentSequence", []).value.append(_equipment_of(original))


def _equipment_of(original: Dataset) -> Dataset:
    """The original's maker, as a contributor to the copy."""
    purpose = new_item(CodeValue="109102", CodingSchemeDesignator="DCM", CodeMeaning="Processing Equipment")
    equipment = new_item(PurposeOfReferenceCodeSequence=[purpose])
    equipment.update({original[keyword].tag: original[keyword] for keyword in _EQUIPMENT if keyword in original})
    return equipment


def _has_long_outline(drawings: Sequence[Dataset]) -> bool:
    """Whether any outline is too long for explicit VR to hold as numbers."""
    contours = (contour for drawing in drawings for contour in drawing.ContourSequence)
    return any(len(contour.ContourData) > _LONGEST_EXPLICIT_VALUE for contour in contours)


def _drop_value_types(dataset: Dataset) -> None:
    """Marks the dataset as implicit VR. The values' bytes are the same, so pydicom need not encode them again."""
    for tag in list(dataset.keys()):
        if dataset.get_item(tag).VR == "SQ":
            for item in dataset[tag].value:
                _drop_value_types(item)
    dataset.set_original_encoding(True, True, dataset.original_character_set)
