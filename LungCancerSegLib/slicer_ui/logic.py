"""The module without its widgets. The panel, the self-test and users' scripts all drive this."""

import time
from typing import ClassVar

import slicer

from LungCancerSegLib.atomic import remove_leftovers
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.slicer_ui.comparing.reference_actions import ReferenceActions
from LungCancerSegLib.slicer_ui.mrml import frame_guard, segment_editor
from LungCancerSegLib.slicer_ui.pet.pet_actions import PetActions
from LungCancerSegLib.slicer_ui.state.review_timer import ReviewTimer
from LungCancerSegLib.slicer_ui.verbs.correcting import CorrectingVerbs
from LungCancerSegLib.slicer_ui.verbs.deciding import DecidingVerbs
from LungCancerSegLib.slicer_ui.verbs.finding import FindingVerbs
from LungCancerSegLib.slicer_ui.verbs.finishing import FinishingVerbs
from LungCancerSegLib.slicer_ui.verbs.models import ModelVerbs
from LungCancerSegLib.slicer_ui.verbs.viewing import ViewingVerbs
from LungCancerSegLib.slicer_ui.worklist.worklist_actions import Worklist


class LungCancerSegLogic(FindingVerbs, DecidingVerbs, CorrectingVerbs, ViewingVerbs, FinishingVerbs, ModelVerbs):
    """There is only one, since two would both answer the scene: calling the class again gives the same object.

    Verbs act on the open review and its selected candidates. One that is refused returns False, and `notice` says
    why. Those that need the model or the disk return at once; `wait` for them, or listen to the signals:

    - `changed()`: anything that the panel shows may have changed.
    - `progressed(stage, share)`: a job has got further.
    - `run_finished(result)`: a search or a click has been listed.
    - `exported(folder)`: an export is complete.
    - `export_would_lose(text)`: nothing was exported, because part of a contour lies on missing slices.
    - `failed(reason)`: a job has failed.

    `references` has the verbs for contour files and observers, `worklist` those for a batch, `phases` those for a
    4D-CT, `other_scans` those for an earlier or a later CT, and `pet` those for a PET.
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
        frame_guard.start_guarding()
        super()._start()
        self._timer = ReviewTimer(self._scene)
        self.references = ReferenceActions(self._scene, self._runner, self._after_straightening)
        self.references.is_playing = lambda: self.phases.is_playing
        self.pet = PetActions(self._scene, self._runner, self._prompts, self._after_straightening)
        self.worklist = Worklist(self._scene, self._is_working)
        self.phases.is_in_batch = lambda: self.worklist.current is not None
        self._exporting.review_exported.connect(self.worklist.note_export)
        self._scene.changed.connect(self._on_change)
        self.run_finished.connect(self._on_run)

    @property
    def is_idle(self) -> bool:
        is_busy = self._runner.client.is_busy or self._is_working()
        return self._scene.is_settled and self.worklist.is_idle and not is_busy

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
            self.pet.close()
            self._scene.close()
            self._runner.stop()

    def _is_working(self) -> bool:
        """Whether something that the user asked for is still under way."""
        is_arriving = self.references.is_busy or self._search.picker.is_delivering
        return self.activity is not None or self.is_correcting or is_arriving

    def _on_change(self) -> None:
        self._search.stop_picking_for_closed_review()
        self._runner.release_deleted_ct()
        self._prompts.follow_review()
        self._tools.follow_review()
        self._unlikely.follow_review()
        self.pet.follow_review()
        self.phases.follow_review()
        if not (self.tool or self.is_correcting or self.phases.is_playing):  # a prompt would have to wait for these
            self._comparer.compare_if_due()
            self._exporting.check_again_if_due()
        self.worklist.follow_change()
        self._timer.tick()
        if not self._scene.is_passing:
            self.changed.emit()

    def _on_run(self, result: Result) -> None:
        self._on_device(result.device)
