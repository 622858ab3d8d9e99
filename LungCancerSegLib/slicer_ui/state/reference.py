"""A review's reference segments, its scores against them, and the table node that shows those."""

import json
from collections.abc import Callable, Sequence

import msgspec
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.comparison import Comparison, ReferenceUse
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, reference_nodes
from LungCancerSegLib.slicer_ui.mrml.geometry import mask_of, mask_stamp
from LungCancerSegLib.slicer_ui.mrml.patients import check_belongs_with
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node, add_node


class Reference:
    """The reference segments of one review, and its scores. It never changes their voxels."""

    def __init__(self, stored: ReviewNode, scan_sha256: Callable[[], str]) -> None:
        self._stored = stored
        self._scan_sha256 = scan_sha256
        self._checked: object = None
        self._error = ""
        self._masks: dict[str, tuple[object, Volume]] = {}
        self.inputs: tuple[object, ...] = ()
        """What the scores depend on. It is another object whenever they would be others."""
        self.comparison: Comparison | None = None
        self.failure = ""

    @property
    def node(self) -> Node:
        return self._stored.linked("reference")

    @property
    def segment_ids(self) -> list[str]:
        chosen = json.loads(self._stored.attribute(mrml_keys.REFERENCE_SEGMENTS) or "[]")
        return [key for key in self.node.GetSegmentation().GetSegmentIDs() if key in chosen] if self.node else []

    @property
    def use(self) -> ReferenceUse:
        return msgspec.json.decode(self._stored.attribute(mrml_keys.REFERENCE_USE) or "{}", type=ReferenceUse)

    @property
    def is_due(self) -> bool:
        return bool(self.inputs) and self.comparison is None and not self.failure

    @property
    def state(self) -> object:
        """A value that stays equal until the chosen segments, their use or the inputs of the scores change."""
        return self._checked, self._stored.attribute(mrml_keys.REFERENCE_USE), self.inputs, self.failure

    def choose(self, node: Node, segment_ids: Sequence[str]) -> None:
        """Makes these segments the reference. Raises InputError for another patient's segmentation."""
        if node:
            check_belongs_with(node, segment_ids, self._stored.ct_node, self._scan_sha256)
            node.CreateDefaultDisplayNodes()
            node.SetDisplayVisibility(True)
        if self.node and self.node is not node:
            reference_nodes.restore_look(self.node)
            self.set_use(ReferenceUse())
            if reference_nodes.is_copy(self.node):
                self.node.SetDisplayVisibility(False)
        self._stored.link("reference", node)
        self._stored.set_attribute(mrml_keys.REFERENCE_SEGMENTS, json.dumps(list(segment_ids)))

    def set_use(self, use: ReferenceUse) -> None:
        self._stored.set_attribute(mrml_keys.REFERENCE_USE, msgspec.json.encode(use).decode())

    def segments(self) -> tuple[Segment, ...]:
        known, ct_node = self._masks, self._stored.ct_node
        self._masks = {}
        if self.node and not self._error:
            reference_nodes.follow_ct(self.node, ct_node)
            for key in self.segment_ids:
                stamp = (self.node.GetID(), mask_stamp(self.node, key, ct_node))
                is_known = key in known and known[key][0] == stamp
                self._masks[key] = known[key] if is_known else (stamp, mask_of(self.node, key, ct_node))
        segment = self.node and self.node.GetSegmentation().GetSegment
        return tuple(Segment(segment(key).GetName() or key, mask) for key, (_stamp, mask) in self._masks.items())

    def segments_for_reports(self) -> tuple[Segment, ...]:
        """The segments, without the names of files or volumes."""
        named = zip(self.segments(), self._masks, strict=True)
        return tuple(segment.renamed(reference_nodes.name_for_reports(self.node, key)) for segment, key in named)

    def update(self, listing: Listing) -> None:
        """Withdraws the scores if anything that they depend on has changed."""
        self._check_and_draw()
        masks = [(reference.name, reference.mask) for reference in self.segments()]
        contours = [(entry.key, entry.mask, entry.state == "accepted") for entry in listing.listed]
        inputs = (masks, contours, listing.last_search, self.use) if masks else ()
        if inputs != self.inputs:
            self.inputs = inputs
            self.show(None)
        if not inputs:
            self.failure = self._error

    def show(self, comparison: Comparison | None, failure: str = "") -> None:
        self.comparison, self.failure = comparison, failure
        table = self._stored.linked("table")
        if table is None and comparison:
            name = _("{ct} comparison").format(ct=self._stored.ct_node.GetName())
            table = add_node("vtkMRMLTableNode", name)
            self._stored.link("table", table)
        if table:
            _fill(table, comparison)

    def _check_and_draw(self) -> None:
        """Checks and outlines the reference when it changes. A saved scene can bring one that was never checked."""
        node, segment_ids = self.node, self.segment_ids
        if (node, segment_ids) == self._checked:
            return
        self._checked, self._error = (node, segment_ids), ""
        if node:
            try:
                check_belongs_with(node, segment_ids, self._stored.ct_node, self._scan_sha256)
                reference_nodes.outline(node, segment_ids)
            except InputError as error:
                self._error = str(error)


def _fill(table: Node, comparison: Comparison | None) -> None:
    rows = [(row.label, row.raw, row.reviewed, row.definition) for row in comparison.rows()] if comparison else []
    with slicer.util.NodeModify(table):
        table.RemoveAllColumns()
        table.SetUseColumnTitleAsColumnHeader(True)
        for title in (_("Metric"), _("Model"), _("Reviewed"), _("Definition")):
            table.AddColumn().SetName(title)
        for cells in rows:
            row = table.AddEmptyRow()
            for column, text in enumerate(cells):
                table.SetCellText(row, column, text)
