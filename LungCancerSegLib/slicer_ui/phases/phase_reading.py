"""Reading the phases of a 4D-CT into the scene, where Slicer has loaded its files in another form."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from slicer.i18n import tr as _

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml import geometry, mrml_keys, sequences
from LungCancerSegLib.slicer_ui.mrml.dicom_source import remember_files
from LungCancerSegLib.slicer_ui.mrml.patients import note_patient, patient_in
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.job_runner import Step, Steps
from LungCancerSegLib.worker import jobs


@dataclass(frozen=True)
class UnreadPhases:
    """`sources` are the nodes that Slicer made of them. `volumes` are to be read, and `loaded` are whole already.

    Both are by label. `first` is the first phase's.
    """

    sources: tuple[Node, ...]
    volumes: dict[str, jobs.DicomVolume]
    loaded: dict[str, Node]
    first: str


def reading_of(node: Node) -> str:
    """The same for the volumes that were read together and for their sources. Empty for any other."""
    return str((sequences.sequence_of(node) or node).GetAttribute(mrml_keys.READ_TOGETHER) or "")


def reading(unread: UnreadPhases) -> Steps[dict[str, Volume]]:
    cts = {}
    for number, (label, volume) in enumerate(unread.volumes.items()):
        share = number / len(unread.volumes)
        cts[label] = yield Step(_("Reading the phases"), (share, share), jobs.ReadPhase(volume))
    return cts


def add_to_scene(unread: UnreadPhases, cts: dict[str, Volume]) -> Node:
    """Empties `cts` as it goes, to spare memory. Returns the first phase."""
    token, nodes = uuid.uuid4().hex, dict(unread.loaded)
    for label, volume in unread.volumes.items():
        name = _("4D-CT {label}") if label.isalpha() else _("4D-CT phase {label}")
        node = geometry.add_ct(cts.pop(label), name.format(label=label), LUNG_WINDOW)
        remember_files(node, volume.files)
        note_patient(node, patient_in(Path(volume.files[0])))
        geometry.file_beside(node, unread.sources[0])
        nodes[label] = node
    for label, node in nodes.items():
        node.SetAttribute(mrml_keys.PHASE_LABEL, label)
    for node in (*nodes.values(), *unread.sources):
        (sequences.sequence_of(node) or node).SetAttribute(mrml_keys.READ_TOGETHER, token)
    return nodes[unread.first]
