"""The module without its widgets. The panel, the self-test and users' scripts all drive this."""

import time
from collections.abc import Callable, Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.atomic import remove_leftovers
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.prompts import Click, Prompt
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.checklist import Concern
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.review.record import Rating, Reason
from LungCancerSegLib.slicer_ui import review_actions, sample, segment_editor, settings, views
from LungCancerSegLib.slicer_ui.comparer import Comparer
from LungCancerSegLib.slicer_ui.export_actions import ExportActions
from LungCancerSegLib.slicer_ui.gestures import Tool
from LungCancerSegLib.slicer_ui.job_runner import Activity, JobRunner
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.prompt_queue import PromptQueue
from LungCancerSegLib.slicer_ui.reference_actions import ReferenceActions
from LungCancerSegLib.slicer_ui.review_actions import selected, show
from LungCancerSegLib.slicer_ui.review_timer import ReviewTimer
from LungCancerSegLib.slicer_ui.scene import Node
from LungCancerSegLib.slicer_ui.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.segment_actions import SegmentActions
from LungCancerSegLib.slicer_ui.signals import Notice, Signal, Tone
from LungCancerSegLib.slicer_ui.tool_actions import ToolActions
from LungCancerSegLib.slicer_ui.unlikely_actions import UnlikelyActions
from LungCancerSegLib.slicer_ui.worklist import Worklist
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


