"""Getting contours from the model: a search of the whole scan, or a prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.record import Lesion
from LungCancerSegLib.slicer_ui.correcting.gestures import click_of
from LungCancerSegLib.slicer_ui.mrml import geometry, views
from LungCancerSegLib.slicer_ui.mrml.mouse import Gesture
from LungCancerSegLib.slicer_ui.reviewing.picker import Picker
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.job_runner import Activity, JobRunner
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.state.signals import Notice, Signal
from LungCancerSegLib.slicer_ui.state.straightening import remember_source, straightened_copy
from LungCancerSegLib.worker import jobs

Action = Callable[[OpenReview], object]


@dataclass
class _Pick:
    """What it takes to take back a click: the selection before it, its run, and the lesions that this left."""

    opened: OpenReview
    selected: list[str]
    activity: Activity | None = None
    outcome: tuple[Lesion, ...] | None = None


class SearchActions:
    def __init__(self, scene: SceneWatcher, runner: JobRunner) -> None:
        self.picker = Picker()
        self.finished: Signal[[Result]] = Signal()
        self._scene = scene
        self._runner = runner
        self._pick: _Pick | None = None
        self.picker.picked.connect(self._picked)
        self.picker.taken_back.connect(self._take_back_pick)
        self.picker.abandoned.connect(self.stop_picking)

    def run(self, click: Click | None, model: str = "", device: str = "") -> bool:
        self.stop_picking()
        request = jobs.RunModel(model or settings.model(), device or settings.device(), click)
        return self.after_straightening(partial(self._start, request, None))

    def start_picking(self) -> bool:
        def start(opened: OpenReview) -> None:
            views.show_ct(opened.ct_node)
            self._await_pick(opened)

        return self.after_straightening(start)

    def stop_picking(self) -> None:
        was_active, self._pick = self.picker.is_active, None
        self.picker.stop()
        if was_active:
            self._scene.changed.emit()

    def stop_picking_for_closed_review(self) -> None:
        if self._pick and self._pick.opened is not self._scene.current:
            self.stop_picking()

    def after_straightening(self, action: Action) -> bool:
        """Acts on the open review, or on a straightened copy if its slices do not lie where they were acquired."""

        def check(opened: OpenReview) -> None:
            remember_source(opened)
            origins = geometry.acquired_origins_lps_mm(opened.ct_node, opened.review.ct)
            if origins is None:
                action(opened)
            else:
                done = partial(self._continue_straightened, opened, action)
                self._runner.start(jobs.Straighten(origins), _("Straightening the CT"), done, opened)

        return self._scene.change(check)

    def _continue_straightened(self, opened: OpenReview, action: Action, ct: Volume) -> None:
        if opened.rebind():
            self._scene.choose(straightened_copy(opened, ct))
            self._scene.change(action)

    def _await_pick(self, opened: OpenReview) -> None:
        self._pick = _Pick(opened, [])
        self.picker.start()

    def _picked(self, gesture: Gesture) -> None:
        def start(pick: _Pick, opened: OpenReview) -> None:
            pick.selected = opened.selected
            click = click_of(gesture, opened.ct_node, opened.review.ct.grid)
            self._start(jobs.RunModel(settings.model(), settings.device(), click), pick, opened)
            pick.activity = self._runner.activity

        if self._pick:
            self._scene.change(partial(start, self._pick), self._pick.opened)

    def _take_back_pick(self) -> None:
        """The click is then awaited again."""

        def take_back(pick: _Pick, opened: OpenReview) -> None:
            opened.retract(pick.outcome)
            opened.selected = pick.selected
            self._await_pick(opened)

        if pick := self._pick:
            if pick.activity is self._runner.activity:
                self._runner.cancel("")
            self._scene.change(partial(take_back, pick), pick.opened)

    def _start(self, request: jobs.RunModel, pick: _Pick | None, opened: OpenReview) -> None:
        if request.prompt and not opened.review.ct.grid.contains(request.prompt.point_lps_mm):
            raise InputError(_("That point lies outside the CT. Click inside the lesion."))
        self._runner.start(request, _("Starting"), partial(self._arrived, opened, opened.ct_key, pick), opened)

    def _arrived(self, opened: OpenReview, ct_key: object, pick: _Pick | None, run: Result) -> None:
        if not (opened.rebind() and opened.ct_key == ct_key):
            self._scene.synchronise()
            self._scene.say(_("The CT changed during the run, so the result was dropped. Run again."), "error")
        elif self._scene.change(partial(self._list, run), opened):
            if pick:
                pick.outcome = opened.record.lesions
            self.finished.emit(run)

    def _list(self, run: Result, opened: OpenReview) -> None:
        if run.prompt and not run.candidates:
            raise InputError(_("The model sees no lesion there. Click its solid part, or draw it."))
        # Slicer fixes a sequence's window itself, so that looks like the user's choice.
        if not opened.listing.runs and (opened.frame or views.users_window(opened.ct_node) is None):
            views.set_window(opened.ct_node, views.LUNG_WINDOW)
        known = {entry.key for entry in opened.listing.listed}
        keys = opened.review.add_run(run)
        pending = [key for key in keys if key in {entry.key for entry in opened.listing.in_state("pending")}]
        # A search must not move the selection to a contour that has been decided.
        opened.selected = (keys if run.prompt else pending)[:1] or opened.selected
        if opened is not self._scene.current:
            done = _("The run on {ct} is done. Choose it to review.")
            self._scene.notice = Notice(done.format(ct=opened.ct_node.GetName()))
        elif run.prompt and keys[0] in known:
            self._scene.notice = Notice(_("That lesion is already listed."))
        elif run.prompt:
            unseen = [each for each in run.warnings if not each.subject and each not in opened.listing.warnings]
            self._scene.notice = Notice(" ".join(map(str, unseen)), "warning")
        elif pending:
            views.zoom_to(opened.ct_node, opened.selected_entries[0].mask)
