"""What the mouse does in the slice views: the active tool, and the contour that its prompts are for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.prompts import Click, Prompt, Split, Stroke
from LungCancerSegLib.review import aiming
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.review.record import Lesion
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool, click_of, prompt_of
from LungCancerSegLib.slicer_ui.correcting.prompt_marks import PromptMarks, gesture_line
from LungCancerSegLib.slicer_ui.correcting.prompt_queue import PromptQueue, Target
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture, Mouse
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, Overlay
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.reviewing.searches import Searches
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, no_job, open_review
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.job_runner import Activity
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import Notice
from LungCancerSegLib.slicer_ui.state.straightening import after_straightening


@dataclass
class _BeforeGesture:
    """What comes back if the gesture is taken back, and the `prompt` that it made."""

    new: Target | None
    selected: list[str]
    notice: Notice
    prompt: Prompt | None = None


@dataclass
class _Pick:
    """An "Add by click", with what it takes to take it back: the selection before, its run, and the lesions after."""

    opened: OpenReview
    selected: list[str]
    activity: Activity | None = None
    outcome: tuple[Lesion, ...] | None = None


class MouseTools(Feature):
    """Takes every click in a slice view: as a prompt of the active `tool`, or as the one click of "Add by click"."""

    def __init__(self, session: Session, searches: Searches, queue: PromptQueue) -> None:
        super().__init__(session)
        self.tool: Tool | None = None
        self._searches, self._queue = searches, queue
        self._pick: _Pick | None = None
        self._opened: OpenReview | None = None
        self._new: Target | None = None
        self._selected: list[str] = []
        self._marks = PromptMarks()
        self._overlay = Overlay(self._lines_in)
        self._mouse = Mouse(self._on_gesture, self._take_back, self.leave, self._redraw)
        self._before: _BeforeGesture | None = None
        review = Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE
        self._events.on(review | Changed.JOB | Changed.TOOL | Changed.PROMPTS, self._follow_review)

    @property
    def new_role(self) -> Role | None:
        """The role of the contour that the next prompt would start, if it would start one."""
        return self._new.role if self._new else None

    @property
    def is_picking(self) -> bool:
        """Whether the next click in a slice view adds a lesion."""
        return self._pick is not None and self._mouse.is_held

    @property
    def is_click_arriving(self) -> bool:
        """Whether the button is down for "Add by click"."""
        return self.is_picking and self._mouse.gesture is not None

    def use(self, tool: Tool | None) -> bool:
        if tool is None:
            self.end_tool()
            return True
        self.stop_picking()
        return after_straightening(self._session, partial(self._activate, tool))

    def end_tool(self) -> None:
        """Ends the use of the tool. Prompts that were made are still answered."""
        if self.tool or self._new:
            self.tool = self._opened = self._new = self._before = None
            self._queue.keeps_views_still = False
            self._mouse.give_back()
            self._overlay.hide()
            self._events.send(Changed.TOOL)

    @action(
        _("Add by click"),
        _("Then click a missed lesion in a slice view, and the model outlines it."),
        needs=[open_review, no_job],
        after_corrections=True,
    )
    def start_picking(self) -> bool:
        def start(opened: OpenReview) -> None:
            self.end_tool()
            views.show_ct(opened.ct_node)
            self._await_pick(opened)

        return after_straightening(self._session, start)

    def stop_picking(self) -> None:
        if self._pick:
            self._pick = None
            self._mouse.give_back()
            self._events.send(Changed.TOOL)

    def leave(self) -> None:
        self.stop_picking()
        self.end_tool()

    def start_contour(self, role: Role, tool: Tool | None) -> bool:
        def start(opened: OpenReview) -> None:
            if tool:
                self._activate(tool, opened)
            self._opened = opened
            self._aim_at_new(Target(opened, role=role))

        self.stop_picking()
        return after_straightening(self._session, start)

    def aim_at_selected(self) -> None:
        self._aim_at_new(None)

    def correct(self, prompt: Prompt) -> bool:
        return after_straightening(self._session, partial(self._add, prompt))

    def _follow_review(self) -> None:
        opened = self._scene.current
        before, self._selected = self._selected, list(opened.selected) if opened else []
        # Something that the user did, such as a redo, has selected a contour.
        has_turned = self._selected != before and not self._queue.is_busy
        if self._new and (self._new.key or has_turned):
            self._new = None
            self._events.send(Changed.TOOL)
        if self._pick and self._pick.opened is not opened:
            self.stop_picking()
        if opened is not self._opened or self._runner.activity or self.is_picking:
            self.end_tool()
        elif opened and self.tool:
            if not (self._new or opened.listing.listed):
                self._aim_at_new(Target(opened))
            if self._marks.update(self._shown_prompts(opened), opened.ct_node, opened.review.ct.grid):
                self._redraw()

    def _aim_at_new(self, target: Target | None) -> None:
        self._queue.keep_selection()
        if target is not self._new:
            self._events.add(Changed.TOOL)
        self._new, self._selected = target, list(target.opened.selected) if target else []

    def _activate(self, tool: Tool, opened: OpenReview) -> None:
        self._runner.require_idle()
        views.show_ct(opened.ct_node)
        if opened.segmentation_node:
            opened.segmentation_node.SetDisplayVisibility(True)
        if self.tool is None:
            self._queue.prepare(opened)
        self.tool, self._opened, self._queue.keeps_views_still = tool, opened, True
        self._mouse.take()
        self._events.send(Changed.TOOL)

    def _await_pick(self, opened: OpenReview) -> None:
        self._pick = _Pick(opened, [])
        self._mouse.take()
        self._events.send(Changed.TOOL)

    def _on_pick(self, pick: _Pick, gesture: Gesture) -> None:
        def note_outcome() -> None:
            pick.outcome = pick.opened.record.lesions

        def start(opened: OpenReview) -> None:
            pick.selected = opened.selected
            click = click_of(gesture, opened.ct_node, opened.review.ct.grid)
            if listed := aiming.contour_at_click(click, opened.listing):
                opened.selected = [listed.key]
                self._scene.say(_("That lesion is already listed."))
            else:
                self._searches.start(opened, click, on_listed=note_outcome)
            pick.activity = self._runner.activity

        if gesture.include:
            self._mouse.let_go()
            self._events.add(Changed.TOOL)
            self._scene.change(start, pick.opened)
        else:
            self.stop_picking()

    def _take_back_pick(self, pick: _Pick) -> None:
        """Undoes the first half of a double click, and awaits the click again."""

        def take_back(opened: OpenReview) -> None:
            opened.retract(pick.outcome)
            opened.selected = pick.selected
            self._await_pick(opened)

        if pick.activity is self._runner.activity:
            self._runner.cancel("")
        self._scene.change(take_back, pick.opened)

    def _on_gesture(self, gesture: Gesture) -> None:
        if self._pick:
            self._on_pick(self._pick, gesture)
        elif self._opened and self.tool:
            with self._events.drawn_once():
                self._on_prompt(gesture, self.tool, self._opened)

    def _on_prompt(self, gesture: Gesture, tool: Tool, opened: OpenReview) -> None:
        was_busy = self._queue.is_busy
        before = self._before = _BeforeGesture(self._new, opened.selected, self._scene.notice)
        try:
            before.prompt = prompt_of(gesture, tool, opened.ct_node, opened.review.ct.grid)
            if not self._aim(before.prompt, opened):
                return
            self._add(before.prompt, opened)
        except InputError as error:
            self._scene.say(str(error), "error")
        else:
            self._runner.poll()
            if not was_busy:
                self._scene.say("")

    def _aim(self, prompt: Prompt, opened: OpenReview) -> bool:
        """Turns to the contour that the prompt is meant for. False if that is a listed one, which is only selected."""
        target = self._target(opened)
        waiting = self._queue.waiting_for(target) if target else []
        if self._new:
            if aiming.begins_another_node(prompt, self._new.role, waiting):
                self._aim_at_new(Target(opened, role=self._new.role))
            return True
        if len(opened.selected) > 1:
            raise InputError(_("Select one contour to correct."))
        selected = target.entry if target else None
        meant = aiming.target_of_prompt(prompt, opened.listing, selected, waiting)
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
            self._scene.say(before.notice.text, before.notice.tone)

        if self._pick:
            self._take_back_pick(self._pick)
        elif self._before:
            self._scene.change(partial(restore, self._before))

    def _add(self, prompt: Prompt, opened: OpenReview) -> None:
        self._runner.require_idle()  # a run may give a candidate's key to another lesion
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

    def _redraw(self, view: SliceView | None = None) -> None:
        if self.tool:
            self._overlay.show(view)

    def _lines_in(self, view: SliceView) -> Iterator[Line]:
        yield from self._marks.lines_in(view.plane)
        gesture = self._mouse.gesture
        if self.tool and gesture and gesture.is_drag and gesture.view == view:
            yield gesture_line(gesture, self.tool)
