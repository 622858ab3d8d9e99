"""What the mouse does in the slice views: the active tool, and the contour that its prompts are for."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import HeldBack, InputError
from LungCancerSegLib.pipeline.prompts import Click, Prompt, Split, Stroke
from LungCancerSegLib.review import aiming
from LungCancerSegLib.review.aiming import Instruction
from LungCancerSegLib.review.hand_edits import BRUSH_SIZES_MM, BrushStroke, next_brush_mm
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.review.record import Lesion
from LungCancerSegLib.slicer_ui.correcting.gestures import BRUSHES, Tool, brush_stroke_of, click_of, prompt_of
from LungCancerSegLib.slicer_ui.correcting.prompt_marks import PromptMarks, brush_circle, brush_tint, gesture_line
from LungCancerSegLib.slicer_ui.correcting.prompt_queue import PromptQueue, Target
from LungCancerSegLib.slicer_ui.correcting.slice_strip import SliceStrip
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture, Mouse
from LungCancerSegLib.slicer_ui.mrml.overlay import Overlay, Shape
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.reviewing.searches import Searches
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, no_job, open_review
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.job_runner import Activity
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import Notice
from LungCancerSegLib.slicer_ui.state.straightening import after_straightening

_FIRST_BRUSH_MM = 8
_PICK_HINT = _("Click the lesion in a slice view. Esc cancels.")
_HINTS: dict[Tool, str] = {
    "click": _("Click to include, right-click to exclude. Esc leaves."),
    "outline": _("Drag round the lesion on one slice. Esc leaves."),
    "box": _("Drag a box for the contour to stay in. Esc leaves."),
    "split": _("Drag a line across where two parts join. Esc leaves."),
    "brush": _("Drag to paint, right-drag to erase. Wheel: slices. Shift+wheel: size ({mm:.3g} mm)."),
    "eraser": _("Drag to erase. Wheel: slices. Shift+wheel: size ({mm:.3g} mm)."),
}
_NEW_BY_HAND_HINT = _("Drag to paint the new contour. Wheel: slices. Shift+wheel: size ({mm:.3g} mm).")


@dataclass
class _BeforeGesture:
    """What comes back if the gesture is taken back, and the `prompt` that it made."""

    new: Target | None
    selected: list[str]
    notice: Notice
    offered: Instruction | None
    prompt: Instruction | None = None


@dataclass
class _Pick:
    """An "Add by click", with what it takes to take it back: the selection before, its run, and the lesions after."""

    opened: OpenReview
    selected: list[str]
    activity: Activity | None = None
    outcome: tuple[Lesion, ...] | None = None


class MouseTools(Feature):
    """Takes every click in a slice view: for the active `tool`, or as the one click of "Add by click"."""

    def __init__(self, session: Session, searches: Searches, queue: PromptQueue, strip: SliceStrip) -> None:
        super().__init__(session)
        self.tool: Tool | None = None
        self._searches, self._queue, self._strip = searches, queue, strip
        self._pick: _Pick | None = None
        self._opened: OpenReview | None = None
        self._new: Target | None = None
        self._selected: list[str] = []
        self._strokes: list[BrushStroke] = []
        self._brush_mm: float = _FIRST_BRUSH_MM
        self._marks = PromptMarks()
        self._overlay = Overlay(self._shapes_in)
        self._mouse = Mouse(self._on_gesture, self._take_back, self.leave, self._redraw)
        self._before: _BeforeGesture | None = None
        self._offered: Instruction | None = None
        """The last prompt, if it lay far from the contour. The same again begins a new contour."""
        review = Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE
        self._events.on(review | Changed.JOB | Changed.TOOL | Changed.PROMPTS, self._follow_review)

    @property
    def new_role(self) -> Role | None:
        """The role of the contour that the next prompt would start, if it would start one."""
        return self._new.role if self._new else None

    @property
    def brush_mm(self) -> float:
        """The diameter of the brush and the eraser. A value that is set is held within `BRUSH_SIZES_MM`."""
        return self._brush_mm

    @brush_mm.setter
    def brush_mm(self, diameter_mm: float) -> None:
        before, self._brush_mm = self._brush_mm, max(BRUSH_SIZES_MM[0], min(diameter_mm, BRUSH_SIZES_MM[-1]))
        if self._brush_mm != before:
            self._redraw()
            self._events.send(Changed.TOOL)

    @property
    def hint(self) -> str:
        """One line on what the mouse does now. It is empty while Slicer has the mouse."""
        if self.is_picking:
            return _PICK_HINT
        if self.tool == "click" and self.new_role:
            return (
                _("Click the middle of the node.") if self.new_role == "node" else _("Click the middle of the lesion.")
            )
        hint = _NEW_BY_HAND_HINT if self.tool == "brush" and self.new_role else _HINTS[self.tool] if self.tool else ""
        return hint.format(mm=self.brush_mm)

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
            if self._offered:
                self._scene.say("")
            self.tool = self._opened = self._new = self._before = self._offered = None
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
            has_changed = self._marks.update(self._shown_prompts(opened), opened.ct_node, opened.review.ct.grid)
            strokes, self._strokes = (
                self._strokes,
                [each for each in self._waiting(opened) if isinstance(each, BrushStroke)],
            )
            if has_changed or strokes != self._strokes:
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
        if self.tool in (None, *BRUSHES) and tool not in BRUSHES:
            self._queue.prepare(opened)
        self.tool, self._opened, self._queue.keeps_views_still = tool, opened, True
        self._mouse.take()
        self._mouse.resize_brush = self._resize_brush if tool in BRUSHES else None
        self._redraw()
        self._events.send(Changed.TOOL)

    def _resize_brush(self, larger: bool) -> None:
        self.brush_mm = next_brush_mm(self.brush_mm, larger)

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
        before = self._before = _BeforeGesture(self._new, opened.selected, self._scene.notice, self._offered)
        try:
            before.prompt = self._instruction_of(gesture, tool, opened)
            if not self._aim_or_offer(before.prompt, opened):
                return
            if not was_busy:
                self._scene.say("")
            self._add(before.prompt, opened)
        except InputError as error:
            self._scene.say(str(error), "error")
        else:
            self._runner.poll()

    def _instruction_of(self, gesture: Gesture, tool: Tool, opened: OpenReview) -> Instruction:
        if tool in BRUSHES:
            return brush_stroke_of(gesture, tool, self.brush_mm, opened.ct_node, opened.review.ct.grid)
        return prompt_of(gesture, tool, opened.ct_node, opened.review.ct.grid)

    def _aim_or_offer(self, prompt: Instruction, opened: OpenReview) -> bool:
        """As `_aim`. For a distant prompt it offers a new contour, which the same prompt again begins."""
        offered, self._offered = self._offered, None
        try:
            return self._aim(prompt, opened)
        except HeldBack as offer:
            if aiming.repeats(prompt, offered):
                self._aim_at_new(Target(opened, role=self.new_role or "primary"))
                return True
            self._offered = prompt
            self._scene.say(str(offer), "warning")
            return False

    def _aim(self, prompt: Instruction, opened: OpenReview) -> bool:
        """Turns to the contour that the prompt is meant for. False if that is a listed one, which is only selected."""
        target, waiting = self._target(opened), self._waiting(opened)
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
            self._offered = before.offered
            if before.new:
                before.new.selects = True
            self._scene.say(before.notice.text, before.notice.tone)

        if self._pick:
            self._take_back_pick(self._pick)
        elif self._before:
            self._scene.change(partial(restore, self._before))

    def _add(self, prompt: Instruction, opened: OpenReview) -> None:
        self._runner.require_idle()  # a run may give a candidate's key to another lesion
        if not (self._new or opened.listing.listed):
            self._opened = opened
            self._aim_at_new(Target(opened))
        target = self._target(opened)
        if target is None:
            raise InputError(_("Select one contour to correct."))
        takes_away = isinstance(prompt, Split) or (
            isinstance(prompt, Click | Stroke | BrushStroke) and not prompt.include
        )
        if takes_away and not (target.key or self._queue.waiting_for(target)):
            raise InputError(_("The new contour is still empty. Mark the lesion first."))
        self._queue.add(target, prompt)

    def _target(self, opened: OpenReview) -> Target | None:
        return self._new or (Target(opened, opened.selected[0]) if len(opened.selected) == 1 else None)

    def _waiting(self, opened: OpenReview) -> list[Instruction]:
        target = self._target(opened)
        return self._queue.waiting_for(target) if target else []

    def _shown_prompts(self, opened: OpenReview) -> list[Prompt]:
        target = self._target(opened)
        if target is None or self.tool in BRUSHES:
            return []
        waiting = (each for each in self._waiting(opened) if not isinstance(each, BrushStroke))
        return [*(target.entry.prompts if target.entry else ()), *waiting]

    def _redraw(self, view: SliceView | None = None) -> None:
        if self.tool:
            self._overlay.show(view)

    def _shapes_in(self, view: SliceView) -> Iterator[Shape]:
        tool, opened, pointer = self.tool, self._opened, self._mouse.pointer
        gesture = self._mouse.gesture if self._mouse.gesture and self._mouse.gesture.view == view else None
        if not (tool and opened):
            return
        yield from self._marks.lines_in(view.plane)
        yield from (brush_tint(stroke, opened.ct_node) for stroke in self._strokes)
        if tool not in BRUSHES:
            if gesture and gesture.is_drag:
                yield gesture_line(gesture, tool)
            return
        if gesture:
            with suppress(InputError):  # the user is told when the stroke ends
                stroke = brush_stroke_of(gesture, tool, self.brush_mm, opened.ct_node, opened.review.ct.grid)
                yield brush_tint(stroke, opened.ct_node)
        if pointer and pointer.view == view and not self._strip.is_hovered:
            yield brush_circle(pointer.pixel, self.brush_mm / view.plane.pixel_mm, pointer.include and tool == "brush")
