"""Prompts on their way to the corrector, and brush strokes among them: each on the contour that the one before left."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Prompt
from LungCancerSegLib.review.aiming import Instruction, repeats
from LungCancerSegLib.review.hand_edits import BrushStroke
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.review.phases.phase_rules import image_of_step
from LungCancerSegLib.review.record import Lesion, Record
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.slicer_ui.correcting.change_flash import ChangeFlash
from LungCancerSegLib.slicer_ui.mrml.scene import is_in_scene, single_shot_timer
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import Notice
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job

_UNSEEN_MS = 40
"""A key that was pressed while an answer was being drawn arrives within this time."""
_HELD_BACK = _("Nothing was changed. If you mean it, do it again.")
_SPLIT_OFF = _("The other part is listed as a candidate of its own.")


@dataclass(eq=False)
class Target:
    """The contour that a prompt was made for. A new one has a `role`, and gets its `key` with its first answer."""

    opened: OpenReview
    key: str = ""
    role: Role = "primary"
    selects: bool = True

    @property
    def entry(self) -> Entry | None:
        return self.opened.listing.entry(self.key)

    def is_same(self, other: "Target") -> bool:
        return self is other or (self.opened is other.opened and self.key == other.key != "")


@dataclass(eq=False)
class _Queued:
    """A prompt in the queue. `undone` is what redo offered before it, and `outcome` the lesions after its answer.

    `held` is the prompt that was held back just before it, if any.
    """

    target: Target
    prompt: Instruction
    undone: list["_Queued | None"] = field(default_factory=list)
    held: "_Queued | None" = None
    outcome: tuple[Lesion, ...] | None = None
    was_retried: bool = False

    @property
    def is_confirmed(self) -> bool:
        return bool(self.held and self.held.target.is_same(self.target) and repeats(self.prompt, self.held.prompt))


class PromptQueue(Feature):
    """Sends prompts to the worker in turn. Undo and redo pass through here, as a waiting prompt is the newest step."""

    def __init__(self, session: Session, flash: ChangeFlash) -> None:
        super().__init__(session)
        self._flash = flash
        self.keeps_views_still = False
        """Whether undo and redo leave the views where the user is working on the selected contour."""
        self._waiting: deque[_Queued] = deque()
        self._newest: _Queued | None = None
        self._held: _Queued | None = None
        self._job: Job | None = None
        self._undone: list[_Queued | None] = []
        """What redo brings back, newest last: a prompt that was withdrawn, or None for a step of the history."""
        self._undone_from: tuple[Lesion, ...] = ()
        self._unseen_timer = single_shot_timer(lambda: self._events.send(Changed.PROMPTS))
        self._events.on(Changed.REVIEW | Changed.RECORD | Changed.SCENE | Changed.JOB, self._drop_outdated)

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._unseen_timer.isActive())

    @property
    def can_undo(self) -> bool:
        opened = self._scene.current
        return bool(opened and (self._of_open_review or opened.review.history.can_undo))

    @property
    def can_redo(self) -> bool:
        opened = self._scene.current
        return bool(opened and (self._undone or (opened.review.history.can_redo and not self._of_open_review)))

    def waiting_for(self, target: Target) -> list[Instruction]:
        return [queued.prompt for queued in self._waiting if queued.target.is_same(target)]

    def prepare(self, opened: OpenReview) -> None:
        """Loads the corrector ahead of the first prompt, which will report any error."""
        if not self._runner.client.has_urgent_job:
            request = jobs.PrepareCorrector(settings.model(), settings.device())
            self._runner.submit(Job(request, is_urgent=True), opened)

    def add(self, target: Target, prompt: Instruction) -> None:
        self._newest, self._undone, self._held = _Queued(target, prompt, self._undone, self._held), [], None
        self._enqueue(self._newest)
        self._events.send()

    def take_back(self, prompt: Instruction) -> None:
        """Removes the newest prompt without a trace, whether it waits or has been answered. Call it in a change."""
        queued = self._newest
        if queued is None or queued.prompt is not prompt:
            return
        target = queued.target
        self._remove([queued])
        if target.opened.retract(queued.outcome):
            target.key = target.key if target.entry else ""
            self._flash.hide()
            self._unseen_timer.start(_UNSEEN_MS)
        self._newest, self._undone, self._held = None, queued.undone, queued.held
        self._remember_lesions(target.opened)

    def keep_selection(self) -> None:
        """Keeps a new contour that is still to come from being selected, as the user has turned to another."""
        for queued in self._waiting:
            queued.target.selects = False

    def undo(self) -> bool:
        if self._of_open_review:
            newest = self._of_open_review[-1]
            self._remove([newest])
            self._undone.append(newest)
            self._remember_lesions(newest.target.opened)
            self._scene.say("")
            return True
        return self._undo_or_redo(self._undo_step)

    def redo(self) -> bool:
        if self._undone and (withdrawn := self._undone[-1]):
            self._undone.pop()
            self._enqueue(withdrawn)
            self._scene.say("")
            return True
        return not self._of_open_review and self._undo_or_redo(self._redo_step)

    def cancel(self) -> None:
        self._undone = []
        self._unseen_timer.stop()
        self._events.add(Changed.PROMPTS)
        self._drop(list(self._waiting), _("Cancelled."))

    @property
    def _of_open_review(self) -> list[_Queued]:
        return [queued for queued in self._waiting if queued.target.opened is self._scene.current]

    def _drop_outdated(self) -> None:
        """Forgets what redo can no longer bring back, and the prompts for a CT that has gone."""
        opened = self._scene.current
        if self._newest and self._newest.target.opened is not opened:
            self._newest = self._held = None
        is_elsewhere = any(queued and queued.target.opened is not opened for queued in self._undone)
        # A run may give a candidate's key to another lesion.
        if opened is None or is_elsewhere or self._runner.activity or opened.record.lesions is not self._undone_from:
            if self._undone:
                self._events.send(Changed.PROMPTS)
            self._undone, self._undone_from = [], ()
        orphans = [queued for queued in self._waiting if not is_in_scene(queued.target.opened.ct_node)]
        self._drop(orphans, _("The CT is no longer in the scene."))

    def _undo_or_redo(self, step: Callable[[OpenReview], str]) -> bool:
        """Takes the step in the history. One that was made on another image of a 4D-CT is shown there."""
        images = []

        def move(opened: OpenReview) -> None:
            before, key = opened.record, step(opened)
            self._show_step(opened, key)
            self._flash.show_undo_or_redo(opened, before, key)
            images.append((image_of_step(before, opened.record, key, opened.listing.image_key), before, key))

        def show(before: Record, key: str, opened: OpenReview) -> None:
            opened.show([key])
            self._flash.show_undo_or_redo(opened, before, key)

        worked = self._scene.change(move)
        for image_key, before, key in images:
            if self._scene.linked_review_on(image_key) is not self._scene.current:
                self._scene.show_image(image_key)
                self._scene.change(partial(show, before, key))
        return worked

    def _undo_step(self, opened: OpenReview) -> str:
        if self._undone and opened.review.history.can_undo:
            self._undone.append(None)
        return opened.review.history.undo()

    def _redo_step(self, opened: OpenReview) -> str:
        del self._undone[-1:]
        return opened.review.history.redo()

    def _show_step(self, opened: OpenReview, key: str) -> None:
        if not (self.keeps_views_still and opened.selected == [key]):
            opened.show([key])
        self._remember_lesions(opened)

    def _remember_lesions(self, opened: OpenReview) -> None:
        if opened is self._scene.current:
            self._undone_from = opened.record.lesions

    def _enqueue(self, queued: _Queued) -> None:
        self._waiting.append(queued)
        self._events.add(Changed.PROMPTS)
        self._send_next()

    def _send_next(self) -> None:
        while not self._job and self._waiting and isinstance(stroke := self._waiting[0].prompt, BrushStroke):
            self._paint(stroke)
        if self._job or not self._waiting:
            return
        target, prompt = self._waiting[0].target, self._waiting[0].prompt
        assert not isinstance(prompt, BrushStroke)
        try:
            if not target.opened.reload_ct():
                raise InputError(_("The CT has changed."))
            request = _request(target, prompt, self._waiting[0].is_confirmed)
        except InputError as error:
            self._drop([queued for queued in self._waiting if queued.target.is_same(target)], str(error))
            return
        arrived = partial(self._arrived, request, target.opened.ct_key)
        self._job = self._runner.submit(
            Job(request, arrived, self._failed, on_crash=self._crashed, is_urgent=True), target.opened
        )

    def _arrived(self, request: jobs.Correct, ct_key: object, answer: jobs.Corrected | str) -> None:
        """Applies the answer, or asks again if the contour or the CT has been edited meanwhile."""
        queued, opened = self._waiting[0], self._waiting[0].target.opened
        self._job, notice = None, self._scene.notice  # it may have been up for only a moment
        self._unseen_timer.start(_UNSEEN_MS)

        def correct(answer: jobs.Corrected, review: Review, key: str) -> None:
            review.correct(key, request.prompt, answer.with_probability, answer.model_sha256, answer.split_off)

        def take(_opened: OpenReview) -> None:
            entry = queued.target.entry
            is_listed = not queued.target.key or (entry and entry.is_listed)
            if is_listed and opened.ct_key == ct_key and _same_masks(request, _request(queued.target, request.prompt)):
                self._waiting.popleft()
                if isinstance(answer, str):
                    self._hold(queued, answer)
                else:
                    remark = notice if answer.split_off is None or notice.tone == "error" else Notice(_SPLIT_OFF)
                    self._take(queued, answer.with_probability.mask, partial(correct, answer), remark)
            elif notice.tone == "error" or not self._scene.notice.text:
                self._scene.say(notice.text, notice.tone)

        try:
            self._scene.change(take, opened)
        finally:
            self._unseen_timer.start(_UNSEEN_MS)  # anew, as that took time
            self._send_next()

    def _hold(self, queued: _Queued, reason: str) -> None:
        self._held = queued
        self._events.add(Changed.PROMPTS)
        self._scene.say(f"{reason} {_HELD_BACK}", "warning")

    def _paint(self, stroke: BrushStroke) -> None:
        """Applies the stroke whose turn has come. It needs no model."""
        queued, notice = self._waiting.popleft(), self._scene.notice

        def paint(opened: OpenReview) -> None:
            key, review = queued.target.key, opened.review
            mask = stroke.applied_to(review.listed(key).mask if key else union([], review.ct.grid))
            if key or mask.array.any():
                self._take(queued, mask, lambda review, key: review.edit(key, mask), notice)

        self._events.add(Changed.PROMPTS)
        self._scene.change(paint, queued.target.opened)

    def _take(self, queued: _Queued, mask: Volume, step: Callable[[Review, str], object], remark: Notice) -> None:
        """Makes the step that gives the target this mask."""
        target, opened = queued.target, queued.target.opened
        before = opened.record
        self._events.add(Changed.PROMPTS)
        if target.key:
            opened.sync.show_early(target.key, mask)
            step(opened.review, target.key)
        else:
            target.key = _start_contour(opened.review, target.role, step)
            opened.selected = [target.key] if target.selects else opened.selected
        queued.outcome = None if opened.record is before else opened.record.lesions
        remark = self._scene.notice if self._scene.notice.text and remark.tone != "error" else remark
        self._flash.show_correction(opened, before, target.key, remark)
        self._remember_lesions(opened)

    def _crashed(self, error: str) -> None:
        """Tries the prompt once more in a new worker, and drops all prompts if that stops too."""
        if self._waiting[0].was_retried:
            self._failed(error, len(self._waiting))
        else:
            self._waiting[0].was_retried, self._job = True, None
            self._send_next()

    def _failed(self, error: str, count: int = 1) -> None:
        self._job = None
        self._drop(list(self._waiting)[:count], error)
        self._runner.failed.emit(error)

    def _drop(self, dropped: list[_Queued], reason: str) -> None:
        if dropped:
            count = _("Corrections that were not applied: {count}.").format(count=len(dropped))
            self._remove(dropped)
            self._scene.say(reason if len(dropped) == 1 else f"{reason} {count}", "error")

    def _remove(self, removed: list[_Queued]) -> None:
        if self._job and self._waiting[0] in removed:
            self._runner.client.cancel(self._job)
            self._job = None
        self._waiting = deque(queued for queued in self._waiting if queued not in removed)
        self._events.add(Changed.PROMPTS)
        self._send_next()


def _request(target: Target, prompt: Prompt, confirmed: bool = False) -> jobs.Correct:
    review = target.opened.review
    entry = review.listed(target.key) if target.key else None
    is_node = (entry or target).role == "node"
    others = [other for other in review.listing.listed if other is not entry and other.state != "rejected"]
    return jobs.Correct(
        settings.model(),
        settings.device(),
        entry.mask if entry else union([], review.ct.grid),
        prompt,
        entry.prompts if entry else (),
        is_node,
        tuple(other.mask for other in others if is_node and other.mask.array.any()),
        confirmed,
    )


def _same_masks(one: jobs.Correct, other: jobs.Correct) -> bool:
    is_same_start = one.mask is other.mask or not (one.mask.array.any() or other.mask.array.any())
    return is_same_start and set(map(id, one.avoid)) == set(map(id, other.avoid))


def _start_contour(review: Review, role: Role, outline: Callable[[Review, str], object]) -> str:
    """Lists a new contour and lets `outline` give it its voxels, in one step of the history. Returns its key."""
    draft = Review(review.ct, review.record, review.reviewer, review.conventions, review.listing.image_key)
    key = draft.add_drawn()
    draft.set_role(key, role)
    outline(draft, key)
    review.commit(draft.record, key)
    return key
