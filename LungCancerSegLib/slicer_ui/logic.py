"""The module without its widgets. The panel, the self-test and users' scripts all drive this."""

import time
from collections.abc import Callable, Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import ClassVar

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.atomic import remove_leftovers
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.prompts import Click, Prompt
from LungCancerSegLib.review import aiming, hand_edits
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.details import DicomFormat, ExportOptions
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.review.record import Rating, Reason
from LungCancerSegLib.review.review import MERGE_NEEDS_SEVERAL
from LungCancerSegLib.slicer_ui.comparing.reference_actions import ReferenceActions
from LungCancerSegLib.slicer_ui.correcting.change_flash import ChangeFlash
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.correcting.mouse_tools import MouseTools
from LungCancerSegLib.slicer_ui.correcting.prompt_queue import PromptQueue
from LungCancerSegLib.slicer_ui.correcting.slice_strip import SliceStrip
from LungCancerSegLib.slicer_ui.correcting.unsure_marks import UnsureMarks
from LungCancerSegLib.slicer_ui.mrml import frame_guard, segment_editor, views
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.pet.pet_actions import PetActions
from LungCancerSegLib.slicer_ui.phases.other_scan_actions import OtherScanActions
from LungCancerSegLib.slicer_ui.phases.phase_actions import PhaseActions
from LungCancerSegLib.slicer_ui.reviewing import sample
from LungCancerSegLib.slicer_ui.reviewing.exports import Exports
from LungCancerSegLib.slicer_ui.reviewing.searches import Searches, UnlikelyRing
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, a_selection, action, no_job, open_review, require
from LungCancerSegLib.slicer_ui.state.events import ANYTHING, Changed, Signal
from LungCancerSegLib.slicer_ui.state.job_runner import Activity, JobRunner
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.review_timer import ReviewTimer
from LungCancerSegLib.slicer_ui.state.scene_watcher import Notice, SceneWatcher, Tone
from LungCancerSegLib.slicer_ui.state.straightening import after_straightening
from LungCancerSegLib.slicer_ui.viewing.layout import Layout
from LungCancerSegLib.slicer_ui.worklist.worklist_actions import Worklist
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


