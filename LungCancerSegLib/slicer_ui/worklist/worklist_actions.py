"""Working down a batch: one patient in the scene at a time, each review saved beside its result as it changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.worklist_case import WorklistCase, WorklistRow
from LungCancerSegLib.slicer_ui.mrml import segment_editor
from LungCancerSegLib.slicer_ui.mrml.scene import single_shot_timer
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, require
from LungCancerSegLib.slicer_ui.state.events import ANYTHING, Changed
from LungCancerSegLib.slicer_ui.state.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.worklist.case_reader import CaseReader
from LungCancerSegLib.slicer_ui.worklist.shown_case import ShownCase

_SAVE_DELAY_MS = 150
_UNFINISHED = ("to review", "in progress", "conflict")


@dataclass
class _PendingCase:
    """A case that the user has asked for. `case` is there once it has been read."""

    name: str
    version_key: str
    case: WorklistCase | None = None
    is_asked_for: bool = False


class Worklist(Feature):
    """The actions on a batch: `logic.worklist`. They return at once.

    `is_working` tells whether a job or a correction is under way, which moving on must wait for.
    """

    def __init__(self, session: Session, is_working: Callable[[], bool]) -> None:
        super().__init__(session)
        self.folder: Path | None = None
        self.rows: list[WorklistRow] = []
        self.shown: ShownCase | None = None
        self.is_working = is_working
        self._batch_runner = JobRunner(session.scene)
        self._reader: CaseReader | None = None
        self._pending_case: _PendingCase | None = None
        self._previous: ShownCase | None = None
        self._open_timer, self._save_timer = (
            single_shot_timer(self._continue_opening),
            single_shot_timer(self._save_shown),
        )
        self._events.on(ANYTHING, self._save_and_open_soon)

    @property
    def current(self) -> ShownCase | None:
        """The batch's case, while it is the one that the panel works on."""
        return self.shown if self.shown and self.shown.opened is self._scene.current else None

    @property
    def is_opening(self) -> bool:
        return self._pending_case is not None or (self.folder is not None and not self.rows)

    @property
    def is_idle(self) -> bool:
        return not (self.is_opening or self._previous or self._save_timer.isActive())

    @property
    def is_reading(self) -> bool:
        """Whether the batch's worker is busy, if only with reading ahead."""
        return self._batch_runner.client.is_busy

    def _a_next_case(self) -> None:
        require(self.neighbour(1), _("This is the last patient of the batch."))

    def _a_previous_case(self) -> None:
        require(self.neighbour(-1), _("This is the first patient of the batch."))

    def _a_case_is_shown(self) -> None:
        require(self.shown, _("Open a case of the batch first."))

    def _nothing_is_opening(self) -> None:
        require(not self.is_opening, _("A patient is being opened."))

    def _a_current_case(self) -> ShownCase:
        if self.current is None:
            raise InputError(_("Open a case of the batch first."))
        return self.current

    @action(_("Open batch…"), _("Reviews the results of 'lungcancerseg batch', one patient after another."))
    def open(self, folder: str | PathLike[str]) -> bool:
        """Shows the first patient whose review is not finished."""
        if not self.close():
            return False
        self.folder = Path(folder).absolute()
        self._reader = CaseReader(self._batch_runner, str(self.folder))
        self._reader.list_rows(self._listed_first, self._not_listed)
        self._events.add(Changed.WORKLIST)
        self._scene.say(_("Opening the batch…"))
        return True

    @action(_("Close the batch"), _("Closes the batch. Every review is saved."))
    def close(self, even_if_unsaved: bool = False) -> bool:
        """Closes the batch. A review that could not be saved stays in the scene."""
        if self.shown and self.is_working():
            return self._scene.refuse(_("A job is still running. Close the batch when it is done."))
        if not self._leave() and not even_if_unsaved:
            return False
        shown, was_current = self.shown, self.current is not None
        self.stop()
        if shown and not shown.unsaved:
            if was_current:
                segment_editor.follow_review(None, None)
            shown.remove()
        self._scene.synchronise()
        self._scene.say("")
        return True

    def stop(self) -> None:
        """Saves, and ends the reading, but leaves the scene as it is."""
        if self.shown:
            self.shown.save()
        self._remove_previous()
        self._open_timer.stop()
        self._save_timer.stop()
        self._batch_runner.stop()
        self.folder = self.shown = self._reader = self._pending_case = None
        self.rows = []
        self._events.add(Changed.WORKLIST)

    @action(
        _("Next"), _("The next patient. This review is saved."), needs=[_a_next_case], offered_if=[_nothing_is_opening]
    )
    def next(self) -> bool:
        return self.show(self.neighbour(1))

    @action(
        _("Previous"),
        _("The patient before."),
        needs=[_a_previous_case],
        offered_if=[_nothing_is_opening, _a_case_is_shown],
    )
    def previous(self) -> bool:
        return self.show(self.neighbour(-1))

    def neighbour(self, step: int) -> str:
        """The name of the nearest case that can be opened, after the shown one (1) or before it (-1). Else empty."""
        rows = self.rows[::step]
        names = [row.name for row in rows]
        start = names.index(self.shown.name) + 1 if self.shown and self.shown.name in names else 0
        return next((row.name for row in rows[start:] if row.status != "unavailable"), "")

    def show(self, name: str, version_key: str = "") -> bool:
        """Opens the case's newest review, or with `version_key` that one of `current.rivals`."""
        if self._reader is None or name not in (row.name for row in self.rows):
            return self._scene.refuse(_("The open batch has no case {name}.").format(name=name))
        self._cancel_opening()
        if self.shown and self.shown.name == name and not version_key and self.shown.opened.reload_ct():
            self._scene.choose(self.shown.opened.ct_node)
            self._scene.say("")
            return True
        self._pending_case = _PendingCase(name, version_key)
        waiting = _("{name} opens when this job is done…") if self.is_working() else _("Opening {name}…")
        self._scene.say(waiting.format(name=name))
        return True

    @action(
        _("Keep this one"),
        _("Makes this the patient's current review. The other one's file is kept."),
        needs=[_a_current_case],
    )
    def keep_this_review(self) -> bool:
        """Makes the shown review the case's current one, in place of its rivals. Their files are kept."""
        worked = self._scene.change(lambda _opened: self._a_current_case().prefer())
        self._save_shown()
        return worked

    @action(_("List the new candidates"), _("Whatever you have decided or edited is kept."), needs=[_a_current_case])
    def list_newer_result(self) -> bool:
        """Adds the candidates of a batch that has run again. Whatever has been decided or edited is kept."""

        def add(opened: OpenReview) -> None:
            shown = self._a_current_case()
            if shown.newer_result:
                opened.review.add_run(shown.newer_result)
                shown.newer_result = None
                self._events.send(Changed.WORKLIST)

        return self._scene.change(add)

    def note_export(self, opened: OpenReview) -> None:
        if self.shown and self.shown.opened is opened:
            try:
                self.shown.note_export()
            except InputError as error:
                self._scene.say(f"{self._scene.notice.text}\n{error}", "warning")
            self._update_row()

    def _save_and_open_soon(self) -> None:
        if self.shown and self.shown.has_work_to_save() and not self._save_timer.isActive():
            # A click may yet turn out to be half of a double click, and be taken back.
            self._save_timer.start(_SAVE_DELAY_MS + (slicer.app.doubleClickInterval if self.is_working() else 0))
        if self._pending_case:
            self._open_timer.start(0)

    def _listed_first(self, rows: tuple[WorklistRow, ...]) -> None:
        self.rows = list(rows)
        if name := next((row.name for row in rows if row.status in _UNFINISHED), self.neighbour(1)):
            self.show(name)
        else:
            reason = f"{rows[0].name}: {rows[0].details}" if rows else ""
            self._not_listed(_("No case of this batch can be opened. {reason}").format(reason=reason))

    def _not_listed(self, reason: str) -> None:
        self.stop()
        self._scene.refuse(reason)

    def _listed_again(self, rows: tuple[WorklistRow, ...]) -> None:
        self.rows = list(rows) or self.rows
        self._update_row()

    def _continue_opening(self) -> None:
        """Takes the opening of a case as far as it can go now. The user stays if there is a warning to read first."""
        self._remove_previous()
        pending, notice = self._pending_case, self._scene.notice
        if pending is None or self._reader is None:
            return
        if notice.text and notice.tone in ("warning", "error"):
            self._cancel_opening()
            staying = _("{name} was not opened, so that you can read this first.").format(name=pending.name)
            self._scene.say(f"{notice.text}\n{staying}", notice.tone)
        elif self.is_working():
            # What has been read may be out of date by the time that the job is done.
            self._reader.withdraw()
            pending.case, pending.is_asked_for = None, False
        elif pending.case:
            self._pending_case = None
            self._arrive(pending.case, pending.version_key)
        elif not pending.is_asked_for:
            pending.is_asked_for = True
            self._reader.read(pending.name, partial(self._read, pending), partial(self._not_opened, pending.name))

    def _read(self, pending: _PendingCase, case: WorklistCase) -> None:
        pending.case = case
        self._open_timer.start(0)

    def _cancel_opening(self) -> None:
        self._pending_case = None
        self._events.add(Changed.WORKLIST)
        if self._reader:
            self._reader.withdraw()

    def _arrive(self, case: WorklistCase, version_key: str) -> None:
        if not self._leave():
            return
        try:
            arrived = ShownCase(self._scene, case, version_key)
        except InputError as error:
            self._not_opened(case.name, str(error))
            return
        self._previous, self.shown = self.shown, arrived
        self._open_timer.start(0)  # the new patient is drawn first
        self._update_row()
        self._scene.say("\n".join(arrived.warnings), "warning")
        assert self._reader is not None
        if following := self.neighbour(1):
            self._reader.read_ahead(following)
        if self._reader.are_rows_old:
            self._reader.list_rows(self._listed_again, lambda _reason: None)

    def _remove_previous(self) -> None:
        left, self._previous = self._previous, None
        if left:
            left.remove()

    def _not_opened(self, name: str, reason: str) -> None:
        self._pending_case = None
        self._events.add(Changed.WORKLIST)
        self.rows = [
            replace(row, status="unavailable", details=reason) if row.name == name else row for row in self.rows
        ]
        self._scene.refuse(_("{name} was not opened. {reason}").format(name=name, reason=reason))

    def _leave(self) -> bool:
        """Saves the shown case, and returns whether all its work is on the disk."""
        if self.shown is None:
            return True
        if self.shown.opened.reload_ct():
            self._scene.change(lambda _opened: None, self.shown.opened, thorough=True)
        self._save_timer.stop()
        is_saved = self.shown.save()
        self._update_row()
        return is_saved or self._scene.refuse(
            _("{name} stays open until its review is saved.").format(name=self.shown.name)
        )

    def _save_shown(self) -> None:
        if self.shown:
            self.shown.save()
            self._update_row()

    def _update_row(self) -> None:
        if self.shown:
            status, details = self.shown.status
            for index, row in enumerate(self.rows):
                if row.name == self.shown.name and (row.status, status) != ("failed", "to review"):
                    self.rows[index] = replace(row, status=status, details=details)
        self._events.send(Changed.WORKLIST)
