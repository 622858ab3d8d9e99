"""Getting a volume ready for work: noting where it came from, and straightening it if its slices are uneven."""

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.fingerprint import Fingerprint
from LungCancerSegLib.slicer_ui.mrml import geometry, views
from LungCancerSegLib.slicer_ui.mrml.dicom_source import FOLDER_ATTRIBUTE, dicom_folder, remember_folder
from LungCancerSegLib.slicer_ui.mrml.patients import STRAIGHTENED_ROLE, note_patient
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.job_runner import Step, Steps
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.worker import jobs


def remember_source(opened: OpenReview) -> None:
    remember_folder(opened.voxels_node)
    note_patient(opened.voxels_node, opened.patient)


def straightened_copy(opened: OpenReview, ct: Volume) -> Node:
    """Adds `ct` to the scene, unless it is there already."""
    original = opened.ct_node
    copy = original.GetNodeReference(STRAIGHTENED_ROLE)
    voxels = copy and geometry.volume_of(copy)
    if not (voxels and Fingerprint.of(voxels).matches(Fingerprint.of(ct))):
        name = _("{ct} straightened").format(ct=original.GetName())
        copy = geometry.add_ct(ct, name, views.users_window(original) or views.LUNG_WINDOW)
        copy.SetAndObserveTransformNodeID(original.GetParentTransformNode().GetTransformNodeID())
        copy.SetAttribute(FOLDER_ATTRIBUTE, str(dicom_folder(opened.dicom_node) or ""))
        note_patient(copy, opened.patient)
        original.SetNodeReferenceID(STRAIGHTENED_ROLE, copy.GetID())
    return copy


def opening(scene: SceneWatcher, ct_node: Node, frame: str, stage: str, share: float) -> Steps[OpenReview]:
    """The review of that image, or of its straightened copy."""
    opened = scene.review_of(ct_node, frame)
    if opened:
        remember_source(opened)
        if (origins := geometry.acquired_origins_lps_mm(ct_node, opened.review.ct)) is not None:
            ct = yield Step(stage, (share, share), jobs.Straighten(origins), opened)
            opened = scene.review_of(straightened_copy(opened, ct)) if opened.rebind() else None
    if opened is None:
        raise InputError(_("One of the volumes is empty, or is no longer in the scene."))
    return opened
