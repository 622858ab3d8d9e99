"""One scan's review, bound to its nodes in the scene."""

import weakref
from collections.abc import Hashable
from functools import cached_property, partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contour_set import ContourFileChoice
from LungCancerSegLib.files.conventions import load_conventions
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.fingerprint import Fingerprint
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec
from LungCancerSegLib.slicer_ui.geometry import ct_of
from LungCancerSegLib.slicer_ui.patients import DicomPatient, patient_of
from LungCancerSegLib.slicer_ui.reference import Reference
from LungCancerSegLib.slicer_ui.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.scene import Node, is_in_scene
from LungCancerSegLib.slicer_ui.segmentation_sync import SegmentationSync


class OpenReview:
    """A volume node can hold other voxels later, as the phases of a 4D-CT do. Those have another review."""

    def __init__(
        self, ct: Volume, stored: ReviewNode, codec: RecordCodec, record: Record | None, remark: str = ""
    ) -> None:
        self.review = Review(ct, record)
        self.stored = stored
        # Weakly, or a deleted CT would stay in memory until Python next looks for cycles.
        scan_sha256 = partial(OpenReview.scan_sha256, weakref.proxy(self))
        self.sync = SegmentationSync(self.review, stored, scan_sha256)
        self.reference = Reference(stored, scan_sha256)
        self.remark = remark
        try:
            self.review.conventions = load_conventions()
        except InputError as error:
            standard = _("{mistake} Until then, contours get the standard names and colours.").format(mistake=error)
            self.remark = f"{remark} {standard}".strip()
        self.exported: tuple[object, str] | None = None
        self.contour_files: tuple[ContourFileChoice, ...] = ()
        self.were_files_sought = False
        self.selected = [entry.key for entry in self.listing.listed[:1]]
        self._patient: DicomPatient | None = None
        self._codec = codec
        self._saved = record

    @classmethod
    def of(cls, ct_node: Node, ct: Volume) -> "OpenReview":
        """The review that the scene holds for this scan, or a new one beside any that cannot be used."""
        fingerprint, remark = Fingerprint.of(ct), ""
        for stored in (stored for stored in reversed(ReviewNode.all()) if stored.ct_node is ct_node):
            codec = RecordCodec()
            try:
                record = codec.load(stored.texts())
            except InputError as error:
                remark = str(error)
                continue
            if record.image_matching(fingerprint):
                return cls(ct, stored, codec, record)
            if record.lesions and not remark:
                remark = _(
                    "This volume's voxels or position have changed since its review, which is therefore not shown. "
                    "Its contours are still in the Segmentations module."
                )
        return cls(ct, ReviewNode(ct_node), RecordCodec(), None, remark)

    @property
    def ct_node(self) -> Node:
        return self.stored.ct_node

    @property
    def segmentation_node(self) -> Node:
        """None until there is a contour."""
        return self.sync.node

    @property
    def patient(self) -> DicomPatient | None:
        """Slicer files a volume under its patient some time after it has loaded it."""
        self._patient = self._patient or patient_of(self.ct_node)
        return self._patient

    @property
    def record(self) -> Record:
        return self.review.record

    @property
    def listing(self) -> Listing:
        return self.review.listing

    @property
    def ct_key(self) -> Hashable:
        return self.listing.image.fingerprint, self.ct_node.GetImageData().GetMTime()

    @property
    def work(self) -> object:
        """Stays equal until the review changes in more than the time spent on it."""
        image = self.listing.image
        return self.record.lesions, image.runs, image.rating, image.no_tumour

    @property
    def structure_sets(self) -> list[ContourFileChoice]:
        return [file for file in self.contour_files if file.modality == "RTSTRUCT"]

    @property
    def export_folder(self) -> str:
        """Empty once the review has changed since its export."""
        return self.exported[1] if self.exported and self.exported[0] == self.work else ""

    @property
    def selected_entries(self) -> list[Entry]:
        return [entry for entry in self.listing.listed if entry.key in self.selected]

    def scan_sha256(self) -> str:
        """Empty for a volume that is no CT."""
        return self.listing.runs[-1].scan.sha256 if self.listing.runs else self._sha256_of_voxels

    def rebind(self) -> bool:
        """Takes a fresh view of the CT's voxels, if they are still this review's."""
        ct = ct_of(self.ct_node) if is_in_scene(self.ct_node) else None
        if ct is None or not self.listing.image.fingerprint.matches(Fingerprint.of(ct)):
            return False
        self.review.ct = ct
        return True

    def publish(self) -> None:
        """Brings the scene up to date with the review."""
        listed = [entry.key for entry in self.listing.listed]
        self.selected = [key for key in self.selected if key in listed] or listed[:1]
        self.sync.push(self.selected)
        self.store()
        self.reference.update(self.listing)

    def store(self) -> None:
        if self.record is not self._saved and (self.stored.node or self.listing.runs):
            self.stored.set_texts(self._codec.dump(self.record))
            self._saved = self.record

    @cached_property
    def _sha256_of_voxels(self) -> str:
        try:
            return as_hounsfield(self.review.ct).sha256()
        except InputError:
            return ""
