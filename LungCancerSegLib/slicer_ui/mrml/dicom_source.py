"""Finding the DICOM files from which a volume was loaded."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import slicer

from LungCancerSegLib.files.dicom.datasets import is_dicom
from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.scene import Node

SEQUENCE_FILES_ATTRIBUTE = "MultiVolume.FrameFileList"


def dicom_paths(ct_node: Node) -> tuple[str, ...]:
    """The volume's files, or the folder that holds them. The worker checks that they are this very scan."""
    if files := tuple(dict.fromkeys(dicom_files(ct_node))):
        return files
    folder = dicom_folder(ct_node)
    return (str(folder),) if folder else ()


def dicom_folder(ct_node: Node) -> Path | None:
    if file := next(dicom_files(ct_node), None):
        return Path(file).parent
    folder = ct_node.GetAttribute(mrml_keys.DICOM_FOLDER)
    return Path(folder) if folder and Path(folder).is_dir() else None


def remember_folder(ct_node: Node) -> None:
    """Notes the DICOM folder on the volume. Saving the scene makes a volume from Add Data forget its files."""
    if folder := dicom_folder(ct_node):
        ct_node.SetAttribute(mrml_keys.DICOM_FOLDER, str(folder))


def remember_files(ct_node: Node, files: Sequence[str]) -> None:
    """Notes the files of a volume that we have read ourselves."""
    ct_node.SetAttribute(mrml_keys.DICOM_FILES, json.dumps(list(files)))


def patients_contour_files(ct_node: Node) -> tuple[str, ...]:
    """The RTSTRUCT and SEG files that Slicer's database has for this CT's patient, of whichever scan."""
    database, file = _database(), next(dicom_files(ct_node), None)
    own_series = database and file and database.seriesForFile(file)
    if not own_series:
        return ()
    studies = database.studiesForPatient(database.patientForStudy(database.studyForSeries(own_series)))
    all_series = (series for study in studies for series in database.seriesForStudy(study))
    contours = (series for series in all_series if database.fieldForSeries("Modality", series) in ("RTSTRUCT", "SEG"))
    return tuple(file for series in contours for file in database.filesForSeries(series))


def dicom_files(ct_node: Node) -> Iterator[str]:
    """The files that still exist of a volume from the DICOM module, from Add Data or from a batch.

    The node may also be a MultiVolume, or a sequence that the DICOM module made.
    """
    yield from filter(_exists, (ct_node.GetAttribute(SEQUENCE_FILES_ATTRIBUTE) or "").split(","))
    yield from filter(_exists, json.loads(ct_node.GetAttribute(mrml_keys.DICOM_FILES) or "[]"))
    instances = (ct_node.GetAttribute("DICOM.instanceUIDs") or "").split()
    if instances and (database := _database()):
        yield from filter(_exists, map(database.fileForInstance, instances))
    storage = ct_node.GetStorageNode()
    if storage and _exists(storage.GetFileName()) and is_dicom(Path(storage.GetFileName())):
        others = map(storage.GetNthFileName, range(storage.GetNumberOfFileNames()))
        yield from filter(_exists, [storage.GetFileName(), *others])


def _database() -> Any:
    database = getattr(slicer, "dicomDatabase", None)
    return database if database and database.isOpen else None


def _exists(file: str | None) -> bool:
    return bool(file) and Path(file or "").is_file()
