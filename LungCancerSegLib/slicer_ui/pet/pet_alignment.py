"""Whether a PET may be laid over a CT, and if not, why."""

from dataclasses import dataclass

from slicer.i18n import tr as _

from LungCancerSegLib.imaging.identity import Identifiers
from LungCancerSegLib.review.export.pet_figures import Alignment
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, pet_nodes
from LungCancerSegLib.slicer_ui.mrml.geometry import is_acquisition_transform
from LungCancerSegLib.slicer_ui.mrml.patients import DicomPatient, unstraightened
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


@dataclass(frozen=True)
class PetAlignmentCheck:
    """Either an `alignment` or a `error`. With `can_confirm`, the user's word would settle the problem."""

    alignment: Alignment | None = None
    error: str = ""
    can_confirm: bool = False


def check_alignment(pet_node: Node, patient: DicomPatient | None, opened: OpenReview) -> PetAlignmentCheck:
    def refused(error: str, can_confirm: bool = False) -> PetAlignmentCheck:
        return PetAlignmentCheck(None, error.format(name=pet_node.GetName()), can_confirm)

    if patient and opened.patient and patient.identifiers.same_patient(opened.patient.identifiers) is False:
        return refused(_("{name} is not shown: it has another patient ID than this CT."))
    if not (pet_nodes.calibration_of(pet_node) or pet_nodes.is_dicom_pet(pet_node)):
        question = _(
            "{name} has no DICOM header. Is it this patient's PET, in body-weight SUV and aligned with this CT?"
        )
        return refused(question, can_confirm=True)
    is_confirmed = _refers(pet_node, mrml_keys.CONFIRMED_FOR_ROLE, opened)
    if _is_transformed(pet_node, opened.ct_node):
        # A registration to one CT says nothing of the same patient's next.
        is_first_use = bool(patient and opened.patient) and not pet_node.GetNodeReference(mrml_keys.REGISTERED_TO_ROLE)
        if is_first_use or is_confirmed or _refers(pet_node, mrml_keys.REGISTERED_TO_ROLE, opened):
            return PetAlignmentCheck("transform")
        return refused(_("Is {name} this patient's, and does its transform align it with this CT?"), True)
    own, cts = (Identifiers.of("", "", uid) for uid in (pet_nodes.header_of(pet_node).frame_uid, _frame_uid(opened)))
    if own.same_frame(cts) is None:
        if is_confirmed:
            return PetAlignmentCheck("declared")
        return refused(_("No header ties {name} to this CT. Is it this patient's, and aligned with this CT?"), True)
    if own.same_frame(cts):
        return PetAlignmentCheck("same_frame")
    return refused(
        _(
            "{name} is not shown: it is in another frame of reference. "
            "Register it to this CT, and put it under that transform."
        )
    )


def note_aligned(pet_node: Node, opened: OpenReview) -> None:
    role = mrml_keys.REGISTERED_TO_ROLE if _is_transformed(pet_node, opened.ct_node) else mrml_keys.CONFIRMED_FOR_ROLE
    if not _refers(pet_node, role, opened):
        pet_node.AddNodeReferenceID(role, opened.ct_node.GetID())


def is_chosen(pet_node: Node, opened: OpenReview) -> bool:
    return _refers(pet_node, mrml_keys.CHOSEN_FOR_ROLE, opened)


def note_chosen(pet_node: Node, opened: OpenReview) -> None:
    for other in pet_nodes.possible_pets():
        if is_chosen(other, opened):
            other.RemoveNodeReferenceIDs(mrml_keys.CHOSEN_FOR_ROLE)
    pet_node.AddNodeReferenceID(mrml_keys.CHOSEN_FOR_ROLE, opened.ct_node.GetID())


def _refers(pet_node: Node, role: str, opened: OpenReview) -> bool:
    if not pet_node.GetNodeReference(role):
        return False
    linked_reviews = (stored.ct_node for stored in ReviewNode.all() if stored.holder is opened.stored.holder)
    cts = filter(None, (opened.ct_node, unstraightened(opened.ct_node), *linked_reviews))
    return any(pet_node.HasNodeReferenceID(role, ct.GetID()) for ct in cts)


def _frame_uid(opened: OpenReview) -> str:
    """A computed average has no header, nor has a CT that knows only its folder. Their review knows the frame."""
    images = (opened.listing.image, *opened.record.images.values())
    scans = (scan for image in images for scan in (image.scan, *(run.scan for run in image.runs)) if scan)
    known = (scan.frame_uid for scan in scans if scan.frame_uid)
    return pet_nodes.header_of(unstraightened(opened.ct_node)).frame_uid or next(known, "")


def _is_transformed(pet_node: Node, ct_node: Node) -> bool:
    calibration = pet_nodes.calibration_of(pet_node)
    is_hardened = calibration is not None and calibration.has_moved(pet_nodes.voxels_of(pet_node).grid)
    return is_hardened or _has_own_transform(pet_node, ct_node)


def _has_own_transform(pet_node: Node, ct_node: Node) -> bool:
    """One that the CT shares aligns nothing, and nor does the one with which Slicer corrects uneven slices."""
    parent, ct_parent = pet_node.GetParentTransformNode(), ct_node.GetParentTransformNode()
    if is_acquisition_transform(parent, pet_nodes.voxels_of(pet_node)):
        parent = parent.GetParentTransformNode()
    while ct_parent and ct_parent is not parent:
        ct_parent = ct_parent.GetParentTransformNode()
    return parent is not ct_parent