class LungCancerSegLogic(Feature):
    """Does all that the panel does. There is only one: calling the class again gives the same object.

    Its actions work on the open review and its selected contours. One that is refused returns False, and `notice` says
    why. Those that need the model or the disk return at once; `wait` for them, or listen to the signals:

    - `changed()`: anything that the panel shows may have changed. `events` tells what.
    - `progressed(stage, share)`: a job has got further.
    - `run_finished(result)`: a search or a click has been listed.
    - `exported(folder)`: an export is complete.
    - `export_would_lose(text)`: nothing was exported, because part of a contour lies on missing slices.
    - `failed(reason)`: a job has failed.

    `references` has the actions for contour files and observers, `worklist` those for a batch, `phases` those for a
    4D-CT, `other_scans` those for an earlier or a later CT, and `pet` those for a PET. `tools` has the mouse,
    and `layout` the views.
    """

    _instance: ClassVar["LungCancerSegLogic | None"] = None

    def __new__(cls) -> "LungCancerSegLogic":
        cls._instance = cls._instance or super().__new__(cls)
        return cls._instance

    def __init__(self) -> None:
        if hasattr(self, "changed"):
            return
        remove_leftovers()
        frame_guard.start_guarding()
        scene = SceneWatcher()
        session = Session(
            scene, JobRunner(scene), lambda: self.is_correcting, lambda: self.phases.is_playing, self._is_interactive
        )
        super().__init__(session)
        self.events = scene.events
        self.device = ""
        """The device that the worker last reported."""

        self._flash = ChangeFlash(session)
        self._prompts: PromptQueue = PromptQueue(session, self._flash)
        self._searches = Searches(session)
        self.strip = SliceStrip(session)
        self.tools = MouseTools(session, self._searches, self._prompts, self.strip)
        self.unlikely = UnlikelyRing(session)
        self.unsure = UnsureMarks(session)
        self.exports = Exports(session)
        self._timer = ReviewTimer(scene)
        self.worklist = Worklist(session, self._is_working)
        self.phases = PhaseActions(session, self.tools, lambda: self.worklist.current is not None)
        self.other_scans = OtherScanActions(session, self.phases)
        self.references = ReferenceActions(session)
        self.pet = PetActions(session, self._prompts, self.tools)
        self.layout = Layout(session)

        self.progressed, self.failed = self._runner.progressed, self._runner.failed
        self.run_finished = self._searches.finished
        self.exported, self.export_would_lose = self.exports.exported, self.exports.would_lose
        self.changed: Signal[[]] = Signal()
        self.events.draw_on(ANYTHING, self.changed.emit)
        self.run_finished.connect(lambda result: self._set_device(result.device))
        self.exports.review_exported.connect(self.worklist.note_export)

    # What there is to read

    @property
    def ct_node(self) -> Node:
        return self._scene.ct_node

    @property
    def current(self) -> OpenReview | None:
        """The chosen CT's review. Read it, and change it only through the actions."""
        return self._scene.current

    @property
    def candidates(self) -> list[Entry]:
        """The listed contours, largest first."""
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
        return self.exports.concerns

    @property
    def worker_pid(self) -> int | None:
        return self._runner.client.pid

    @property
    def is_correcting(self) -> bool:
        """Whether prompts await their answers. Until then, the actions that decide or export are refused."""
        return self._prompts.is_busy

    @property
    def is_idle(self) -> bool:
        is_busy = self._runner.client.is_busy or self._is_working()
        return self._scene.is_settled and self.worklist.is_idle and not is_busy

    def wait(self, timeout_s: float = 600) -> None:
        """Runs the event loop until nothing is left to do. Raises InputError if the last action or its job failed."""
        deadline = time.monotonic() + timeout_s
        while not self.is_idle:
            if time.monotonic() > deadline:
                raise TimeoutError(f"LungCancerSeg was still busy after {timeout_s} s")
            slicer.app.processEvents()
            time.sleep(0.005)
        if self.notice.tone == "error":
            raise InputError(self.notice.text)

    def say(self, text: str, tone: Tone = "plain") -> None:
        self._scene.say(text, tone)

    # Finding tumours

    def choose_ct(self, ct_node: Node) -> None:
        self._scene.choose(ct_node)

    def choose_ct_soon(self, ct_node: Node) -> None:
        """Chooses the CT after a moment. Unlike `choose_ct`, this is safe inside one of Slicer's events."""
        self._scene.ct_node = ct_node
        self._scene.synchronise_soon()

    @action(
        _("Load sample"), _("Downloads a public planning CT (72 MB) from the NCI Imaging Data Commons."), needs=[no_job]
    )
    def load_sample(self) -> bool:
        def add(fetched: jobs.Sample) -> None:
            self.choose_ct(sample.add_to_scene(fetched))
            self.say(fetched.credit)

        self._runner.start(jobs.FetchSample(str(sample.cache_folder())), _("Fetching the sample"), add)
        self.say("")
        return True

    @action(_("Run: find tumours"), _("Searches the whole CT."), needs=[open_review, no_job], after_corrections=True)
    def run(self, model: str = "", device: str = "") -> bool:
        """Searches the whole CT. The model and the device are the panel's, unless they are given."""
        self.tools.stop_picking()
        return after_straightening(self._session, lambda opened: self._searches.start(opened, None, model, device))

    @action(needs=[open_review, no_job], after_corrections=True)
    def add_at(self, click: Click, model: str = "", device: str = "") -> bool:
        """Outlines the lesion at a point."""
        self.tools.stop_picking()
        return after_straightening(self._session, lambda opened: self._searches.start(opened, click, model, device))

    @action(needs=[open_review], after_corrections=True)
    def take_up(self, rank: int) -> bool:
        """Lists one of `current.listing.unlikely` as a candidate."""
        return self._scene.change(lambda opened: opened.show([opened.review.list_unlikely(rank)]))

    def _can_cancel(self) -> None:
        require(self.activity is None or self.activity.can_cancel, _("An export cannot be cancelled."))

    @action(_("Cancel"), offered_if=[_can_cancel])
    def cancel(self) -> bool:
        self._prompts.cancel()
        self._runner.cancel(_("Cancelled. The review is unchanged."))
        self.events.send()
        return True

    # Deciding. `order` holds the contours' keys as they are shown, and is by volume unless it is given.

    @action(needs=[open_review])
    def select(self, keys: Sequence[str]) -> bool:
        self.tools.aim_at_selected()
        return self._scene.change(lambda opened: opened.show([opened.review.listed(key).key for key in keys]))

    @action(needs=[open_review])
    def step(self, rows: int, order: Sequence[str] = ()) -> bool:
        """Moves the selection down by so many rows, or up. With nothing selected, it goes to the first."""

        def step(opened: OpenReview) -> None:
            keys = opened.keys_in(order)
            if keys and not opened.selected:
                opened.show(keys[:1])
            else:
                opened.show([keys[(keys.index(opened.selected_entry().key) + rows) % len(keys)]])

        self.tools.aim_at_selected()
        return self._scene.change(step)

    def _not_all_accepted(self) -> None:
        require(any(each.state != "accepted" for each in open_review(self).selected_entries), _("It is accepted."))

    @action(
        _("Accept"),
        _("Keeps the contour for export, and goes to the next (A)."),
        key="A",
        needs=[a_selection],
        offered_if=[_not_all_accepted],
        after_corrections=True,
    )
    def accept(self, order: Sequence[str] = ()) -> bool:
        """Accepts the selected contours, and goes on to the next that is pending, on a 4D-CT's next phase too."""

        def accept(opened: OpenReview) -> None:
            keys.extend(opened.review.accept(entry.key) for entry in opened.selected_entries)
            opened.selected = list(keys)
            opened.show_next_pending(keys[0], order)
            if unseen:
                text = _("{name} is accepted. Changed slices not looked at: {count}. Click its row to find them.")
                self.say(text.format(name=opened.review.listed(keys[0]).label, count=unseen), "warning")

        keys: list[str] = []
        unseen = self.strip.unseen_count
        with self.events.drawn_once():
            if worked := self._decide(accept):
                self.phases.show_next_pending(keys)
        return worked

    def _not_all_rejected(self) -> None:
        require(any(each.state != "rejected" for each in open_review(self).selected_entries), _("It is rejected."))

    @action(
        _("Reject"),
        _("Leaves the contour out, and goes to the next (X)."),
        key="X",
        needs=[a_selection],
        offered_if=[_not_all_rejected],
        after_corrections=True,
    )
    def reject(self, order: Sequence[str] = ()) -> bool:
        """Rejects the selected contours, and goes on to the next that is pending."""

        def reject(opened: OpenReview) -> None:
            first, names = opened.selected_entry(), _accepted_names(opened)
            opened.review.reject([entry.key for entry in opened.selected_entries])
            opened.show_next_pending(first.key, order)
            if names:
                text = _("You have rejected {names}, which was accepted. Undo (Ctrl+Z) brings it back.")
                self.say(text.format(names=names), "warning")

        return self._decide(reject)

    @action(needs=[open_review], after_corrections=True)
    def give_reason(self, reason: Reason, keys: Sequence[str] = ()) -> bool:
        """Records why these contours were rejected, or else the selected ones."""

        def give_reason(opened: OpenReview) -> None:
            entries = [opened.review.listed(key) for key in keys or opened.selected]
            require({entry.state for entry in entries} == {"rejected"}, _("Select a rejected candidate first."))
            opened.review.reject([entry.key for entry in entries], reason)

        return self._scene.change(give_reason)

    @action(needs=[open_review], after_corrections=True)
    def rate(self, rating: Rating | None) -> bool:
        return self._scene.change(lambda opened: opened.review.rate(rating))

    @action(
        _("No tumour"),
        _("Records that you see nothing to outline, and rejects what is pending."),
        needs=[open_review],
        after_corrections=True,
    )
    def confirm_no_tumour(self) -> bool:
        return self._decide(lambda opened: opened.review.confirm_no_tumour())

    def _a_step_to_undo(self) -> None:
        require(self._prompts.can_undo, _("There is nothing to undo."))

    def _a_step_to_redo(self) -> None:
        require(self._prompts.can_redo, _("There is nothing to redo."))

    @action(_("Undo"), _("Undoes the last decision or change (Ctrl+Z)."), key="Z", offered_if=[_a_step_to_undo])
    def undo(self) -> bool:
        return self._prompts.undo()

    @action(_("Redo"), _("Does it again (Ctrl+Y)."), key="Y", offered_if=[_a_step_to_redo])
    def redo(self) -> bool:
        return self._prompts.redo()

    @action(needs=[open_review], after_corrections=True)
    def set_role(self, role: Role) -> bool:
        """Sets the role of the selected contour, or of the one that the next prompt will start."""
        if self.tools.new_role:
            return self.tools.start_contour(role, None)
        return self._scene.change(lambda opened: opened.review.set_role(opened.selected_entry().key, role))

    @action(needs=[open_review], after_corrections=True)
    def set_name(self, name: str, key: str = "") -> bool:
        return self._scene.change(lambda opened: opened.review.set_name(key or opened.selected_entry().key, name))

    # Correcting

    @action(needs=[open_review, no_job])
    def correct(self, prompt: Prompt) -> bool:
        """Queues the prompt for the selected contour, or for the new one."""
        return self.tools.correct(prompt)

    @action(needs=[open_review], offered_if=[no_job])
    def start_contour(self, role: Role = "primary", tool: Tool | None = None) -> bool:
        """Makes the next prompt start a contour with this role. Later ones correct it."""
        return self.tools.start_contour(role, tool)

    @action(offered_if=[no_job])
    def use_tool(self, tool: Tool | None) -> bool:
        """Gives the mouse this tool in the slice views. None gives it back to Slicer."""
        return self.tools.use(tool)

    def _a_tool_to_leave(self) -> None:
        require(self.tools.is_picking or self.tools.tool or self.phases.is_playing, _("No tool is active."))

    @action(key="Esc", offered_if=[_a_tool_to_leave])
    def leave_tools(self) -> bool:
        self.tools.leave()
        self.unlikely.hide()
        return self.phases.play(False)

    def _can_slide(self) -> None:
        entry = open_review(self).selected_entry()
        locked = _("It would undo work by hand, so it is off until you correct the contour by a click.")
        require(entry.can_slide and entry.measurements.volume_cm3 > 0, locked)

    @action(
        tip=_("Moves the whole border in or out. What your corrections have fixed stays."),
        needs=[a_selection],
        offered_if=[_can_slide],
        after_corrections=True,
    )
    def set_threshold(self, percent: int) -> bool:
        return self._flash.correct(lambda review, entry: review.set_threshold(entry.key, percent))

    def _can_revert(self) -> None:
        require(open_review(self).selected_entry().can_revert, _("There is no earlier contour to go back to."))

    @action(
        _("Start again"),
        _("Back to the contour as it was first listed. This can be undone."),
        needs=[a_selection],
        offered_if=[_can_revert],
        after_corrections=True,
    )
    def revert(self) -> bool:
        return self._flash.correct(lambda review, entry: review.revert(entry.key), warns_of_growth=False)

    def _one_outline(self) -> None:
        entries = open_review(self).selected_entries
        entry = aiming.correctable(entries[0] if len(entries) == 1 and not self.tools.new_role else None)
        require(entry.measurements.volume_cm3, _("{name} is empty. Outline it first.").format(name=entry.label))

    @action(
        _("Smooth"),
        _("Evens out the border of the selected contour. It keeps its size and all its slices."),
        needs=[_one_outline],
        after_corrections=True,
    )
    def smooth(self) -> bool:
        return self._flash.correct(
            lambda review, entry: review.edit(entry.key, hand_edits.smoothed(entry.mask, review.ct.grid)),
            _("The contour is smooth already."),
        )

    @action(
        _("Fill holes"),
        _("Adds whatever the selected contour encloses on an axial slice."),
        needs=[_one_outline],
        after_corrections=True,
    )
    def fill_holes(self) -> bool:
        return self._flash.correct(
            lambda review, entry: review.edit(entry.key, hand_edits.without_holes(entry.mask, review.ct.grid)),
            _("The contour has no holes."),
        )

    def _several_selected(self) -> None:
        require(len(open_review(self).selected) > 1, MERGE_NEEDS_SEVERAL)

    @action(
        _("Merge the selected"), _("Joins the selected candidates."), needs=[_several_selected], after_corrections=True
    )
    def merge(self) -> bool:
        def merge(opened: OpenReview) -> None:
            names = _accepted_names(opened)
            opened.show([opened.review.merge(opened.selected)])
            if names:
                text = _("The merged contour is pending. Undo (Ctrl+Z) brings back {names}, which was accepted.")
                self.say(text.format(names=names), "warning")

        return self._scene.change(merge)

    @action(_("Open in Segment Editor"), _("Come back to accept it."), needs=[a_selection])
    def edit(self) -> bool:
        return self._scene.change(_open_in_editor)

    @action(
        _("Draw by hand"),
        _("Adds an empty contour and opens it in Segment Editor."),
        needs=[open_review],
        offered_if=[no_job],
        after_corrections=True,
    )
    def draw(self) -> bool:
        def draw(opened: OpenReview) -> None:
            opened.selected = [opened.review.add_drawn()]
            opened.publish()
            _open_in_editor(opened)

        return after_straightening(self._session, draw)

    # Viewing

    @action(needs=[open_review])
    def look_at(self, point_lps_mm: Sequence[float] | None, keys: Sequence[str] = (), image_key: str = "") -> bool:
        """Centres the views on a point of the shown image, or of another of its 4D-CT."""

        def look(opened: OpenReview) -> None:
            opened.show(keys[-1:])  # of a pair, that is the smaller
            if point_lps_mm:
                views.centre_on(opened.ct_node, point_lps_mm)

        self._scene.show_image(image_key)
        return self._scene.change(look)

    @action(needs=[open_review])
    def set_window(self, width_and_level_hu: tuple[float, float]) -> bool:
        return self._scene.change(lambda opened: views.set_window(opened.ct_node, width_and_level_hu))

    def _a_contour(self) -> None:
        require(open_review(self).segmentation_node, _("There is no contour yet."))

    @action(_("Outlines only"), _("Shows the contours without a filling."), needs=[_a_contour])
    def set_outlined(self, outlined: bool) -> bool:
        self.events.add(Changed.DISPLAY)
        return self._scene.change(lambda opened: views.set_outlined(opened.segmentation_node, outlined))

    @action(_("Show 3D"), _("Shows the contours in 3D, within the lungs."), needs=[_a_contour])
    def set_in_3d(self, shown: bool) -> bool:
        self.events.add(Changed.DISPLAY)
        return self._scene.change(lambda opened: views.set_in_3d(opened.segmentation_node, shown))

    # Comparing and exporting

    @action(needs=[open_review])
    def compare_with(self, segmentation_node: Node, segment_ids: Sequence[str] = ()) -> bool:
        """Chooses the reference, or with None ends the comparison. `current.reference.comparison` gets the scores."""
        return self._scene.change(lambda opened: opened.reference.choose(segmentation_node, segment_ids))

    @property
    def awaits_acceptance(self) -> bool:
        """Whether contours are pending and none is accepted, so that an export would hold none of them."""
        opened = self.phases.planning or self._scene.current
        return bool(opened and opened.listing.in_state("pending") and not opened.listing.in_state("accepted"))

    def _ready_to_export(self) -> None:
        require(not self.concerns, _("See what the check found."))
        require(not self.awaits_acceptance, _("Accept a contour first."))

    @action(
        _("Export"),
        _("Writes the accepted contours and a report into a new folder."),
        needs=[open_review, no_job],
        offered_if=[_ready_to_export],
        after_corrections=True,
    )
    def export(
        self,
        folder: str | PathLike[str],
        dicom_formats: Sequence[DicomFormat] = (),
        dicom_folder: str | PathLike[str] | None = None,
        accept_loss: bool = False,
        *,
        into: str | PathLike[str] | None = None,
        acknowledged: Collection[Concern] | None = (),
        with_phases: bool = False,
    ) -> bool:
        """Exports into a new folder under this one. `dicom_folder` is needed if Slicer does not know the CT's files.

        `into` is a structure set to extend a copy of. Concerns that are not `acknowledged` stop the export, and are
        then in `concerns`. With None, they are only recorded, as not acknowledged.
        `with_phases` adds each phase's accepted GTVs to the IGTVs of a 4D-CT, each on its own series.
        """
        options = ExportOptions(
            parent_folder=str(Path(folder)),
            dicom_formats=tuple(dicom_formats),
            dicom_folder=str(Path(dicom_folder)) if dicom_folder else "",
            accept_loss=accept_loss,
            into=str(Path(into)) if into else "",
            acknowledged=None if acknowledged is None else tuple(acknowledged),
            with_phases=with_phases,
        )
        return self.exports.export(options)

    # The model and the worker

    def warm_up(self) -> None:
        """Loads the model while the user is still choosing a CT. Any error will be reported by the run."""
        self._set_device("")
        self._runner.submit(Job(jobs.WarmUp(settings.model(), settings.device()), self._set_device))

    @action(_("Add from folder…"), _("A trained or imported model."), needs=[no_job])
    def add_model(self, folder: str | PathLike[str]) -> bool:
        """Checks a model's folder, remembers it and chooses it."""

        def added(name: str) -> None:
            settings.add_model(str(folder))
            self.warm_up()
            self.say(_("The next run will use the model {name}.").format(name=name), "good")

        self._runner.start(jobs.CheckModel(str(folder)), _("Checking the model"), added)
        self.say("")
        return True

    def try_gpu(self, on_outcome: Callable[[bool], object]) -> None:
        """Tells whether a trial convolution passes on the NVIDIA card."""
        self._runner.submit(Job(jobs.TryGpu(), lambda _device: on_outcome(True), lambda _error: on_outcome(False)))

    def stop_worker(self) -> None:
        """Ends the worker. The next job starts a new one, which finds newly installed packages."""
        self._prompts.cancel()
        self._runner.stop()
        self.events.send()

    def close(self) -> None:
        """Lets go of the scene and ends the worker. Calling the class then makes a new logic."""
        if LungCancerSegLogic._instance is self:
            LungCancerSegLogic._instance = None
            self.layout.close()
            self.events.close()
            self._prompts.cancel()
            self.leave_tools()
            self._flash.hide()
            self.strip.exit()
            self.unsure.set_shown(False)
            self.worklist.stop()
            self._timer.close()
            self.references.close()
            self.pet.close()
            self._scene.close()
            self._runner.stop()

    def _decide(self, decision: Callable[[OpenReview], object]) -> bool:
        """Makes the decision and puts the tool down, so that no stray click changes what was decided."""
        with self.events.drawn_once():
            if worked := self._scene.change(decision):
                self.tools.end_tool()
        return worked

    def _set_device(self, device: str) -> None:
        self.device = device
        self.events.send(Changed.MODEL)

    def _is_working(self) -> bool:
        """Whether something that the user asked for is still under way."""
        return bool(self.activity or self.is_correcting or self.references.is_busy or self.tools.is_click_arriving)

    def _is_interactive(self) -> bool:
        """Whether background jobs should wait, because they would delay a prompt or a playing 4D-CT."""
        return bool(self.tools.tool or self.is_correcting or self.phases.is_playing)


def _accepted_names(opened: OpenReview) -> str:
    """The names of the selected contours that are accepted, as one text."""
    return ", ".join(entry.name for entry in opened.selected_entries if entry.state == "accepted")


def _open_in_editor(opened: OpenReview) -> None:
    views.show_ct(opened.ct_node)
    key = opened.selected_entry().key
    segment_editor.open_on(opened.segmentation_node, opened.ct_node, key)
