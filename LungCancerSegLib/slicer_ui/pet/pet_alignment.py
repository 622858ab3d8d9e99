"""Laying a PET over a CT: whether they are aligned, and the fusion in the slice views."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.files.pet_calibration import PetCalibration
from LungCancerSegLib.imaging.identity import Identifiers
from LungCancerSegLib.review.export.pet_figures import Alignment
from LungCancerSegLib.slicer_ui.mrml import layouts, mrml_keys, pet_nodes, views
from LungCancerSegLib.slicer_ui.mrml.geometry import is_acquisition_transform
from LungCancerSegLib.slicer_ui.mrml.patients import DicomPatient, unstraightened
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_COLOURS = "vtkMRMLColorTableNodeFileInferno.txt"
"""It has no green and no blue, which accepted contours have, and it does not end in the lung window's white."""
_OPACITY = 0.5
_WINDOW_SUV = 10.0
_CLEAR_BELOW_SUV = 1.5


@dataclass(frozen=True)
class PetAlignmentCheck:
    """Either an `alignment` or an `error`. With `can_confirm`, the user's word would settle the error."""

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
    """The CT's frame of reference, from its header or else its review: a computed average has no header."""
    images = (opened.listing.image, *opened.record.images.values())
    scans = (scan for image in images for scan in (image.scan, *(run.scan for run in image.runs)) if scan)
    known = (scan.frame_uid for scan in scans if scan.frame_uid)
    return pet_nodes.header_of(unstraightened(opened.ct_node)).frame_uid or next(known, "")


def _is_transformed(pet_node: Node, ct_node: Node) -> bool:
    calibration = pet_nodes.calibration_of(pet_node)
    is_hardened = calibration is not None and calibration.has_moved(pet_nodes.voxels_of(pet_node).grid)
    return is_hardened or _has_own_transform(pet_node, ct_node)


def _has_own_transform(pet_node: Node, ct_node: Node) -> bool:
    """Whether the PET has a transform other than one that the CT shares, or Slicer's correction of uneven slices."""
    parent, ct_parent = pet_node.GetParentTransformNode(), ct_node.GetParentTransformNode()
    if is_acquisition_transform(parent, pet_nodes.voxels_of(pet_node)):
        parent = parent.GetParentTransformNode()
    while ct_parent and ct_parent is not parent:
        ct_parent = ct_parent.GetParentTransformNode()
    return parent is not ct_parent


class PetFusion:
    """Lays a PET over the CT in the slice views. It acts on changes only, so the user's own choice of layers stays."""

    def __init__(self) -> None:
        self.is_wanted = True
        self._overlaid_id = ""
        self._plain_view = ""
        self._displaced_ids: set[str] = set()

    def follow(self, opened: OpenReview | None, pets: Sequence[Node], aligned: Node) -> None:
        """Shows `aligned`, the one of the `pets` that goes with the open review's CT, or None."""
        self._displaced_ids &= {pet.GetID() for pet in pets}
        shown = views.shown_ct()
        if opened and shown in pets and shown.GetID() not in self._displaced_ids and not views.is_shown(opened.ct_node):
            # Slicer shows whatever it has just loaded.
            self._displaced_ids.add(shown.GetID())
            views.show_ct(opened.ct_node)
            if opened.selected_entries:
                views.zoom_to(opened.ct_node, opened.selected_entries[0].mask)
            self._overlay("", [])
        on_ct = [c for c in views.composites() if opened and c.GetBackgroundVolumeID() == opened.ct_node.GetID()]
        wanted_id = aligned.GetID() if aligned and on_ct and self.is_wanted else ""
        plain_view = layouts.AXIAL if layouts.is_ours() else ""  # the second axial view has the PET
        if (wanted_id, plain_view) != (self._overlaid_id, self._plain_view):
            self._plain_view = plain_view
            self._overlay(wanted_id, [composite for composite in on_ct if composite.GetLayoutName() != plain_view])

    def want(self, shown: bool, pet_node: Node) -> None:
        """Turns the fusion on or off, from the next `follow`."""
        self.is_wanted, self._overlaid_id = shown, "" if shown else pet_node.GetID()

    def _overlay(self, pet_id: str, on_ct: Sequence[Node]) -> None:
        for composite in views.composites():
            if pet_id and composite in on_ct:
                composite.SetForegroundVolumeID(pet_id)
                if not 0 < composite.GetForegroundOpacity() < 1:
                    composite.SetForegroundOpacity(_OPACITY)
            elif composite.GetForegroundVolumeID() in (self._overlaid_id, pet_id):
                composite.SetForegroundVolumeID(None)
        self._overlaid_id = pet_id


def set_suv_window(pet_node: Node, calibration: PetCalibration) -> None:
    """Sets a colour scale in SUV. Where uptake is low the PET is clear, and does not dim the CT."""
    per_suv = 1 / calibration.suv_per_unit
    if views.users_window(pet_node) is None:
        views.set_window(pet_node, (_WINDOW_SUV * per_suv, _WINDOW_SUV * per_suv / 2))
        display = pet_node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetAndObserveColorNodeID(_COLOURS)
            display.SetThreshold(_CLEAR_BELOW_SUV * per_suv, float(np.finfo(np.float32).max))
            display.SetApplyThreshold(True)
