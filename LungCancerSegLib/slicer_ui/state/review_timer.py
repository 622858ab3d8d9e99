"""Noticing that the reviewer is at work, for the review's active time."""

import time

import slicer

from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene, single_shot_timer
from LungCancerSegLib.slicer_ui.state.events import ANYTHING
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher

_MODULES = ("LungCancerSeg", "SegmentEditor")
_QUIET_S = 0.5
_STORE_AFTER_MS = 5000


class ReviewTimer:
    """Counts actions, scrolling and mouse moves, in the panel and in Segment Editor, once there is a list."""

    def __init__(self, scene: SceneWatcher) -> None:
        self._scene = scene
        self._timed = scene.current
        self._moved_at = 0.0
        # Slicer does not announce that it is about to save a scene, so the time is put there every few seconds.
        self._store_timer = single_shot_timer(self._store)
        self._observers = slicer.util.VTKObservationMixin()
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            self._observers.addObserver(view, "ModifiedEvent", self._on_movement)
        for crosshair in slicer.util.getNodesByClass("vtkMRMLCrosshairNode"):
            self._observers.addObserver(crosshair, crosshair.CursorPositionModifiedEvent, self._on_movement)
        scene.events.on(ANYTHING, self._tick)

    def close(self) -> None:
        self._observers.removeObservers()
        self._store_timer.stop()
        self._timed = None

    def _tick(self) -> None:
        opened = self._scene.current
        counts = opened and (opened.listing.runs or opened.listing.entries) and _selected_module() in _MODULES
        if self._timed and not (counts and opened is self._timed):
            self._timed.review.clock.pause()
        self._timed = opened
        if opened and counts:
            opened.review.clock.tick()
            if not self._store_timer.isActive():
                self._store_timer.start(_STORE_AFTER_MS)

    def _on_movement(self, _node: Node, _event: str) -> None:
        if time.monotonic() - self._moved_at > _QUIET_S:
            self._moved_at = time.monotonic()
            self._tick()

    def _store(self) -> None:
        opened = self._scene.current
        if opened and is_in_scene(opened.stored.node) and not slicer.mrmlScene.IsBatchProcessing():
            opened.review.record_time()
            opened.store()


def _selected_module() -> str:
    """The name of the module that is shown, or empty without a window."""
    window = slicer.util.mainWindow()
    return str(window.moduleSelector().selectedModule) if window else ""