class LungCancerSegLogic:
    """There is only one, since two would both answer the scene: calling the class again gives the same object.

    Verbs act on the open review and its selected candidates. One that is refused returns False, and `notice` says
    why. Those that need the model or the disk return at once; `wait` for them, or listen to the signals:

    - `changed()`: anything that the panel shows may have changed.
    - `progressed(stage, share)`: a job has got further.
    - `run_finished(result)`: a search or a click has been listed.
    - `exported(folder)`: an export is complete.
    - `export_would_lose(text)`: nothing was exported, because part of a contour lies on missing slices.
    - `failed(reason)`: a job has failed.

    `references` has the verbs for contour files and observers, and `worklist` those for a batch.
    """

    _instance: ClassVar["LungCancerSegLogic | None"] = None

    def __new__(cls) -> "LungCancerSegLogic":
        if cls._instance is None:
            cls._instance = super().__new__(cls)
            cls._instance._start()
        return cls._instance

    def _start(self) -> None:
        remove_leftovers()
        segment_editor.start_protecting()
        self._scene = SceneWatcher()
        self._runner = JobRunner(self._scene)
        self._segmenting = SegmentActions(self._scene, self._runner)
        self._exporting = ExportActions(self._scene, self._runner)
        self._comparer = Comparer(self._scene, self._runner)
        self._prompts = PromptQueue(self._scene, self._runner)
        self._tools = ToolActions(self._scene, self._runner, self._segmenting, self._prompts)
        self._unlikely = UnlikelyActions(self._scene)
        self._timer = ReviewTimer(self._scene)
        self.references = ReferenceActions(self._scene, self._runner, self._on_true_geometry)
        self.worklist = Worklist(self._scene, self._is_working)
        self._exporting.review_exported.connect(self.worklist.note_export)
        self._device = ""
        self.changed: Signal[[]] = Signal()
        self.progressed = self._runner.progressed
        self.failed = self._runner.failed
        self.run_finished = self._segmenting.finished
        self.exported = self._exporting.exported
        self.export_would_lose = self._exporting.would_lose
        self._scene.changed.connect(self._on_change)
        self.run_finished.connect(self._on_run)

    # What there is

    @property
    def ct_node(self) -> Node:
        return self._scene.ct_node

    @property
    def current(self) -> OpenReview | None:
        """The chosen CT's review. Read it, and change it only through the verbs."""
        return self._scene.current

    @property
    def candidates(self) -> list[Entry]:
        """Largest first."""
        return self.current.listing.listed if self.current else []

    @property
    def notice(self) -> Notice:
        return self._scene.notice

    @property
    def activity(self) -> Activity | None:
        """The job that the user is waiting for."""
        return self._runner.activity

    @property
    def concerns(self) -> tuple[Concern, ...]:
        """What has stopped the open review's export, kept up to date until it is exported or they are dismissed."""
        return self._exporting.concerns

    @property
    def device(self) -> str:
        """As the worker last reported it."""
        return self._device

    @property
    def worker_pid(self) -> int | None:
        return self._runner.client.pid

    @property
    def is_picking(self) -> bool:
        return self._segmenting.picker.is_active

    @property
    def tool(self) -> Tool | None:
        """What the mouse does in the slice views."""
        return self._tools.tool

    @property
    def new_role(self) -> Role | None:
        """While the next prompt would start a contour, the role that it will have."""
        return self._tools.new_role

    @property
    def is_correcting(self) -> bool:
        """Whether prompts await their answers. Until then, the verbs that decide or export are refused."""
        return self._prompts.is_busy

    @property
    def can_undo(self) -> bool:
        return self._prompts.can_undo

    @property
    def can_redo(self) -> bool:
        return self._prompts.can_redo

    @property
    def is_idle(self) -> bool:
        is_busy = self._runner.client.is_busy or self._is_working()
        return self._scene.is_settled and self.worklist.is_idle and not is_busy

    # Finding

    def choose_ct(self, ct_node: Node) -> None:
        self._scene.choose(ct_node)

    def choose_ct_soon(self, ct_node: Node) -> None:
        """For use inside an event of the scene."""
        self._scene.choose_soon(ct_node)

    def load_sample(self) -> bool:
        def add(fetched: jobs.Sample) -> None:
            self.choose_ct(sample.add_to_scene(fetched))
            self.say(fetched.credit)

        return self._start_job(jobs.FetchSample(str(sample.cache_folder())), _("Fetching the sample"), add)

    def run(self, model: str = "", device: str = "") -> bool:
        """Searches the whole CT. The model and the device are the panel's, unless they are given."""
        return self._prompts.allow_change() and self._segmenting.run(None, model, device)

    def add_at(self, click: Click, model: str = "", device: str = "") -> bool:
        """Outlines the lesion at a point."""
        return self._prompts.allow_change() and self._segmenting.run(click, model, device)

    def start_picking(self) -> bool:
        """The user's next click in a slice view adds the lesion there."""
        return self._prompts.allow_change() and self._segmenting.start_picking()

    def stop_picking(self) -> None:
        self._segmenting.stop_picking()

    def show_unlikely(self, rank: int) -> bool:
        """Turns the views to one of `current.listing.unlikely`."""
        return self._unlikely.show(rank)

    def take_up(self, rank: int) -> bool:
        """Lists one of `current.listing.unlikely` as a candidate."""
        return self._change(lambda opened: show(opened, [opened.review.take_up(rank)]))

    def cancel(self) -> None:
        self._prompts.cancel()
        self._runner.cancel(_("Cancelled. The review is unchanged."))

    # Deciding. `order` holds the candidates' keys as they are shown, and is by volume unless it is given.

    def select(self, keys: Sequence[str]) -> bool:
        self._tools.aim_at_selected()
        return self._scene.change(lambda opened: review_actions.select(opened, keys))

    def step(self, rows: int, order: Sequence[str] = ()) -> bool:
        self._tools.aim_at_selected()
        return self._scene.change(lambda opened: review_actions.step(opened, rows, order))

    def accept(self, order: Sequence[str] = ()) -> bool:
        return self._decide(lambda opened: review_actions.accept(opened, order))

    def reject(self, order: Sequence[str] = ()) -> bool:
        return self._decide(lambda opened: review_actions.reject(opened, order))

    def give_reason(self, reason: Reason, keys: Sequence[str] = ()) -> bool:
        """For rejecting these candidates, or else the selected ones."""
        return self._change(lambda opened: review_actions.give_reason(opened, reason, keys))

    def rate(self, rating: Rating | None) -> bool:
        return self._change(lambda opened: opened.review.rate(rating))

    def confirm_no_tumour(self) -> bool:
        """Rejects what is pending."""
        return self._decide(lambda opened: opened.review.confirm_no_tumour())

    def undo(self) -> bool:
        return self._prompts.undo()

    def redo(self) -> bool:
        return self._prompts.redo()

    def set_role(self, role: Role) -> bool:
        if self.new_role:
            return self._prompts.allow_change() and self.start_contour(role)
        return self._change(lambda opened: opened.review.set_role(selected(opened).key, role))

    def set_name(self, name: str, key: str = "") -> bool:
        return self._change(lambda opened: opened.review.set_name(key or selected(opened).key, name))

    # Correcting

    def correct(self, prompt: Prompt) -> bool:
        """Queues the prompt for the selected contour, or for the new one."""
        return self._tools.correct(prompt)

    def start_contour(self, role: Role = "primary", tool: Tool | None = None) -> bool:
        """The next prompt starts a contour with this role, and later ones correct it."""
        return self._tools.start_contour(role, tool)

    def use_tool(self, tool: Tool | None) -> bool:
        """From now on the mouse makes such prompts in the slice views. None gives it back to Slicer."""
        return self._tools.use(tool)

    def leave_tools(self) -> None:
        self.stop_picking()
        self._tools.leave()
        self._unlikely.hide()

    def set_threshold(self, percent: int) -> bool:
        return self._change(lambda opened: opened.review.set_threshold(selected(opened).key, percent))

    def revert(self) -> bool:
        return self._change(lambda opened: opened.review.revert(selected(opened).key))

    def merge(self) -> bool:
        return self._change(lambda opened: show(opened, [opened.review.merge(opened.selected)]))

    def edit(self) -> bool:
        """Opens the selected contour in Segment Editor."""
        return self._scene.change(review_actions.edit)

    def draw(self) -> bool:
        """Adds an empty contour, and opens it in Segment Editor."""
        return self._on_true_geometry(review_actions.draw)

    # Viewing

    def look_at(self, point_lps_mm: Sequence[float] | None, keys: Sequence[str] = ()) -> bool:
        return self._scene.change(lambda opened: review_actions.look_at(opened, point_lps_mm, keys))

    def set_window(self, width_and_level_hu: tuple[float, float]) -> bool:
        return self._scene.change(lambda opened: views.set_window(opened.ct_node, width_and_level_hu))

    def set_outlined(self, outlined: bool) -> bool:
        return self._scene.change(lambda opened: views.set_outlined(opened.segmentation_node, outlined))

    def set_in_3d(self, shown: bool) -> bool:
        return self._scene.change(lambda opened: views.set_in_3d(opened.segmentation_node, shown))

    # Finishing

    def compare_with(self, segmentation_node: Node, segment_ids: Sequence[str] = ()) -> bool:
        """The scores follow in `current.reference.comparison`. None as the node ends the comparison."""
        return self._scene.change(lambda opened: opened.reference.choose(segmentation_node, segment_ids))

    def export(
        self,
        folder: str | PathLike[str],
        dicom_formats: Sequence[jobs.DicomFormat] = (),
        dicom_folder: str | PathLike[str] | None = None,
        accept_loss: bool = False,
        *,
        into: str | PathLike[str] | None = None,
        acknowledged: Collection[Concern] | None = (),
    ) -> bool:
        """Into a new folder under this one. `dicom_folder` is needed only if Slicer does not know the CT's files.

        `into` is a structure set to extend a copy of. Concerns that are not `acknowledged` stop the export, and are
        then in `concerns`. With None, they are only recorded, as not acknowledged.
        """
        source, theirs = (Path(path) if path else None for path in (dicom_folder, into))
        return self._prompts.allow_change() and self._exporting.export(
            Path(folder), dicom_formats, source, accept_loss, theirs, acknowledged
        )

    def dismiss_concerns(self) -> None:
        self._exporting.dismiss_concerns()

    # The model and the worker

    def warm_up(self) -> None:
        """Loads the model while the user is still choosing a CT. Any fault will be reported by the run."""
        self._device = ""
        self._runner.quietly(Job(jobs.WarmUp(settings.model(), settings.device()), self._on_device))

    def add_model(self, folder: str | PathLike[str]) -> bool:
        """Checks a model's folder, remembers it and chooses it."""

        def added(name: str) -> None:
            settings.add_model(str(folder))
            self.warm_up()
            self.say(_("The next run will use the model {name}.").format(name=name), "good")

        return self._start_job(jobs.CheckModel(str(folder)), _("Checking the model"), added)

    def try_gpu(self, on_outcome: Callable[[bool], object]) -> None:
        """Tells whether a trial convolution passes on the NVIDIA card."""
        self._runner.quietly(Job(jobs.TryGpu(), lambda _device: on_outcome(True), lambda _reason: on_outcome(False)))

    def stop_worker(self) -> None:
        """The next job starts a new one, which finds newly installed packages."""
        self._prompts.cancel()
        self._runner.stop()

    def say(self, text: str, tone: Tone = "plain") -> None:
        self._scene.say(text, tone)

    def wait(self, timeout_s: float = 600) -> None:
        """Runs the event loop until nothing is left to do. Raises InputError if the last verb or its job failed."""
        deadline = time.monotonic() + timeout_s
        while not self.is_idle:
            if time.monotonic() > deadline:
                raise TimeoutError(f"LungCancerSeg was still busy after {timeout_s} s")
            slicer.app.processEvents()
            time.sleep(0.005)
        if self.notice.tone == "error":
            raise InputError(self.notice.text)

    def close(self) -> None:
        """Lets go of the scene and ends the worker. Calling the class then makes a new logic."""
        if LungCancerSegLogic._instance is self:
            LungCancerSegLogic._instance = None
            self._scene.changed.disconnect(self._on_change)
            self._prompts.cancel()
            self.leave_tools()
            self.worklist.stop()
            self._timer.close()
            self.references.close()
            self._scene.close()
            self._runner.stop()

    def _is_working(self) -> bool:
        """Whether something that the user asked for is still under way."""
        is_arriving = self.references.is_busy or self._segmenting.picker.is_delivering
        return self.activity is not None or self.is_correcting or is_arriving

    def _change(self, action: Callable[[OpenReview], object]) -> bool:
        """For whatever changes the review, which must not overtake a prompt."""
        return self._prompts.allow_change() and self._scene.change(action)

    def _on_true_geometry(self, action: Callable[[OpenReview], object]) -> bool:
        return self._prompts.allow_change() and self._segmenting.on_true_geometry(action)

    def _decide(self, action: Callable[[OpenReview], object]) -> bool:
        """Puts the tool down, so that no stray click changes what was decided."""
        if worked := self._change(action):
            self._tools.leave()
        return worked

    def _start_job(self, request: jobs.AnyRequest, stage: str, on_done: Callable[[Any], object]) -> bool:
        try:
            self._runner.start(request, stage, on_done)
        except InputError as error:
            self.say(str(error), "error")
            return False
        self.say("")
        return True

    def _on_change(self) -> None:
        self._segmenting.stop_picking_for_closed_review()
        self._runner.release_deleted_ct()
        self._prompts.follow_review()
        self._tools.follow_review()
        self._unlikely.follow_review()
        if not (self.tool or self.is_correcting):  # a prompt would have to wait for these
            self._comparer.compare_if_due()
            self._exporting.check_again_if_due()
        self.worklist.follow_change()
        self._timer.tick()
        self.changed.emit()

    def _on_run(self, result: Result) -> None:
        self._on_device(result.device)

    def _on_device(self, device: str) -> None:
        self._device = device
        self.changed.emit()
