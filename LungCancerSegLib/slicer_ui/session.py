"""Which case is open, kept in step with the scene."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui import settings, views
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.geometry import Node, ct_of, is_in_scene
from LungCancerSegLib.slicer_ui.store import Store

CT_CLASS = "vtkMRMLScalarVolumeNode"

Tone = Literal["plain", "good", "warning", "error"]

_SETTLE_MS = 60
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
    text: str = ""
    tone: Tone = "plain"


class Session:
    """The scene's events only start a timer. All work is done after them, when no node is half made or half gone."""

    def __init__(self) -> None:
        self.ct_node: Node = None
        self.case: Case | None = None
        self.notice = Notice()
        self.listeners: list[Callable[[], None]] = []
        self._cases: list[Case] = []
        self._before_import: list[Node] | None = []
        self._seen_ids: set[str] = set()
        self._shown: Node = None
        self._watched = slicer.util.VTKObservationMixin()
        self._watched_nodes: list[Node] = []
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._on_timer)
        self._observers = slicer.util.VTKObservationMixin()
        self._observers.addObserver(slicer.mrmlScene, _SCENE.StartImportEvent, self._on_import)
        for event in _SCENE_EVENTS:
            self._observers.addObserver(slicer.mrmlScene, event, self.schedule)
        for composite in views.composites():
            self._observers.addObserver(composite, "ModifiedEvent", self.schedule)

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    def choose(self, ct_node: Node) -> None:
        self.ct_node = ct_node
        self.schedule()

    def follow_new_volume(self) -> bool:
        """Chooses a new or reviewed volume that the slice views turn to, so that no other scan's contours lie on it."""
        before, shown = self._shown, views.shown_ct()
        self._shown, self._seen_ids = shown, set(filter(slicer.mrmlScene.GetNodeByID, self._seen_ids))
        if shown is before or not _is_usable(shown) or (shown.GetID() in self._seen_ids and not _is_reviewed(shown)):
            return False
        self._seen_ids.add(shown.GetID())
        if self.ct_node and views.is_shown(self.ct_node):
            return False
        self.choose(shown)
        return True

    def schedule(self, *_event: object) -> None:
        if not self._timer.isActive():
            self._timer.start(_SETTLE_MS)

    def settle(self, thorough: bool = False) -> None:
        """Takes in whatever has happened to the scene."""
        self._open_case()
        if self.case:
            self._pull(self.case, thorough)
            self.case.publish()
        self.announce()

    def act(self, action: Callable[[Case], object], case: Case | None = None, thorough: bool = False) -> bool:
        """Changes the open case, or the one given, after taking in its hand edits. Returns whether that worked.

        Nothing is done if the open case turns out to be another than the user was looking at.
        A given case gets a result, which can be long, so the panel lists it in a turn of its own.
        """
        seen, tell = self.case, self.schedule if case else self.announce
        self._open_case()
        case = case or (seen if seen is self.case else None)
        worked = False
        if case and case.rebind():
            self.notice = Notice()
            self._pull(case, thorough)
            try:
                action(case)
                worked = True
            except InputError as error:
                self.notice = Notice(str(error), "error")
            case.publish()
            if case is not self.case:
                views.show_only(self.case.mirror.node if self.case else None)
        tell()
        return worked

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.notice = Notice(text, tone)
        self.schedule()

    def announce(self) -> None:
        self._watch()
        for listener in self.listeners:
            listener()

    def close(self) -> None:
        self._timer.stop()
        self._timer.blockSignals(True)  # Reload only hides the old widgets, whose selector still calls `choose`
        self._observers.removeObservers()
        self._watched.removeObservers()
        self.listeners.clear()
        self.ct_node, self.case, self._cases, self._watched_nodes = None, None, [], []

    def _on_timer(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            self.schedule()
        else:
            self.settle()

    def _on_import(self, *_event: object) -> None:
        self._before_import = list(slicer.util.getNodesByClass(CT_CLASS))
        self.schedule()

    def _pull(self, case: Case, thorough: bool) -> None:
        case.review.reviewer = settings.reviewer()
        if news := case.mirror.pull(thorough):
            self.notice = Notice(news, "warning")

    def _open_case(self) -> None:
        if self._before_import is not None:
            self._seen_ids = {node.GetID() for node in slicer.util.getNodesByClass(CT_CLASS)}
            self.ct_node = _likeliest_ct(self._before_import) or self.ct_node
            self._before_import, self._shown = None, views.shown_ct()
        if not is_in_scene(self.ct_node):
            self.ct_node = _likeliest_ct()
        self._cases = [c for c in self._cases if is_in_scene(c.ct_node) and (c.store.node or c.rebind())]
        case = next((case for case in self._cases if case.ct_node is self.ct_node and case.rebind()), None)
        if case is None and self.ct_node and (ct := ct_of(self.ct_node)):
            case = Case.open(self.ct_node, ct)
            self._cases.append(case)
        if case is not self.case:
            self.notice = Notice(_farewell(self.case) or (case.remark if case else ""), "warning")
            self.case = case
            views.show_only(case.mirror.node if case else None)

    def _watch(self) -> None:
        nodes = [self.ct_node, *((self.case.mirror.node, self.case.scoring.node) if self.case else ())]
        if nodes != self._watched_nodes:
            self._watched.removeObservers()
            self._watched_nodes = nodes
            for node in filter(None, nodes):
                for event in _CT_EVENTS if node is self.ct_node else _SEGMENTATION_EVENTS:
                    self._watched.addObserver(node, event, self.schedule)


def _is_usable(node: Node) -> bool:
    return is_in_scene(node) and node.GetClassName() == CT_CLASS and not node.GetHideFromEditors()


def _is_reviewed(ct_node: Node) -> bool:
    return any(store.ct_node is ct_node for store in Store.all())


def _likeliest_ct(other_than: Collection[Node] = ()) -> Node:
    """One that has a review, else the one on the screen."""
    nodes = [views.shown_ct(), *slicer.util.getNodesByClass(CT_CLASS)]
    usable = [node for node in nodes if _is_usable(node) and node not in other_than]
    return next(filter(_is_reviewed, usable), usable[0] if usable else None)


def _farewell(case: Case | None) -> str:
    if case and not is_in_scene(case.ct_node) and is_in_scene(case.store.node) and case.mirror.node:
        return _("The reviewed CT was deleted. Its contours are still in the Segmentations module.")
    return ""
