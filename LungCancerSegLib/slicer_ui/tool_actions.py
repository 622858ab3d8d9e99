"""Correcting with the mouse: which tool is in the hand, and which contour its prompts are for."""

from collections.abc import Iterator
from functools import partial

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.prompts import Click, Prompt, Split, Stroke
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui import views
from LungCancerSegLib.slicer_ui.gestures import Tool, prompt_of
from LungCancerSegLib.slicer_ui.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.mouse import Gesture, Mouse
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.overlay import Line, Overlay
from LungCancerSegLib.slicer_ui.prompt_marks import PromptMarks, gesture_line
from LungCancerSegLib.slicer_ui.prompt_queue import PromptQueue, Target
from LungCancerSegLib.slicer_ui.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.segment_actions import SegmentActions
from LungCancerSegLib.slicer_ui.signals import Notice
from LungCancerSegLib.slicer_ui.slice_view import SliceView


class ToolActions:
    def __init__(self, scene: SceneWatcher, runner: JobRunner, segmenting: SegmentActions, queue: PromptQueue) -> None:
        self.tool: Tool | None = None
        self._scene, self._runner, self._segmenting, self._queue = scene, runner, segmenting, queue
        self._opened: OpenReview | None = None
        self._new: Target | None = None
        self._selected: list[str] = []
        self._marks = PromptMarks()
        self._overlay = Overlay(self._lines_in)
        self._mouse = Mouse(self._on_gesture, self._redraw)
        self._interaction = slicer.util.VTKObservationMixin()

    @property
    def new_role(self) -> Role | None:
        return self._new.role if self._new else None

    def use(self, tool: Tool | None) -> bool:
        if tool is None:
            self.leave()
            return True
        self._segmenting.stop_picking()
        return self._segmenting.on_true_geometry(partial(self._take_up, tool))

    def leave(self) -> None:
        """Prompts that were made are still answered."""
        if self.tool or self._new:
            self.tool = self._opened = self._new = None
            self._queue.holds_views = False
            self._interaction.removeObservers()
            self._mouse.give_back()
            self._overlay.hide()
            self._scene.changed.emit()

    def start_contour(self, role: Role, tool: Tool | None) -> bool:
        def start(opened: OpenReview) -> None:
            if tool:
                self._take_up(tool, opened)
            self._opened = opened
            self._aim_at_new(Target(opened, role=role))

        self._segmenting.stop_picking()
        return self._segmenting.on_true_geometry(start)

    def aim_at_selected(self) -> None:
        self._aim_at_new(None)

    def correct(self, prompt: Prompt) -> bool:
        return self._segmenting.on_true_geometry(partial(self._add, prompt))

    def follow_review(self) -> None:
        opened = self._scene.current
        before, self._selected = self._selected, list(opened.selected) if opened else []
        # Something that the user did, such as a redo, has selected a contour.
        has_turned = self._selected != before and not self._queue.is_busy
        if self._new and (self._new.key or has_turned):
            self._new = None
        if opened is not self._opened or self._runner.activity or self._segmenting.picker.is_active:
            self.leave()
        elif opened and self.tool:
            if not (self._new or opened.listing.listed):
                self._aim_at_new(Target(opened))
            if self._marks.update(self._shown_prompts(opened), opened.ct_node, opened.review.ct.grid):
                self._redraw()

    def _aim_at_new(self, target: Target | None) -> None:
        self._queue.keep_selection()
        self._new, self._selected = target, list(target.opened.selected) if target else []

    def _take_up(self, tool: Tool, opened: OpenReview) -> None:
        self._require_free_worker()
        views.show_ct(opened.ct_node)
        if opened.segmentation_node:
            opened.segmentation_node.SetDisplayVisibility(True)
        if self.tool is None:
            self._queue.prepare(opened)
            interaction = slicer.app.applicationLogic().GetInteractionNode()
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)
            # Slicer's own mouse modes, such as window and level, take the mouse back.
            self._interaction.addObserver(interaction, interaction.InteractionModeChangedEvent, self._on_other_mode)
        self.tool, self._opened, self._queue.holds_views = tool, opened, True
        self._mouse.take()

    def _on_other_mode(self, *_event: object) -> None:
        self.leave()

    def _on_gesture(self, gesture: Gesture) -> None:
        opened = self._opened
        if opened is None or self.tool is None:
            return
        was_busy = self._queue.is_busy
        try:
            if not views.is_shown_in(opened.ct_node, gesture.view.name):
                raise InputError(_("That view does not show the CT under review."))
            self._add(prompt_of(gesture, self.tool, opened.ct_node, opened.review.ct.grid), opened)
        except InputError as error:
            self._scene.say(str(error), "error")
        else:
            self._runner.poll()
            self._scene.notice = self._scene.notice if was_busy else Notice()
            self._scene.changed.emit()

    def _add(self, prompt: Prompt, opened: OpenReview) -> None:
        self._require_free_worker()
        if not (self._new or opened.listing.listed):
            self._opened = opened
            self._aim_at_new(Target(opened))
        target = self._target(opened)
        if target is None:
            raise InputError(_("Select one contour to correct."))
        takes_away = isinstance(prompt, Split) or (isinstance(prompt, Click | Stroke) and not prompt.include)
        if takes_away and not (target.key or self._queue.waiting_for(target)):
            raise InputError(_("The new contour is still empty. Click the lesion first."))
        self._queue.add(target, prompt)

    def _target(self, opened: OpenReview) -> Target | None:
        return self._new or (Target(opened, opened.selected[0]) if len(opened.selected) == 1 else None)

    def _shown_prompts(self, opened: OpenReview) -> list[Prompt]:
        target = self._target(opened)
        return [*(target.entry.prompts if target.entry else ()), *self._queue.waiting_for(target)] if target else []

    def _require_free_worker(self) -> None:
        """A run may give a candidate's key to another lesion."""
        if self._runner.activity:
            raise InputError(_("Another job is still running. Try again when it is done."))

    def _redraw(self, view: SliceView | None = None) -> None:
        if self.tool:
            self._overlay.show(view)

    def _lines_in(self, view: SliceView) -> Iterator[Line]:
        yield from self._marks.lines_in(view.plane)
        gesture = self._mouse.gesture
        if self.tool and gesture and gesture.is_drag and gesture.view == view:
            yield gesture_line(gesture, self.tool)
