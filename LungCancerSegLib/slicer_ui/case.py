"""One scan's review, bound to its nodes in the scene."""

from collections.abc import Hashable

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.fingerprint import Fingerprint
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.slicer_ui.geometry import Node, ct_of, is_in_scene
from LungCancerSegLib.slicer_ui.mirror import Mirror
from LungCancerSegLib.slicer_ui.scoring import Scoring
from LungCancerSegLib.slicer_ui.store import Store


class Case:
    """A volume node can hold other voxels later, as the phases of a 4D-CT do. Those are another case."""

    def __init__(self, ct: Volume, store: Store, record: Record | None, remark: str = "") -> None:
        self.review = Review(ct, record)
        self.store = store
        self.mirror = Mirror(self.review, store)
        self.scoring = Scoring(store)
        self.remark = remark
        self.exported: tuple[Listing, str] | None = None
        self.selected = [entry.key for entry in self.listing.listed[:1]]
        self._saved = record

    @classmethod
    def open(cls, ct_node: Node, ct: Volume) -> "Case":
        """The review that the scene holds for this scan, or a new one beside any that cannot be used."""
        fingerprint, remark = Fingerprint.of(ct), ""
        for store in (store for store in reversed(Store.all()) if store.ct_node is ct_node):
            try:
                record = store.load()
            except InputError as error:
                remark = str(error)
                continue
            if record.image_matching(fingerprint):
                return cls(ct, store, record)
            if record.lesions and not remark:
                remark = _(
                    "This volume's voxels or position have changed since its review, which is therefore not shown. "
                    "Its contours are still in the Segmentations module."
                )
        return cls(ct, Store(ct_node), None, remark)

    @property
    def ct_node(self) -> Node:
        return self.store.ct_node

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
    def export_folder(self) -> str:
        """Empty once the review has changed since its export."""
        return self.exported[1] if self.exported and self.exported[0] is self.listing else ""

    @property
    def selected_entries(self) -> list[Entry]:
        return [entry for entry in self.listing.listed if entry.key in self.selected]

    def rebind(self) -> bool:
        """Takes a fresh view of the CT's voxels, if they are still this case's."""
        ct = ct_of(self.ct_node) if is_in_scene(self.ct_node) else None
        if ct is None or not self.listing.image.fingerprint.matches(Fingerprint.of(ct)):
            return False
        self.review.ct = ct
        return True

    def publish(self) -> None:
        """Brings the scene up to date with the review."""
        listed = [entry.key for entry in self.listing.listed]
        self.selected = [key for key in self.selected if key in listed] or listed[:1]
        self.mirror.push(self.selected)
        if self.record is not self._saved and (self.store.node or self.listing.runs):
            self.store.save(self.record)
            self._saved = self.record
        self.scoring.update(self.listing)
