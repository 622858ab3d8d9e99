"""Finding the DICOM files from which a volume was loaded."""

from collections.abc import Iterator
from pathlib import Path

import slicer

from LungCancerSegLib.files.dicom.datasets import is_dicom
from LungCancerSegLib.slicer_ui.scene import Node

FOLDER_ATTRIBUTE = "LungCancerSeg.DicomFolder"


def dicom_paths(ct_node: Node) -> tuple[str, ...]:
    """Its files, or the folder that holds them. Only a lead: the worker checks that they are this very scan."""
    if files := tuple(dict.fromkeys(dicom_files(ct_node))):
        return files
    folder = dicom_folder(ct_node)
    return (str(folder),) if folder else ()


def dicom_folder(ct_node: Node) -> Path | None:
    if file := next(dicom_files(ct_node), None):
        return Path(file).parent
    folder = ct_node.GetAttribute(FOLDER_ATTRIBUTE)
    return Path(folder) if folder and Path(folder).is_dir() else None


def remember_folder(ct_node: Node) -> None:
    """Saving the scene makes a volume from Add Data forget its files."""
    if folder := dicom_folder(ct_node):
        ct_node.SetAttribute(FOLDER_ATTRIBUTE, str(folder))


def dicom_files(ct_node: Node) -> Iterator[str]:
    """Those that are still there, of a volume from the DICOM module or from Add Data."""
    instances = (ct_node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    if instances and database and database.isOpen:
        yield from filter(_exists, map(database.fileForInstance, instances))
    storage = ct_node.GetStorageNode()
    if storage and _exists(storage.GetFileName()) and is_dicom(Path(storage.GetFileName())):
        others = map(storage.GetNthFileName, range(storage.GetNumberOfFileNames()))
        yield from filter(_exists, [storage.GetFileName(), *others])


def _exists(file: str | None) -> bool:
    return bool(file) and Path(file or "").is_file()
