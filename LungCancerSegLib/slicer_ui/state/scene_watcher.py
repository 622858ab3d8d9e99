"""Which review is open, kept in step with the scene. Every change to a review passes through here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.record import Fingerprint
from LungCancerSegLib.slicer_ui.mrml import segment_editor, sequences, views
from LungCancerSegLib.slicer_ui.mrml.geometry import volume_of
from LungCancerSegLib.slicer_ui.mrml.pet_nodes import is_dicom_pet, may_be_pet
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS, Node, is_in_scene, single_shot_timer
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import NOTHING, Changed, Events
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

Tone = Literal["plain", "good", "warning", "error"]

NO_CT = _("Load a chest CT first.")
OTHER_CT_OPENED = _("Another CT has just been opened, so nothing was done.")

_DELAY_MS = 60
_SCENE, _CT, _SEGMENTS = slicer.vtkMRMLScene, slicer.vtkMRMLScalarVolumeNode, slicer.vtkSegmentation
_SCENE_EVENTS = (_SCENE.NodeAddedEvent, _SCENE.NodeRemovedEvent, _SCENE.EndBatchProcessEvent)
_CT_EVENTS = ("ModifiedEvent", _CT.ImageDataModifiedEvent, _CT.TransformModifiedEvent)
_SEGMENTATION_EVENTS = (
    "ModifiedEvent",
    _CT.TransformModifiedEvent,
    _SEGMENTS.SourceRepresentationModified,
    _SEGMENTS.ContainedRepresentationNamesModified,
    _SEGMENTS.SegmentAdded,
    _SEGMENTS.SegmentRemoved,
    _SEGMENTS.SegmentModified,
)


@dataclass(frozen=True)
class Notice:
    """The status: what the user is told about the last thing that happened."""

    text: str = ""
    tone: Tone = "plain"


class SceneWatcher:
    """Holds the open review and the status, and sends the `events` about them and about the scene.

    Slicer's own events only start a timer. All work is done after them, when no node is half made or half gone.
    """

    def __init__(self) -> None:
        self.ct_node: Node = None
        self.current: OpenReview | None = None
        self.notice = Notice()
        self.events = Events()
        self._announced: dict[Changed, object] = {}
        self._seen_in_scene = NOTHING
        self._reviews: list[OpenReview] = []
        self._before_import: list[Node] | None = []
        self._seen_ids: set[str] = set()
        self._shown: Node = None
        self._segmentation: Node = None
        self._overlaid: Node = None
        self._watched = slicer.util.VTKObservationMixin()
        self._watched_nodes: list[Node] = []
        self._timer = single_shot_timer(self._on_timer)
        self._observers = slicer.util.VTKObservationMixin()
        self._observers.addObserver(slicer.mrmlScene, _SCENE.StartImportEvent, self._on_import)
        for event in _SCENE_EVENTS:
            self._observers.addObserver(slicer.mrmlScene, event, self.synchronise_soon)
        for composite in views.composites():
            self._observers.addObserver(composite, "ModifiedEvent", self.synchronise_soon)
        self.synchronise_soon()

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    @property
    def planning(self) -> OpenReview | None:
        """The linked review of the image that the IGTVs lie on."""
        return self.linked_review_on(self.current.record.planning_key) if self.current else None

    def linked_reviews(self, review: OpenReview) -> list[OpenReview]:
        """All reviews that share this one's record, itself included."""
        return [other for other in self._reviews if other.is_linked_with(review)]

    def linked_review_on(self, image_key: str | None) -> OpenReview | None:
        linked_reviews = self.linked_reviews(self.current) if self.current else []
        return next((other for other in linked_reviews if other.listing.image_key == image_key), None)

    def review_of(self, ct_node: Node, frame: str = "") -> OpenReview | None:
        """The review of a volume or of a frame of a sequence, shown or not. None if it holds no image."""
        review = next((r for r in self._reviews if r.ct_node is ct_node and r.frame == frame and r.reload_ct()), None)
        if review or not is_in_scene(ct_node):
            return review
        node = sequences.frame_node(ct_node, frame) if frame else ct_node
        if not (ct := node and volume_of(node)):
            return None
        review = OpenReview.of(ct_node, frame, ct, self._reviews)
        is_first, own = not self.linked_reviews(review), review.stored
        self._reviews = [*(r for r in self._reviews if not (own.node and r.stored.node is own.node)), review]
        if is_first and len(review.record.images) > 1:
            for stored in ReviewNode.all():
                if stored.holder is own.holder and stored.node is not own.node:
                    self.review_of(stored.ct_node, stored.frame)
        return review

    def turn_to(self, ct_node: Node, frame: str = "") -> None:
        """Opens another image of the same 4D-CT, which the views show at the same place."""
        if frame:
            sequences.show_frame(ct_node, frame)
        if is_in_scene(self.ct_node):
            views.exchange(self.ct_node, ct_node)
        self.choose(ct_node)

    def show_image(self, image_key: str | None) -> None:
        """Turns to the linked review of that image, if its volume is still there."""
        linked = self.linked_review_on(image_key)
        if linked and linked is not self.current and linked.reload_ct():
            self.turn_to(linked.ct_node, linked.frame)

    def choose(self, ct_node: Node) -> None:
        self._note_import()
        self._note_shown()
        self.ct_node = ct_node
        self.synchronise()

    def synchronise(self, changes: Changed = Changed.SCENE) -> None:
        """Takes in whatever has happened to the scene."""
        with self.events.held():
            before = self.current
            self._open_review()
            if self.current:
                self._pull(self.current, thorough=False)
                self._publish(self.current, catch_up=self.current is before)
            self._announce(changes)

    def change(
        self, action: Callable[[OpenReview], object], review: OpenReview | None = None, thorough: bool = False
    ) -> bool:
        """Takes in hand edits, runs the action on the open review or the one given, and writes the outcome back.

        Returns whether that worked; if not, the status says why. Nothing is done if the open review turns out to be
        another than the user was looking at. `thorough` also finds edits by scripts that raise no event.
        """
        with self.events.held():
            seen = self.current
            self._open_review()
            review = review or (self.current if seen in (self.current, None) else None)
            if review and review.reload_ct():
                worked = self._apply(action, review, thorough)
            else:
                worked = self.refuse(OTHER_CT_OPENED if self.current else NO_CT)
            self._announce(self._seen_in_scene & Changed.SCENE)
        return worked

    def say(self, text: str, tone: Tone = "plain") -> None:
        """Sets the status."""
        before, self.notice = self.notice, Notice(text, tone)
        self.events.send(NOTHING if self.notice == before else Changed.STATUS)

    def refuse(self, error: str) -> bool:
        """Shows the error, and returns False for the action to return."""
        self.say(error, "error")
        return False

    def close(self) -> None:
        self._timer.stop()
        self._timer.blockSignals(True)  # Reload only hides the old widgets, whose selector still chooses
        self._observers.removeObservers()
        self._watched.removeObservers()
        self.ct_node = self.current = self._shown = self._segmentation = self._overlaid = None
        self._reviews, self._watched_nodes, self._announced = [], [], {}

    def _apply(self, action: Callable[[OpenReview], object], review: OpenReview, thorough: bool) -> bool:
        self.say("")
        self._pull(review, thorough)
        before = review.record
        try:
            action(review)
        except InputError as error:
            return self.refuse(str(error))
        finally:
            self._publish(review)
            if review.record is not before:
                review.sync.end_hand_edits()
                self.events.add(Changed.RECORD)
            if review is not self.current:
                self._show_only_current()
        return True

    def synchronise_soon(self, *_event: object) -> None:
        self._schedule(Changed.SCENE)

    def _schedule(self, changes: Changed = NOTHING) -> None:
        self._seen_in_scene |= changes
        if not self._timer.isActive():
            self._timer.start(_DELAY_MS)

    def _on_watched(self, node: Node, _event: str) -> None:
        # Another frame of a sequence must be opened before the user can click on it.
        if self.current and self.current.frame and self.current.frame != sequences.selected_frame(self.current.ct_node):
            self._timer.start(0)
        if node is self._segmentation:
            self._schedule(Changed.DISPLAY)
        else:
            self._schedule(Changed.SCENE if node.IsA(CT_CLASS) else Changed.REFERENCE)

    def _on_timer(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            self._schedule()
        else:
            changes, self._seen_in_scene = self._seen_in_scene, NOTHING
            self.synchronise(changes)

    def _on_import(self, *_event: object) -> None:
        self._before_import = list(slicer.util.getNodesByClass(CT_CLASS))
        self.synchronise_soon()

    def _pull(self, review: OpenReview, thorough: bool) -> None:
        for each in self.linked_reviews(review) or [review]:
            each.review.reviewer = settings.reviewer()
            if warning := each.sync.pull(thorough):
                self.say(warning, "warning")

    def _publish(self, review: OpenReview, catch_up: bool = False) -> None:
        """Writes the review and its linked ones to the scene. With `catch_up`, one deferred segmentation is made."""
        review.publish()
        others = [other for other in self.linked_reviews(review) if other is not review]
        due = [other for other in others if other.sync.is_deferred and other.listing.listed]
        for other in others:
            if not other.sync.is_deferred or (catch_up and other in due[:1]):
                had_node = other.segmentation_node
                other.publish()
                if other is not self.current:
                    other.sync.forget_hand_edits()
                    if other.segmentation_node and not had_node:
                        other.segmentation_node.SetDisplayVisibility(other.segmentation_node is self._overlaid)
        if due and review.is_linked_with(self.current):
            self._schedule()

    def _open_review(self) -> None:
        self._note_import()
        self._follow_views()
        if not is_in_scene(self.ct_node):
            self.ct_node = _likeliest_ct()
        elif is_dicom_pet(self.ct_node):  # the selector takes the first volume that is loaded
            self.ct_node = _likeliest_ct() or self.ct_node
        self._reviews = [r for r in self._reviews if is_in_scene(r.ct_node) and (r.stored.node or r.reload_ct())]
        review = self.review_of(self.ct_node, _shown_frame(self.ct_node)) if self.ct_node else None
        if review is not self.current:
            if review and self.current and review.is_linked_with(self.current):
                _continue_on(review, self.current)
            if review:
                for other in self._reviews:
                    review.review.follow_scan(other.listing)
            self.say(_deleted_ct_message(self.current) or (review.warning if review else ""), "warning")
            self.current = review
            self._show_only_current()

    def _show_only_current(self) -> None:
        review = self.current
        self._overlaid = self._igtvs_to_overlay()
        views.show_only(review.stored if review else None, self._overlaid)
        segment_editor.follow_review(review.segmentation_node if review else None, self.ct_node)

    def _igtvs_to_overlay(self) -> Node:
        """The segmentation with the IGTVs, to outline on every phase. None if it holds more than them."""
        planning = self.planning
        if planning and all(entry.igtv_of and entry.is_kept for entry in planning.listing.listed):
            return None if planning.frame else planning.segmentation_node
        return None

    def _note_import(self) -> None:
        if self._before_import is not None:
            self._seen_ids = {node.GetID() for node in slicer.util.getNodesByClass(CT_CLASS)}
            self.ct_node = _likeliest_ct(self._before_import) or self.ct_node
            self._before_import, self._shown = None, views.shown_ct()

    def _note_shown(self) -> bool:
        """Whether the slice views have turned to a volume that is new or has a review."""
        before, shown = self._shown, views.shown_ct()
        self._shown, self._seen_ids = shown, set(filter(slicer.mrmlScene.GetNodeByID, self._seen_ids))
        if shown is before or not is_usable(shown):
            return False
        is_new = shown.GetID() not in self._seen_ids
        self._seen_ids.add(shown.GetID())
        return is_new or _is_reviewed(shown)

    def _follow_views(self) -> None:
        """Opens the review of the volume on the screen, so that no other scan's contours lie on it."""
        if self._segmentation and not is_in_scene(self._segmentation) and is_in_scene(self.ct_node):
            # Segment Editor has moved on to another segmentation, and turned the views to that one's CT.
            self._show_only_current()
            views.show_ct(self.ct_node)
        if self._note_shown() and not (is_in_scene(self.ct_node) and views.is_shown(self.ct_node)):
            self.ct_node = self._shown

    def _announce(self, changes: Changed) -> None:
        """Watches the open review's nodes, and sends these events with those for whatever else has changed."""
        if self._overlaid is not self._igtvs_to_overlay():
            self._show_only_current()
        before, self._segmentation = self._segmentation, self.current.segmentation_node if self.current else None
        if self._segmentation is not before:
            segment_editor.follow_review(self._segmentation, self.ct_node)
        nodes = [self.ct_node, self._segmentation, self.current.reference.node if self.current else None]
        if nodes != self._watched_nodes:
            self._watched.removeObservers()
            self._watched_nodes = nodes
            for node in filter(None, nodes):
                for event in _CT_EVENTS if node is self.ct_node else _SEGMENTATION_EVENTS:
                    self._watched.addObserver(node, event, self._on_watched)
        state: dict[Changed, object] = {Changed.REVIEW: (self.current, self.ct_node)}
        if opened := self.current:
            state[Changed.RECORD] = opened.record
            state[Changed.SELECTION] = list(opened.selected)
            state[Changed.REFERENCE] = opened.reference.state
        for change, now in state.items():
            if now != self._announced.get(change):
                changes |= change
        self._announced = state
        self.events.send(changes)


def is_usable(node: Node) -> bool:
    is_volume = is_in_scene(node) and node.GetClassName() == CT_CLASS and not node.GetHideFromEditors()
    return is_volume and (_is_reviewed(node) or not may_be_pet(node))


def _shown_frame(ct_node: Node) -> str:
    """The frame that the volume's sequence is at, or empty unless the volume really holds it."""
    frame = sequences.selected_frame(ct_node)
    node = frame and sequences.frame_node(ct_node, frame)
    own, shown = (volume_of(node), volume_of(ct_node)) if node else (None, None)
    return frame if own and shown and Fingerprint.of(own).matches(Fingerprint.of(shown)) else ""


def _continue_on(review: OpenReview, before: OpenReview) -> None:
    """Gives another image of the 4D-CT the same look, with the same lesion selected."""
    pairs = [{lesion.key, lesion.igtv_of} for lesion in review.record.igtvs]
    keys = set(before.selected).union(*(pair for pair in pairs if not pair.isdisjoint(before.selected)))
    listed = [entry.key for entry in review.listing.listed]
    same = [key for key in listed if key in before.selected]
    review.selected = same or [key for key in listed if key in keys]
    if is_in_scene(before.ct_node):
        views.exchange(before.ct_node, review.ct_node)
    if before.segmentation_node and review.segmentation_node:
        views.copy_look(before.segmentation_node, review.segmentation_node)


def _is_reviewed(ct_node: Node) -> bool:
    return any(stored.ct_node is ct_node for stored in ReviewNode.all())


def _likeliest_ct(other_than: Collection[Node] = ()) -> Node:
    """The CT to open unasked: one that has a review, else the one on the screen."""
    nodes = [views.shown_ct(), *slicer.util.getNodesByClass(CT_CLASS)]
    usable = [node for node in nodes if is_usable(node) and node not in other_than]
    return next(filter(_is_reviewed, usable), usable[0] if usable else None)


def _deleted_ct_message(review: OpenReview | None) -> str:
    if review and not is_in_scene(review.ct_node) and is_in_scene(review.stored.node) and review.segmentation_node:
        return _("The reviewed CT was deleted. Its contours are still in the Segmentations module.")
    return ""
