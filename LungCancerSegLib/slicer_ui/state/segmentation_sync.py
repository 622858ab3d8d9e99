"""Keeping a segmentation node and a review the same: hand edits flow in, decisions flow out."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.identity import place_of
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.export.checklist import segment_of
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, segment_editor, segments, sequences, slice_view
from LungCancerSegLib.slicer_ui.mrml.geometry import mask_of, mask_stamp
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node

_Logic = slicer.vtkSlicerSegmentationsModuleLogic
_STATUS = {"pending": _Logic.InProgress, "accepted": _Logic.Completed, "rejected": _Logic.Flagged}


@dataclass
class _Shown:
    """What a segment held when it last agreed with its entry."""

    mask: Volume | None = None
    stamp: object = None
    name: str = ""
    look: object = None
    visibility: object = None


class SegmentationSync:
    """Keeps one review and its segmentation equal. `pull` before a change and `push` after, so no edit is lost."""

    def __init__(self, review: Review, stored: ReviewNode, scan_sha256: Callable[[], str]) -> None:
        self._review = review
        self._stored = stored
        self._scan_sha256, self._place_mm = scan_sha256, place_of(review.ct.grid)
        self._before_hand_edits: dict[str, Entry] = {}
        in_scene = [] if self.is_deferred else review.listing.listed
        self._shown = {entry.key: _Shown(entry.mask, name=entry.as_segment().name) for entry in in_scene}

    @property
    def node(self) -> Node:
        return self._stored.linked("segmentation")

    @property
    def is_deferred(self) -> bool:
        """Whether the segmentation is still to be made, as opposed to deleted."""
        return bool(self._stored.attribute(mrml_keys.SEGMENTATION_DEFERRED))

    def defer_creation(self) -> None:
        """Leaves making the segmentation to the next `push`. Those of ten phases take too long at once."""
        if not self.node:
            self._stored.set_attribute(mrml_keys.SEGMENTATION_DEFERRED, "1")

    def pull(self, thorough: bool = False) -> str:
        """Takes in hand edits, and returns any warning. `thorough` also finds edits by scripts that raise no event."""
        present = self.node.GetSegmentation().GetSegmentIDs() if self.node else ()
        warning = self._drop([key for key in self._shown if key not in present])
        self._follow_ct()
        for key in present:
            if self._review.record.lesion(key) and not self._review.listing.entry(key):
                self._take_under_new_key(key)
                continue
            warning = self._pull_mask(key, thorough) or warning
            warning = self._pull_name(key) or warning
        return warning

    def push(self, selected: Collection[str]) -> None:
        entries = {entry.key: entry for entry in self._review.listing.listed}
        if entries and not self.node:
            name = _("{ct} tumours").format(ct=sequences.name_of(self._stored.ct_node, self._stored.frame))
            self._stored.link("segmentation", segments.add_segmentation(name, self._stored.ct_node))
            self._stored.set_attribute(mrml_keys.SEGMENTATION_DEFERRED, "")
            self._follow_ct()
            segment_editor.protect_contours()
        for key in self._shown.keys() - entries.keys():
            self.node.GetSegmentation().RemoveSegment(key)
            del self._shown[key]
        if entries:
            self.node.CreateDefaultDisplayNodes()
            with slicer.util.NodeModify(self.node.GetDisplayNode()):
                with slicer.util.NodeModify(self.node):
                    self._push_masks(entries.values())
                # Not batched: told of a new name and colour at once, Slicer's segment table writes the old colour back.
                for entry in entries.values():
                    self._push_look(entry, entry.key in selected)

    def show_early(self, key: str, mask: Volume) -> None:
        """Draws the mask that an entry is about to get, before it is measured or saved. `push` must follow."""
        in_ct_frame = self.node and self.node.GetParentTransformNode() is self._stored.ct_node.GetParentTransformNode()
        if in_ct_frame and key in self._shown and mask.array.any():
            self._shown[key].mask = None
            segments.write_voxels_only(self.node, key, mask, self._review.ct.grid)
            slice_view.render_now()

    def end_hand_edits(self) -> None:
        """Stops Segment Editor's undo from going back past this point. Call it after a change by an action."""
        self.forget_hand_edits()
        segment_editor.forget_undo_steps(self.node)

    def forget_hand_edits(self) -> None:
        self._before_hand_edits.clear()

    def _follow_ct(self) -> None:
        """Puts the contours under the CT's transform, unless someone has moved them on their own."""
        frame = self._stored.ct_node.GetParentTransformNode()
        if self.node:
            if self.node.GetParentTransformNode() is self._stored.linked("frame"):
                self.node.SetAndObserveTransformNodeID(self._stored.ct_node.GetTransformNodeID())
            self._stored.link("frame", frame)

    def _drop(self, keys: list[str]) -> str:
        if not keys:
            return ""
        names = ", ".join(self._shown.pop(key).name for key in keys)
        self._review.delete(keys)
        return _("Deleted from the scene: {names}. Undo brings it back.").format(names=names)

    def _take_under_new_key(self, key: str) -> None:
        """Lists a segment under a new key, as its ID is a lesion's on another phase. Slicer numbers them alike."""
        segmentation, mask = self.node.GetSegmentation(), mask_of(self.node, key, self._stored.ct_node)
        own_key = self._review.add_drawn("", segmentation.GetSegment(key).GetName() or "", mask)
        self._shown[own_key] = _Shown()
        described = self._described(slicer.vtkSegment(), self._review.listed(own_key))
        segments.write_mask(self.node, own_key, mask, self._review.ct.grid, described)
        segment_editor.move_on_from(self.node, key, own_key)
        segmentation.RemoveSegment(key)

    def _pull_mask(self, key: str, thorough: bool) -> str:
        shown, stamp = self._shown.setdefault(key, _Shown()), mask_stamp(self.node, key, self._stored.ct_node)
        if shown.mask is not None and stamp == shown.stamp and not thorough:
            return ""
        before, mask = self._review.listing.entry(key), mask_of(self.node, key, self._stored.ct_node)
        if before:
            self._take_edit(before, mask)
        else:
            self._review.add_drawn(key, self.node.GetSegmentation().GetSegment(key).GetName() or "", mask)
        after = self._review.listing.entry(key)
        assert after is not None
        shown.mask, shown.stamp, shown.look = after.mask, stamp, None
        if before and before.state == "accepted" and after.state != "accepted":
            return _("{name} was edited, so it is pending again.").format(name=before.name)
        return ""

    def _take_edit(self, entry: Entry, mask: Volume) -> None:
        """Records a hand edit. Undoing every stroke gives the entry back as it was, with its acceptance.

        The editor has then restored the very name and colour that are due, so nothing is written, which would
        cost the user its Redo.
        """
        review, original, before = self._review, self._before_hand_edits.get(entry.key), self._review.record
        is_undone = original and same_voxels(original.mask, mask_on(mask, review.ct.grid))
        if original and is_undone and (not original.name or review.name_if_accepted(original) == original.name):
            restored = replace(self._before_hand_edits.pop(entry.key), title=entry.title)
            entries = tuple(restored if other.key == entry.key else other for other in review.listing.entries)
            review.commit(replace(review.listing, entries=entries).written_into(before), entry.key)
        else:
            review.edit(entry.key, mask)
            if entry.is_listed and review.record is not before:
                self._before_hand_edits.setdefault(entry.key, entry)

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
        ct_node = self._stored.ct_node
        stale = [entry for entry in entries if self._shown.setdefault(entry.key, _Shown()).mask is not entry.mask]
        if stale and self.node.GetParentTransformNode() is not ct_node.GetParentTransformNode():
            self.node.SetAndObserveTransformNodeID(ct_node.GetTransformNodeID())
            stale = list(entries)
        for entry in stale:
            is_new = self.node.GetSegmentation().GetSegment(entry.key) is None
            new_segment = self._described(slicer.vtkSegment(), entry) if is_new else None
            segments.write_mask(self.node, entry.key, entry.mask, self._review.ct.grid, new_segment)
            self._shown[entry.key].mask = entry.mask
        if stale:
            for entry in entries:
                self._shown[entry.key].stamp = mask_stamp(self.node, entry.key, ct_node)

    def _push_look(self, entry: Entry, selected: bool) -> None:
        self._described(self.node.GetSegmentation().GetSegment(entry.key), entry)
        shown, is_visible = self._shown[entry.key], selected or entry.state != "rejected"
        if shown.visibility != (shown.look, selected):
            self.node.GetDisplayNode().SetSegmentVisibility(entry.key, is_visible)
            shown.visibility = (shown.look, selected)

    def _described(self, in_scene: Node, entry: Entry) -> Node:
        shown = self._shown[entry.key]
        segment = segment_of(entry, self._review.listing, self._review.record)
        segment = replace(segment, scan_sha256=self._scan_sha256(), scan_place_mm=self._place_mm)
        was_accepted = entry.key in self._before_hand_edits and segment.name != shown.name == entry.name
        if was_accepted and segment_editor.is_shown_on(self.node):
            # Only its colour changes for now. An Undo that restored name and colour at once would lose the Redo.
            segment = replace(segment, name=shown.name)
        if segment != shown.look or not in_scene.GetName():
            segments.describe(in_scene, segment)
            _Logic.SetSegmentStatus(in_scene, _STATUS[entry.state])
            shown.name, shown.look = segment.name, segment
        return in_scene
