"""Telling PETs from the scene's other volumes, and what the scene keeps about them."""

import re
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np
import slicer

from LungCancerSegLib.files.dicom.datasets import DAMAGE, open_dataset, text
from LungCancerSegLib.files.pet_calibration import PetCalibration
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.record import Fingerprint
from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_files
from LungCancerSegLib.slicer_ui.mrml.geometry import volume_of
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS, Node

_HEADER_ATTRIBUTES = (mrml_keys.MODALITY, mrml_keys.FRAME_UID, mrml_keys.DATE)
_PET_NAME = re.compile(r"(?<![a-z])(pet|pt|suv|suvbw|fdg)(?![a-z])", re.IGNORECASE)
_AIR_BELOW_HU, _LEAST_AIR_SHARE = -500, 0.01
_SAMPLES_PER_AXIS = 24


@dataclass(frozen=True)
class VolumeHeader:
    """What a volume's DICOM header says. Empty for a volume that did not come from DICOM."""

    modality: str = ""
    frame_uid: str = ""
    date: str = ""


@dataclass(frozen=True)
class _StoredCalibration:
    sample_sha256: str
    calibration: PetCalibration


def voxels_stamp(node: Node) -> tuple[str, int]:
    """A value that stays equal for as long as the node holds the same voxels."""
    image = node.GetImageData()
    return node.GetID(), image.GetMTime() if image else 0


def header_of(node: Node) -> VolumeHeader:
    storage = node.GetStorageNode()
    leads = bool(node.GetAttribute("DICOM.instanceUIDs")), storage and storage.GetFileName()
    noted = VolumeHeader(*(node.GetAttribute(name) or "" for name in _HEADER_ATTRIBUTES))
    return _header_in_files(*voxels_stamp(node), leads) or noted


def note_header(node: Node) -> None:
    """Notes the header on the volume, since a saved scene may be opened where the DICOM files are not."""
    header = header_of(node)
    for name, value in zip(_HEADER_ATTRIBUTES, astuple(header), strict=True):
        if value and node.GetAttribute(name) != value:
            node.SetAttribute(name, value)


def is_dicom_pet(node: Node) -> bool:
    return header_of(node).modality == "PT"


def may_be_pet(node: Node) -> bool:
    """Whether it is a DICOM PET, or a volume file that could hold SUV, which only the user can confirm."""
    if modality := header_of(node).modality:
        return modality == "PT"
    return _could_hold_suv(*voxels_stamp(node), bool(_PET_NAME.search(node.GetName() or "")))


def possible_pets() -> list[Node]:
    nodes = (node for node in slicer.util.getNodesByClass(CT_CLASS) if node.GetClassName() == CT_CLASS)
    return [node for node in nodes if not node.GetHideFromEditors() and may_be_pet(node) and volume_of(node)]


def calibration_of(node: Node) -> PetCalibration | None:
    """The PET's stored calibration, or None if it has none or its voxels have changed since."""
    stored = node.GetAttribute(mrml_keys.SUV_CALIBRATION)
    return _valid_calibration(*voxels_stamp(node), stored) if stored else None


def keep_calibration(node: Node, calibration: PetCalibration) -> None:
    stored = _StoredCalibration(_sample_sha256(voxels_of(node)), calibration)
    node.SetAttribute(mrml_keys.SUV_CALIBRATION, msgspec.json.encode(stored).decode())


def voxels_of(node: Node) -> Volume:
    """The voxels of one of the `possible_pets`."""
    volume = volume_of(node)
    assert volume is not None
    return volume


# These are asked at every change of the scene. They take IDs, so that the caches keep no deleted volume alive.
@lru_cache(maxsize=64)
def _header_in_files(node_id: str, _modified: int, _leads: object) -> VolumeHeader | None:
    try:
        file = next(dicom_files(slicer.mrmlScene.GetNodeByID(node_id)), None)
        header = open_dataset(Path(file), stop_before_pixels=True) if file else None
        if header is None:
            return None
        date = text(header, "SeriesDate") or text(header, "StudyDate")
        return VolumeHeader(text(header, "Modality"), text(header, "FrameOfReferenceUID"), date)
    except DAMAGE:
        return None


@lru_cache(maxsize=64)
def _could_hold_suv(node_id: str, _modified: int, has_pet_name: bool) -> bool:
    volume = volume_of(slicer.mrmlScene.GetNodeByID(node_id))
    if volume is None or not (has_pet_name or volume.array.dtype.kind == "f"):
        return False
    sample = volume.array[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in volume.grid.shape)]
    return bool(np.mean(sample < _AIR_BELOW_HU) < _LEAST_AIR_SHARE)


@lru_cache(maxsize=8)
def _valid_calibration(node_id: str, _modified: int, document: str) -> PetCalibration | None:
    try:
        stored = msgspec.json.decode(document, type=_StoredCalibration)
    except msgspec.DecodeError:
        return None
    volume, calibration = voxels_of(slicer.mrmlScene.GetNodeByID(node_id)), stored.calibration
    fits = len(calibration.slopes) == len(calibration.intercepts) == volume.grid.shape[0]
    return calibration if fits and stored.sample_sha256 == _sample_sha256(volume) else None


def _sample_sha256(volume: Volume) -> str:
    """Hashes a sample of the voxels in their stored order, which hardening a linear transform leaves alone."""
    return Fingerprint.of(Volume(volume.array, Grid.axial(volume.grid.shape, (1, 1, 1)))).sample_sha256
