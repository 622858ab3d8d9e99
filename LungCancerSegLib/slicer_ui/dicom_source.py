"""Finding the DICOM files from which a volume was loaded."""

from pathlib import Path

import slicer

from LungCancerSegLib.slicer_ui.geometry import Node

FOLDER_ATTRIBUTE = "LungCancerSeg.DicomFolder"


def dicom_folder(ct_node: Node) -> Path | None:
    """Only a lead: the export checks that what it finds there is this very scan."""
    folder = ct_node.GetAttribute(FOLDER_ATTRIBUTE)
    if folder and Path(folder).is_dir():
        return Path(folder)
    instances = (ct_node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    file = database.fileForInstance(instances[0]) if instances and database and database.isOpen else ""
    return Path(file).parent if file and Path(file).is_file() else None
