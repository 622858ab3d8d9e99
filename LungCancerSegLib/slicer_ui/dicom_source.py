"""Finding the DICOM files from which a volume was loaded."""

from pathlib import Path

import slicer

from LungCancerSegLib.slicer_ui.geometry import Node

FOLDER_ATTRIBUTE = "LungCancerSeg.DicomFolder"


def dicom_paths(ct_node: Node) -> tuple[str, ...]:
    """Its files, or the folder that holds them. Only a lead: the worker checks that they are this very scan."""
    folder = ct_node.GetAttribute(FOLDER_ATTRIBUTE)
    if folder and Path(folder).is_dir():
        return (folder,)
    instances = (ct_node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    files = map(database.fileForInstance, instances) if database and database.isOpen else ()
    return tuple(file for file in dict.fromkeys(files) if file and Path(file).is_file())


def dicom_folder(ct_node: Node) -> Path | None:
    paths = [Path(path) for path in dicom_paths(ct_node)]
    if not paths:
        return None
    return paths[0] if paths[0].is_dir() else paths[0].parent
