"""Whose a node is, and whether a segmentation belongs with a CT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import placed_by_file
from LungCancerSegLib.files.contours.tags import recorded_scan
from LungCancerSegLib.files.dicom.datasets import DAMAGE, open_dataset, text
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import Identifiers, ScanRecord, name_digest, place_of
from LungCancerSegLib.review.record import Fingerprint
from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_files
from LungCancerSegLib.slicer_ui.mrml.geometry import grid_of, volume_of
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS, Node
from LungCancerSegLib.slicer_ui.mrml.segments import tags_of

_KEYWORDS = ("PatientID", "PatientName")


@dataclass(frozen=True)
class DicomPatient:
    patient_id: str
    name: str

    @property
    def identifiers(self) -> Identifiers:
        return Identifiers.of(self.patient_id, name_digest(self.name))


def patient_of(node: Node) -> DicomPatient | None:
    """The node's patient: from the subject hierarchy, from what was noted on a volume, or from its DICOM files."""
    node = unstraightened(node)
    hierarchy, item = slicer.mrmlScene.GetSubjectHierarchyNode(), _patient_item(node)
    filed = [hierarchy.GetItemAttribute(item, f"DICOM.{keyword}") if item else "" for keyword in _KEYWORDS]
    noted = [node.GetAttribute(key) or "" for key in (mrml_keys.PATIENT_ID, mrml_keys.PATIENT_NAME)]
    if patient := _patient(*filed) or _patient(*noted):
        return patient
    file = next(dicom_files(node), None) if node.IsA(CT_CLASS) else None
    return patient_in(Path(file)) if file else None


def is_same_patient(node: Node, other: Node) -> bool | None:
    """Whether both have one DICOM patient, or else one subject in the Data module. None if nothing says."""
    one, another = patient_of(node), patient_of(other)
    if one and another:
        return one.identifiers.same_patient(another.identifiers)
    item = _patient_item(unstraightened(node))
    return True if item and item == _patient_item(unstraightened(other)) else None


def patient_in(file: Path) -> DicomPatient | None:
    try:
        header = open_dataset(file, stop_before_pixels=True)
    except DAMAGE:
        return None
    return _patient(*(text(header, keyword) for keyword in _KEYWORDS))


def note_patient(ct_node: Node, patient: DicomPatient | None) -> None:
    """Notes the patient on a volume that may lose its files, as one from Add Data does when the scene is saved."""
    if patient:
        ct_node.SetAttribute(mrml_keys.PATIENT_ID, patient.patient_id)
        ct_node.SetAttribute(mrml_keys.PATIENT_NAME, patient.name)


def check_belongs_with(
    segmentation: Node, segment_ids: Sequence[str], ct_node: Node, scan_sha256: Callable[[], str]
) -> None:
    """Raises InputError for an unknown segment, another patient's segmentation, or one that records another scan."""
    name = segmentation.GetName()
    if unknown := set(segment_ids) - set(segmentation.GetSegmentation().GetSegmentIDs()):
        raise InputError(_("{name} has no segment {key}.").format(name=name, key=min(unknown)))
    records = [recorded_scan(tags_of(segmentation, key)) for key in segment_ids]
    scans = [record.sha256s for record in records]
    if any(_contradicts(record, segmentation, ct_node, scan_sha256()) for record in set(records) if record.sha256s):
        raise InputError(_("{name} was drawn on another scan, so it is not compared with this CT.").format(name=name))
    volume = segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
    volume = volume if volume and volume.GetClassName() == CT_CLASS else None
    if volume and ((scans and all(scans)) or _is_same_scan(volume, ct_node)):
        volume = None
    patient = patient_of(ct_node)
    owners = [owner for node in (segmentation, volume) if node and (owner := patient_of(node))]
    if patient and not all(patient.identifiers.same_patient(owner.identifiers) for owner in owners):
        raise InputError(_("{name} belongs to another patient, so it is not compared with this CT.").format(name=name))
    filed_together = volume and _patient_item(volume) and _patient_item(volume) == _patient_item(ct_node)
    if volume and not (patient and owners) and not filed_together:
        message = _(
            "{name} was drawn on {volume}, which may be another patient's, so it is not compared with this CT. "
            "If both volumes are of one patient, put them under one subject in the Data module."
        )
        raise InputError(message.format(name=name, volume=volume.GetName()))


def _contradicts(record: ScanRecord, segmentation: Node, ct_node: Node, sha256: str) -> bool:
    """Whether the record is of another scan. Under a transform of its own, the user has chosen where it lies."""
    ct = volume_of(ct_node)
    is_placed_by_user = segmentation.GetParentTransformNode() not in (None, ct_node.GetParentTransformNode())
    place_mm = () if ct is None or is_placed_by_user else place_of(ct.grid)
    record = placed_by_file(record, _reference_grid(segmentation), place_mm)
    return record.contradicts(ScanRecord((sha256,), place_mm=place_mm))


def _reference_grid(segmentation: Node) -> Grid | None:
    """The grid of the volume that it was drawn on, which moves with it when a transform is hardened."""
    converter, image = slicer.vtkSegmentationConverter, slicer.vtkOrientedImageData()
    text = segmentation.GetSegmentation().GetConversionParameter(converter.GetReferenceImageGeometryParameterName())
    return grid_of(image) if text and converter.DeserializeImageGeometry(text, image, False) else None


def _is_same_scan(volume: Node, ct_node: Node) -> bool:
    if unstraightened(volume) is unstraightened(ct_node):
        return True
    one, other = volume_of(volume), volume_of(ct_node)
    return bool(one and other and Fingerprint.of(one).matches(Fingerprint.of(other)))


def unstraightened(node: Node) -> Node:
    volumes = slicer.util.getNodesByClass(CT_CLASS)
    return next(
        (volume for volume in volumes if volume.GetNodeReference(mrml_keys.STRAIGHTENED_COPY_ROLE) is node), node
    )


def _patient_item(node: Node) -> int:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    return int(hierarchy.GetItemAncestorAtLevel(item, "Patient")) if item else 0


def _patient(patient_id: str, name: str) -> DicomPatient | None:
    return DicomPatient(patient_id.strip(), " ".join(name.replace("^", " ").split())) if patient_id or name else None
