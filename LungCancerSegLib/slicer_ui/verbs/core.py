"""What all verbs share: the parts that do the work, and what can be read of them."""

from collections.abc import Callable
from typing import Any

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui.comparing.comparer import Comparer
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.correcting.prompt_queue import PromptQueue
from LungCancerSegLib.slicer_ui.correcting.tool_actions import ToolActions
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.phases.other_scan_actions import OtherScanActions
from LungCancerSegLib.slicer_ui.phases.phase_actions import PhaseActions
from LungCancerSegLib.slicer_ui.reviewing.export_actions import ExportActions
from LungCancerSegLib.slicer_ui.reviewing.search_actions import SearchActions
from LungCancerSegLib.slicer_ui.reviewing.unlikely_actions import UnlikelyActions
from LungCancerSegLib.slicer_ui.state.job_runner import Activity, JobRunner
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.state.signals import Notice, Signal, Tone
from LungCancerSegLib.worker import jobs


class LogicCore:
    def _start(self) -> None:
        self._scene = SceneWatcher()
        self._runner = JobRunner(self._scene)
        self._search = SearchActions(self._scene, self._runner)
        self._exporting = ExportActions(self._scene, self._runner)
        self._comparer = Comparer(self._scene, self._runner)
        self._prompts = PromptQueue(self._scene, self._runner)
        self._tools = ToolActions(self._scene, self._runner, self._search, self._prompts)
        self._unlikely = UnlikelyActions(self._scene)
        self.phases = PhaseActions(self._scene, self._runner, self._tools, self._change, self._after_straightening)
        self.other_scans = OtherScanActions(self._scene, self._runner, self.phases, self._change)
        self._device = ""
        self.changed: Signal[[]] = Signal()
        self.progressed = self._runner.progressed
        self.failed = self._runner.failed
        self.run_finished = self._search.finished
        self.exported = self._exporting.exported
        self.export_would_lose = self._exporting.would_lose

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
        return self._search.picker.is_active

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

    def say(self, text: str, tone: Tone = "plain") -> None:
        self._scene.say(text, tone)

    def _change(self, action: Callable[[OpenReview], object]) -> bool:
        """For whatever changes the review, which must not overtake a prompt."""
        return self._prompts.allow_change() and self._scene.change(action)

    def _after_straightening(self, action: Callable[[OpenReview], object]) -> bool:
        return self._prompts.allow_change() and self._search.after_straightening(action)

    def _start_job(self, request: jobs.Request, stage: str, on_done: Callable[[Any], object]) -> bool:
        try:
            self._runner.start(request, stage, on_done)
        except InputError as error:
            self.say(str(error), "error")
            return False
        self.say("")
        return True
