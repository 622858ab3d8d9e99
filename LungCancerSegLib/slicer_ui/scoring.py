"""A case's reference segments, its scores against them, and the table node that shows those."""

import json
from collections.abc import Sequence

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.geometry import Node, mask_of, mask_stamp
from LungCancerSegLib.slicer_ui.store import Store

_SEGMENTS_NOTE = "ReferenceSegments"


class Scoring:
    """Reads the reference and never changes its voxels."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._masks: dict[str, tuple[object, Volume]] = {}
        self._inputs: tuple[object, ...] = ()
        self.comparison: Comparison | None = None
        self.failure = ""

    @property
    def node(self) -> Node:
        return self._store.linked("reference")

    @property
    def segment_ids(self) -> list[str]:
        chosen = json.loads(self._store.note(_SEGMENTS_NOTE) or "[]")
        return [key for key in self.node.GetSegmentation().GetSegmentIDs() if key in chosen] if self.node else []

    @property
    def is_due(self) -> bool:
        return bool(self._inputs) and self.comparison is None and not self.failure

    @property
    def inputs(self) -> object:
        """Is another object whenever the scores would be others."""
        return self._inputs

    def choose(self, node: Node, segment_ids: Sequence[str]) -> None:
        self._store.link("reference", node)
        self._store.set_note(_SEGMENTS_NOTE, json.dumps(list(segment_ids)))

    def references(self) -> tuple[Segment, ...]:
        known, ct_node = self._masks, self._store.ct_node
        self._masks = {}
        for key in self.segment_ids:
            stamp = (self.node.GetID(), mask_stamp(self.node, key, ct_node))
            self._masks[key] = (
                known[key] if known.get(key, [None])[0] == stamp else (stamp, mask_of(self.node, key, ct_node))
            )
        segment = self.node and self.node.GetSegmentation().GetSegment
        return tuple(Segment(segment(key).GetName() or key, mask) for key, (_stamp, mask) in self._masks.items())

    def update(self, listing: Listing) -> None:
        """Withdraws the scores if anything that they depend on has changed."""
        masks = [reference.mask for reference in self.references()]
        contours = [(entry.key, entry.mask, entry.state == "accepted") for entry in listing.listed]
        inputs = (masks, contours, listing.last_search) if masks and (contours or listing.runs) else ()
        if inputs != self._inputs:
            self._inputs = inputs
            self.show(None)

    def show(self, comparison: Comparison | None, failure: str = "") -> None:
        self.comparison, self.failure = comparison, failure
        table = self._store.linked("table")
        if table is None and comparison:
            name = _("{ct} comparison").format(ct=self._store.ct_node.GetName())
            table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", slicer.mrmlScene.GenerateUniqueName(name))
            self._store.link("table", table)
        if table:
            _fill(table, comparison)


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
