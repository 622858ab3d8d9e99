"""Keeping a segmentation node and a review the same: hand edits flow in, decisions flow out."""

from collections.abc import Collection
from dataclasses import dataclass

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.slicer_ui import segments
from LungCancerSegLib.slicer_ui.geometry import Node, mask_of, mask_stamp
from LungCancerSegLib.slicer_ui.store import Store

_Logic = slicer.vtkSlicerSegmentationsModuleLogic
_STATUS = {"pending": _Logic.InProgress, "accepted": _Logic.Completed, "rejected": _Logic.Flagged}


@dataclass
class _Shown:
    """What a segment held when it last agreed with its entry."""

    mask: Volume | None = None
    stamp: object = None
    name: str = ""
    look: object = None


class Mirror:
    """Always `pull` before changing the review, and `push` after: then no edit is overwritten."""

    def __init__(self, review: Review, store: Store) -> None:
        self._review = review
        self._store = store
        self._shown = {e.key: _Shown(e.mask, name=e.as_segment().name) for e in review.listing.listed}

    @property
    def node(self) -> Node:
        return self._store.linked("segmentation")

    def pull(self, thorough: bool = False) -> str:
        """Returns what the user should be told. `thorough` also finds edits by scripts that raise no event."""
        present = self.node.GetSegmentation().GetSegmentIDs() if self.node else ()
        news = self._drop([key for key in self._shown if key not in present])
        self._follow_ct()
        for key in present:
            news = self._pull_mask(key, thorough) or news
            news = self._pull_name(key) or news
        return news

    def push(self, selected: Collection[str]) -> None:
        entries = {entry.key: entry for entry in self._review.listing.listed}
        if entries and not self.node:
            name = _("{ct} tumours").format(ct=self._store.ct_node.GetName())
            self._store.link("segmentation", segments.add_segmentation(name, self._store.ct_node))
            self._follow_ct()
        for key in self._shown.keys() - entries.keys():
            self.node.GetSegmentation().RemoveSegment(key)
            del self._shown[key]
        if entries:
            self.node.CreateDefaultDisplayNodes()
            with slicer.util.NodeModify(self.node.GetDisplayNode()), slicer.util.NodeModify(self.node):
                self._push_masks(entries.values())
                for entry in entries.values():
                    self._push_look(entry, entry.key in selected)

    def _follow_ct(self) -> None:
        """The contours go where the CT goes, unless someone has moved them on their own."""
        frame = self._store.ct_node.GetParentTransformNode()
        if self.node:
            if self.node.GetParentTransformNode() is self._store.linked("frame"):
                self.node.SetAndObserveTransformNodeID(self._store.ct_node.GetTransformNodeID())
            self._store.link("frame", frame)

    def _drop(self, keys: list[str]) -> str:
        if not keys:
            return ""
        names = ", ".join(self._shown.pop(key).name for key in keys)
        self._review.delete(keys)
        return _("Deleted from the scene: {names}. Undo brings it back.").format(names=names)

    def _pull_mask(self, key: str, thorough: bool) -> str:
        shown, stamp = self._shown.setdefault(key, _Shown()), mask_stamp(self.node, key, self._store.ct_node)
        if shown.mask is not None and stamp == shown.stamp and not thorough:
            return ""
        before, mask = self._review.listing.entry(key), mask_of(self.node, key, self._store.ct_node)
        if before:
            self._review.edit(key, mask)
        else:
            self._review.add_drawn(key, self.node.GetSegmentation().GetSegment(key).GetName() or "", mask)
        after = self._review.listing.entry(key)
        assert after is not None
        shown.mask, shown.stamp = after.mask, stamp
        if before and before.state == "accepted" and after.state != "accepted":
            return _("{name} was edited, so it is pending again.").format(name=before.name)
        return ""

    def _pull_name(self, key: str) -> str:
        shown, name = self._shown[key], self.node.GetSegmentation().GetSegment(key).GetName() or ""
        if shown.name and name != shown.name:
            shown.name, shown.look = name, None
            try:
                self._review.set_label(key, name)
            except InputError as error:
                return str(error)
        return ""

    def _push_masks(self, entries: Collection[Entry]) -> None:
        ct_node = self._store.ct_node
        stale = [entry for entry in entries if self._shown.setdefault(entry.key, _Shown()).mask is not entry.mask]
        if stale and self.node.GetParentTransformNode() is not ct_node.GetParentTransformNode():
            self.node.SetAndObserveTransformNodeID(ct_node.GetTransformNodeID())
            stale = list(entries)
        for entry in stale:
            segments.write_mask(self.node, entry.key, entry.mask, self._review.ct.grid)
            self._shown[entry.key].mask = entry.mask
        for entry in entries if stale else ():
            self._shown[entry.key].stamp = mask_stamp(self.node, entry.key, ct_node)

    def _push_look(self, entry: Entry, selected: bool) -> None:
        shown, segment = self._shown[entry.key], entry.as_segment()
        look = (segment.name, segment.colour, segment.provenance, segment.terminology, selected)
        if look != shown.look:
            segments.describe(self.node, entry.key, segment)
            _Logic.SetSegmentStatus(self.node.GetSegmentation().GetSegment(entry.key), _STATUS[entry.state])
            self.node.GetDisplayNode().SetSegmentVisibility(entry.key, selected or entry.state != "rejected")
            shown.name, shown.look = segment.name, look
