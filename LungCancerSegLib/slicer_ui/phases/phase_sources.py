"""The DICOM files behind the scene's volumes: the phases that the worker finds in them, and reading those."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.files.dicom.datasets import DAMAGE, numbers, open_dataset
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml import geometry, mrml_keys, sequences
from LungCancerSegLib.slicer_ui.mrml.dicom_source import SEQUENCE_FILES_ATTRIBUTE, dicom_files, remember_files
from LungCancerSegLib.slicer_ui.mrml.patients import note_patient, patient_in
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.job_runner import JobRunner, Step, Steps
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job

Files = frozenset[str]

_MOST_REMEMBERED = 8


class NotListedYet(Exception):
    """The worker is still reading the headers."""


class PhaseHeaders:
    """Remembers what the worker has found in sets of DICOM files. `on_arrival` is called when it has answered."""

    def __init__(self, runner: JobRunner, on_arrival: Callable[[], None]) -> None:
        self._runner, self._on_arrival = runner, on_arrival
        self._known: dict[Files, jobs.DicomPhases] = {}

    @property
    def is_busy(self) -> bool:
        return self._runner.client.has_job(jobs.ListPhases)

    def of(self, files: Files) -> jobs.DicomPhases:
        """The phases in these files. The first time, it asks the worker and raises `NotListedYet`."""
        if files in self._known:
            return self._known[files]

        def arrived(listing: jobs.DicomPhases) -> None:
            self._known = dict([*self._known.items(), (files, listing)][-_MOST_REMEMBERED:])
            self._on_arrival()

        if not self.is_busy:
            request = jobs.ListPhases(tuple(sorted(files)))
            self._runner.submit(Job(request, arrived, lambda reason: arrived(jobs.DicomPhases(error=reason))))
        raise NotListedYet

    def forget(self) -> None:
        self._known = {}


def files_of(node: Node) -> list[str]:
    """The node's DICOM files, in Slicer's order, and spelt as the worker spells them."""
    return [str(Path(file)) for file in dict.fromkeys(dicom_files(node))]


def files_by_frame(node: Node) -> dict[str, Files]:
    """Each frame's DICOM files. An ordinary volume has one frame, with an empty name."""
    frames = sequences.frames_of(node)
    if len(frames) < 2:
        return {"": frozenset(files_of(node))}
    return {frame: frozenset(files_of(sequences.frame_node(node, frame))) for frame in frames}


def files_of_sequence(node: Node) -> Files:
    """The files that the sequence itself names. Its frames may name none."""
    sequence = sequences.sequence_of(node)
    return frozenset(files_of(sequence) if sequence else ())


def is_from_dicom(proxy: Node) -> bool:
    """Whether the DICOM module has made this sequence, by sorting slices in its own way."""
    return bool(sequences.sequence_of(proxy).GetAttribute(SEQUENCE_FILES_ATTRIBUTE))


def multi_volumes() -> list[Node]:
    """The nodes in which the DICOM module keeps all the volumes of one series."""
    volumes = slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    return [node for node in volumes if node.GetAttribute("MultiVolume.NumberOfFrames") and _has_components(node)]


def may_hold_phases(node: Node) -> bool:
    """Whether one volume's files are anything but one sweep of the couch. Reads three headers."""
    if len(files := files_of(node)) < 3:
        return bool(files)
    try:
        headers = (open_dataset(Path(files[index]), stop_before_pixels=True) for index in (0, 1, -1))
        first, second, last = np.array([numbers(header, "ImagePositionPatient") for header in headers])
    except DAMAGE:
        return False
    expected_mm, length_mm = np.linalg.norm(second - first) * (len(files) - 1), np.linalg.norm(last - first)
    return not length_mm / 1.5 < expected_mm < length_mm * 1.5


def _has_components(node: Node) -> bool:
    return node.GetImageData() is not None and node.GetImageData().GetNumberOfScalarComponents() > 1


@dataclass(frozen=True)
class UnreadPhases:
    """Phases that Slicer has loaded in another form, as `sources`. `volumes` are to be read, and `loaded` are whole.

    Both are by label. `first` is the first phase's label.
    """

    sources: tuple[Node, ...]
    volumes: dict[str, jobs.DicomVolume]
    loaded: dict[str, Node]
    first: str


def read_token(node: Node) -> str:
    """A text shared by the volumes that were read together and their sources. Empty for any other."""
    return str((sequences.sequence_of(node) or node).GetAttribute(mrml_keys.READ_TOGETHER) or "")


def read_phases(unread: UnreadPhases) -> Steps[dict[str, Volume]]:
    cts = {}
    for number, (label, volume) in enumerate(unread.volumes.items()):
        share = number / len(unread.volumes)
        cts[label] = yield Step(_("Reading the phases"), (share, share), jobs.ReadPhase(volume))
    return cts


def add_to_scene(unread: UnreadPhases, cts: dict[str, Volume]) -> Node:
    """Adds the phases, and returns the first. It empties `cts` as it goes, to spare memory."""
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
