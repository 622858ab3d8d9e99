"""Getting a volume ready for work: noting where it came from, and straightening it if its slices are uneven."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.record import Fingerprint
from LungCancerSegLib.slicer_ui.mrml import geometry, mrml_keys, views
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder, remember_folder
from LungCancerSegLib.slicer_ui.mrml.patients import note_patient
from LungCancerSegLib.slicer_ui.mrml.pet_nodes import note_header
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.actions import Session
from LungCancerSegLib.slicer_ui.state.job_runner import Step, Steps
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.worker import jobs


def after_straightening(session: Session, action: Callable[[OpenReview], object]) -> bool:
    """Changes the open review, or that of a straightened copy if the CT's slices do not lie where they were taken."""

    def go_on(opened: OpenReview, ct: Volume) -> None:
        if opened.reload_ct():
            session.scene.choose(_straightened_copy(opened, ct))
            session.scene.change(action)

    def check(opened: OpenReview) -> None:
        _remember_source(opened)
        origins = geometry.acquired_origins_lps_mm(opened.ct_node, opened.review.ct)
        if origins is None:
            action(opened)
        else:
            session.runner.start(jobs.Straighten(origins), _("Straightening the CT"), partial(go_on, opened), opened)

    return session.scene.change(check)


def open_image(scene: SceneWatcher, ct_node: Node, frame: str, stage: str, share: float) -> Steps[OpenReview]:
    """Gives the review of that image, or of its straightened copy."""
    opened = scene.review_of(ct_node, frame)
    if opened:
        _remember_source(opened)
        if (origins := geometry.acquired_origins_lps_mm(ct_node, opened.review.ct)) is not None:
            ct = yield Step(stage, (share, share), jobs.Straighten(origins), opened)
            opened = scene.review_of(_straightened_copy(opened, ct)) if opened.reload_ct() else None
    if opened is None:
        raise InputError(_("One of the volumes is empty, or is no longer in the scene."))
    return opened


def _remember_source(opened: OpenReview) -> None:
    remember_folder(opened.voxels_node)
    note_patient(opened.voxels_node, opened.patient)
    note_header(opened.voxels_node)


def _straightened_copy(opened: OpenReview, ct: Volume) -> Node:
    """Adds `ct` to the scene, unless it is there already."""
    original = opened.ct_node
    copy = original.GetNodeReference(mrml_keys.STRAIGHTENED_COPY_ROLE)
    voxels = copy and geometry.volume_of(copy)
    if not (voxels and Fingerprint.of(voxels).matches(Fingerprint.of(ct))):
        name = _("{ct} straightened").format(ct=original.GetName())
        copy = geometry.add_ct(ct, name, views.users_window(original) or LUNG_WINDOW)
        copy.SetAndObserveTransformNodeID(original.GetParentTransformNode().GetTransformNodeID())
        copy.SetAttribute(mrml_keys.DICOM_FOLDER, str(dicom_folder(opened.dicom_node) or ""))
        note_patient(copy, opened.patient)
        original.SetNodeReferenceID(mrml_keys.STRAIGHTENED_COPY_ROLE, copy.GetID())
    return copy
