"""Correcting with the mouse: which tool is in the hand, and which contour its prompts are for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.prompts import Click, Prompt, Split, Stroke
from LungCancerSegLib.review import aiming
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool, prompt_of
from LungCancerSegLib.slicer_ui.correcting.prompt_marks import PromptMarks, gesture_line
from LungCancerSegLib.slicer_ui.correcting.prompt_queue import PromptQueue, Target
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture, Mouse
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, Overlay
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.reviewing.search_actions import SearchActions
from LungCancerSegLib.slicer_ui.state.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.state.signals import Notice


@dataclass
class _BeforeGesture:
    """What comes back if the gesture is taken back, and the `prompt` that it made."""

    new: Target | None
    selected: list[str]
    notice: Notice
    prompt: Prompt | None = None


class ToolActions:
    def __init__(self, scene: SceneWatcher, runner: JobRunner, search: SearchActions, queue: PromptQueue) -> None:
        self.tool: Tool | None = None
        self._scene, self._runner, self._search, self._queue = scene, runner, search, queue
        self._opened: OpenReview | None = None
        self._new: Target | None = None
        self._selected: list[str] = []
        self._marks = PromptMarks()
        self._overlay = Overlay(self._lines_in)
        self._mouse = Mouse(self._on_gesture, self._take_back, self.leave, self._redraw)
        self._before: _BeforeGesture | None = None

    @property
    def new_role(self) -> Role | None:
        return self._new.role if self._new else None

    def use(self, tool: Tool | None) -> bool:
        if tool is None:
            self.leave()
            return True
        self._search.stop_picking()
        return self._search.after_straightening(partial(self._take_up, tool))

    def leave(self) -> None:
        """Prompts that were made are still answered."""
        if self.tool or self._new:
            self.tool = self._opened = self._new = self._before = None
            self._queue.holds_views = False
            self._mouse.give_back()
            self._overlay.hide()
            self._scene.changed.emit()

    def start_contour(self, role: Role, tool: Tool | None) -> bool:
        def start(opened: OpenReview) -> None:
            if tool:
                self._take_up(tool, opened)
            self._opened = opened
            self._aim_at_new(Target(opened, role=role))

        self._search.stop_picking()
        return self._search.after_straightening(start)

    def aim_at_selected(self) -> None:
        self._aim_at_new(None)

    def correct(self, prompt: Prompt) -> bool:
        return self._search.after_straightening(partial(self._add, prompt))

    def follow_review(self) -> None:
        opened = self._scene.current
        before, self._selected = self._selected, list(opened.selected) if opened else []
        # Something that the user did, such as a redo, has selected a contour.
        has_turned = self._selected != before and not self._queue.is_busy
        if self._new and (self._new.key or has_turned):
            self._new = None
        if opened is not self._opened or self._runner.activity or self._search.picker.is_active:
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
        self.tool, self._opened, self._queue.holds_views = tool, opened, True
        self._mouse.take()

    def _on_gesture(self, gesture: Gesture) -> None:
        opened = self._opened
        if opened is None or self.tool is None:
            return
        was_busy = self._queue.is_busy
        before = self._before = _BeforeGesture(self._new, opened.selected, self._scene.notice)
        try:
            before.prompt = prompt_of(gesture, self.tool, opened.ct_node, opened.review.ct.grid)
            if not self._aim(before.prompt, opened):
                return
            self._add(before.prompt, opened)
        except InputError as error:
            self._scene.say(str(error), "error")
        else:
            self._runner.poll()
            self._scene.notice = self._scene.notice if was_busy else Notice()
            self._scene.changed.emit()

    def _aim(self, prompt: Prompt, opened: OpenReview) -> bool:
        """Turns to the contour that the prompt is meant for. False if that is a listed one, which is only selected."""
        target = self._target(opened)
        waiting = self._queue.waiting_for(target) if target else []
        if self._new:
            if aiming.begins_another(prompt, self._new.role, waiting):
                self._aim_at_new(Target(opened, role=self._new.role))
            return True
        if len(opened.selected) > 1:
            raise InputError(_("Select one contour to correct."))
        selected = target.entry if target else None
        meant = aiming.meant_for(prompt, opened.listing, selected, waiting)
        if isinstance(meant, str):
            self._aim_at_new(Target(opened, role=meant))
        elif meant is not selected:
            self.aim_at_selected()
            self._scene.change(lambda opened: setattr(opened, "selected", [meant.key]))
            text = _("{name} is selected now, and nothing was changed. Do it again to correct {name}.")
            self._scene.say(text.format(name=meant.label), "warning")
            return False
        return True

    def _take_back(self) -> None:
        def restore(before: _BeforeGesture, opened: OpenReview) -> None:
            if before.prompt:
                self._queue.take_back(before.prompt)
            # An earlier prompt may have begun the new contour meanwhile.
            opened.selected = [before.new.key] if before.new and before.new.key else before.selected
            self._aim_at_new(before.new)
            if before.new:
                before.new.selects = True
            self._scene.notice = before.notice

        if self._before:
            self._scene.change(partial(restore, self._before))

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
