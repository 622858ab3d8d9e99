"""One scan's review, bound to its nodes in the scene."""

import json
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.contours.conventions import load_conventions
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.phases import phase_rules
from LungCancerSegLib.review.record import Fingerprint, Lesion, Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, sequences, views
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.mrml.geometry import volume_of
from LungCancerSegLib.slicer_ui.mrml.patients import DicomPatient, patient_of
from LungCancerSegLib.slicer_ui.mrml.placed_pet import PlacedPet
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene
from LungCancerSegLib.slicer_ui.state.reference import Reference
from LungCancerSegLib.slicer_ui.state.segmentation_sync import SegmentationSync


@dataclass(eq=False)
class _SaveState:
    """How one record is saved, shared by its images. `saved` is the record that the scene holds."""

    codec: RecordCodec
    saved: Record | None = None


class OpenReview:
    """The review of one volume, or of one frame of a sequence. A volume that gets other voxels has another review.

    The reviews of a 4D-CT are linked once a contour has been carried through it. They then share one record and
    one history, and each keeps its own segmentation, so that an edit can never land on another phase.
    """

    def __init__(
        self, review: Review, stored: ReviewNode, frame: str, save_state: _SaveState, warning: str = ""
    ) -> None:
        self.review = review
        self.stored = stored
        self.frame = frame
        # Weakly, or a deleted CT would stay in memory until Python next looks for cycles.
        scan_sha256 = partial(OpenReview.scan_sha256, weakref.proxy(self))
        self.sync = SegmentationSync(self.review, stored, scan_sha256)
        self.reference = Reference(stored, scan_sha256)
        self.warning = warning
        try:
            self.review.conventions = load_conventions()
        except InputError as error:
            standard = _("{mistake} Until then, contours get the standard names and colours.").format(mistake=error)
            self.warning = f"{warning} {standard}".strip()
        self.exported: tuple[object, str] | None = None
        self.contour_files: tuple[ContourFileChoice, ...] = ()
        self.were_files_sought = self.was_series_sought = False
        self.lacks_series = False
        """Whether the CT has DICOM files, but no longer lies on their grid, as after cropping."""
        self.pet: PlacedPet | None = None
        self.selected = self._first_selection()
        """The selected keys. It is empty rather than hold an accepted contour that the user has not turned to."""
        self._is_deselected = False
        self._patient: DicomPatient | None = None
        self._save_state = save_state

    @classmethod
    def of(cls, ct_node: Node, frame: str, ct: Volume, others: Sequence["OpenReview"]) -> "OpenReview":
        """The review that the scene holds for this scan, or a new one beside any that cannot be used.

        `others` are the reviews that are open already.
        """
        warning = ""
        for stored in reversed(ReviewNode.all()):
            if stored.ct_node is not ct_node or (frame and stored.frame and frame != stored.frame):
                continue
            linked = next((other for other in others if other.stored.holder is stored.holder), None)
            save_state = linked._save_state if linked else _SaveState(RecordCodec())
            try:
                record = linked.record if linked else save_state.codec.load(stored.texts())
            except InputError as error:
                warning = str(error)
                continue
            image_key = stored.attribute(mrml_keys.IMAGE) or record.image_matching(Fingerprint.of(ct)) or ""
            if image_key in record.images and record.images[image_key].fingerprint.matches(Fingerprint.of(ct)):
                review = Review(ct, record, image_key=image_key)
                review.history = linked.review.history if linked else review.history
                save_state.saved = save_state.saved or record
                return cls(review, ReviewNode(ct_node, stored.node, frame), frame, save_state)
            if record.lesions and not warning and frame == stored.frame:
                warning = _(
                    "This volume's voxels or position have changed since its review, which is therefore not shown. "
                    "Its contours are still in the Segmentations module."
                )
        return cls(Review(ct), ReviewNode(ct_node, None, frame), frame, _SaveState(RecordCodec()), warning)

    @property
    def ct_node(self) -> Node:
        return self.stored.ct_node

    @property
    def voxels_node(self) -> Node:
        """The volume with the voxels. For a sequence it is the frame's own, which stays as other frames are shown."""
        return sequences.frame_node(self.ct_node, self.frame) if self.frame else self.ct_node

    @property
    def dicom_node(self) -> Node:
        """The node that knows the DICOM files. Those of a sequence may be all its frames' together."""
        node = self.voxels_node or self.ct_node
        return node if not self.frame or dicom_folder(node) else sequences.sequence_of(self.ct_node) or node

    @property
    def segmentation_node(self) -> Node:
        """The node that holds the contours, or None until there is one."""
        return self.sync.node

    @property
    def patient(self) -> DicomPatient | None:
        """The CT's patient, asked for until known: Slicer files a volume under its patient some time after loading."""
        self._patient = (
            self._patient or patient_of(self.ct_node) or (patient_of(self.dicom_node) if self.frame else None)
        )
        return self._patient

    @property
    def record(self) -> Record:
        return self.review.record

    @property
    def listing(self) -> Listing:
        return self.review.listing

    @property
    def ct_key(self) -> Hashable:
        image = self.voxels_node and self.voxels_node.GetImageData()
        return self.listing.image.fingerprint, image and image.GetMTime()

    @property
    def contents(self) -> object:
        """A value that stays equal until the review changes in more than the time spent on it."""
        image = self.listing.image
        return self.record.lesions, image.runs, image.rating, image.no_tumour

    @property
    def structure_sets(self) -> list[ContourFileChoice]:
        return [file for file in self.contour_files if file.modality == "RTSTRUCT"]

    @property
    def export_folder(self) -> str:
        """The folder of the newest export, or empty once the review has changed since."""
        return self.exported[1] if self.exported and self.exported[0] == self.contents else ""

    @property
    def selected_entries(self) -> list[Entry]:
        return [entry for entry in self.listing.listed if entry.key in self.selected]

    def selected_entry(self) -> Entry:
        """The first selected contour. Raises InputError if there is none."""
        if not self.selected_entries:
            raise InputError(_("Select a candidate first."))
        return self.selected_entries[0]

    def show(self, keys: Sequence[str]) -> None:
        """Selects those of the contours that are listed, and zooms to a single one."""
        entries = [entry for entry in self.listing.listed if entry.key in keys]
        if entries:
            self.selected = [entry.key for entry in entries]
        if len(entries) == 1:
            if self.segmentation_node:
                self.segmentation_node.SetDisplayVisibility(True)
            views.zoom_to(self.ct_node, entries[0].mask)

    def show_next_pending(self, key: str, order: Sequence[str]) -> None:
        """Selects the next pending contour. After the last the selection stays, so that another press harms nothing."""
        if following := self.review.next_pending(key, self.keys_in(order)):
            self.show([following])

    def keys_in(self, order: Sequence[str]) -> list[str]:
        """The listed contours' keys in that order, followed by any that it lacks."""
        listed = [entry.key for entry in self.listing.listed]
        return [key for key in dict.fromkeys([*order, *listed]) if key in listed]

    def scan_sha256(self) -> str:
        """The hash that identifies the scan, or empty for a volume that is no CT."""
        scan = self.listing.runs[-1].scan if self.listing.runs else self.listing.image.scan
        return scan.sha256 if scan else self._sha256_of_voxels

    def is_linked_with(self, other: "OpenReview | None") -> bool:
        """Whether both reviews share one record. A review is linked with itself."""
        return other is not None and self.review.history is other.review.history

    def join(self, other: "OpenReview", scan: ScanIdentity, label: str, is_computed: bool) -> str:
        """Links the other review to this one, and returns the key of its image."""
        was_linked = self.is_linked_with(other)
        image_key = phase_rules.join(self.review, other.review, scan, label, is_computed)
        if not was_linked:
            other._save_state = self._save_state
            other.stored.share_record_of(self.stored, image_key)
            other.sync.defer_creation()
        other.stored.set_attribute(mrml_keys.IMAGE, image_key)
        return image_key

    def reload_ct(self) -> bool:
        """Takes a fresh view of the CT's voxels. Returns False if they are gone, or are no longer this review's."""
        ct = volume_of(node) if is_in_scene(self.ct_node) and (node := self.voxels_node) else None
        if ct is None or not self.listing.image.fingerprint.matches(Fingerprint.of(ct)):
            return False
        self.review.ct = ct
        return True

    def deselect(self) -> None:
        """Empties the selection, and keeps it empty until a contour is selected again."""
        self.selected, self._is_deselected = [], True

    def retract(self, outcome: tuple[Lesion, ...] | None) -> bool:
        """Takes back the step that left these lesions without a trace, unless another has followed it."""
        if outcome is not self.record.lesions:
            return False
        self.review.history.retract()
        return True

    def publish(self) -> None:
        """Brings the scene up to date with the review."""
        self._keep_selection_listed()
        self.sync.push(self.selected)
        self.store()
        if is_in_scene(self.stored.node) and self.stored.attribute(mrml_keys.SELECTED) != json.dumps(self.selected):
            self.stored.set_attribute(mrml_keys.SELECTED, json.dumps(self.selected))
        self.reference.update(self.listing)

    def store(self) -> None:
        if self.record is not self._save_state.saved and (self.stored.node or self.listing.runs):
            self.stored.set_texts(self._save_state.codec.dump(self.record))
            self._save_state.saved = self.record

    def _first_selection(self) -> list[str]:
        """The selection that the scene has saved, or else the first contour to review. Never a rejected one."""
        kept = [entry.key for entry in self.listing.listed if entry.is_kept]
        saved = json.loads(self.stored.attribute(mrml_keys.SELECTED) or "[]")
        first = self.listing.first_to_review
        return [key for key in saved if key in kept] or ([first.key] if first else [])

    def _keep_selection_listed(self) -> None:
        """Drops contours that have gone from the selection. Only a pending one takes their place."""
        self._is_deselected = self._is_deselected and not self.selected
        if not self._is_deselected:
            listed = {entry.key for entry in self.listing.listed}
            self.selected = [key for key in self.selected if key in listed]
            if not self.selected and (first := self.listing.first_to_review) and first.state == "pending":
                self.selected = [first.key]

    @cached_property
    def _sha256_of_voxels(self) -> str:
        try:
            return as_hounsfield(self.review.ct).sha256()
        except InputError:
            return ""
