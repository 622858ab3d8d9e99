"""The open batch: its patients, moving between them, and what must be settled about the shown one."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.worklist.worklist_actions import Worklist
from LungCancerSegLib.worklist.worklist_case import ReviewStatus, WorklistRow

_STATUSES: dict[ReviewStatus, str] = {
    "to review": _("to review"),
    "in progress": _("in progress"),
    "reviewed": _("reviewed"),
    "exported": _("exported"),
    "conflict": _("several reviews"),
    "failed": _("failed"),
    "unavailable": _("unavailable"),
}


def _described(row: WorklistRow) -> str:
    nothing_found = " " + _("(nothing found)") if row.candidates == 0 else ""
    return f"{_STATUSES[row.status]}: {row.name}{nothing_found}"


class BatchControls:
    """`opener`, `navigation` and `problems` go in different places. `commit_name` takes in a half-typed name."""

    def __init__(self, worklist: Worklist, commit_name: Callable[[], bool]) -> None:
        self._worklist, self._commit_name = worklist, commit_name
        open_tip = _("Reviews the results of 'lungcancerseg batch', one patient after another.")
        self.opener = widgets.button("openBatch", _("Open batch…"), open_tip, self._ask)
        self._cases = widgets.combo("cases", partial(self._leave, worklist.show))
        self._previous = self._button("previousCase", _("Previous"), _("The patient before."), worklist.previous)
        self._next = self._button("nextCase", _("Next"), _("The next patient. This review is saved."), worklist.next)
        self._close = self._button("closeBatch", "✕", _("Closes the batch. Every review is saved."), self._close_batch)
        self.navigation = widgets.row((self._cases, 1), self._previous, self._next, self._close)

        self._problem = widgets.small(widgets.paragraph("batchProblem"))
        self._rivals = widgets.combo("rivals", self._open_rival)
        keep_tip = _("Makes this the patient's current review. The other one's file is kept.")
        keep = widgets.button("keepReview", _("Keep this one"), keep_tip, worklist.keep_this_review)
        self._settling = widgets.row((self._rivals, 1), keep)
        newer_tip = _("Whatever you have decided or edited is kept.")
        self._newer = widgets.button("listNewer", _("List the new candidates"), newer_tip, worklist.list_newer_result)
        self.problems = widgets.column(self._problem, self._settling, self._newer)

    def refresh(self, is_busy: bool) -> None:
        """While a job runs, its progress takes the place of all but Next, which then waits for it."""
        worklist, current = self._worklist, self._worklist.current
        rows = worklist.rows
        self.opener.visible = worklist.folder is None and not is_busy
        self.navigation.visible = worklist.folder is not None
        self._previous.visible = self._close.visible = not is_busy
        texts = {row.name: f"{number}/{len(rows)} {_described(row)}" for number, row in enumerate(rows, 1)}
        widgets.fill_combo(self._cases, texts, current.name if current else "")
        counts = Counter(_STATUSES[row.status] for row in rows)
        self._cases.toolTip = ", ".join(f"{count} {status}" for status, count in counts.items())
        self._previous.enabled = bool(worklist.shown and worklist.neighbour(-1)) and not worklist.is_opening
        self._next.enabled = bool(worklist.neighbour(1)) and not worklist.is_opening
        self._show_problems()

    def _show_problems(self) -> None:
        current, unsaved = self._worklist.current, self._worklist.shown.unsaved if self._worklist.shown else ""
        rivals = {rival.key: rival.label for rival in current.rivals} if current else {}
        rivalry = _("This patient has another review: {labels}. Choose the one that counts.")
        text = unsaved or (rivalry.format(labels="; ".join(rivals.values())) if rivals else "")
        widgets.show_banner(self._problem, text, "error" if unsaved else "warning")
        widgets.fill_combo(self._rivals, {"": _("Open the other…")} | rivals, "")
        self._settling.visible = bool(rivals)
        self._newer.visible = has_newer = bool(current and current.newer_result)
        self.problems.visible = bool(text) or has_newer

    def _button(self, name: str, text: str, tip: str, verb: Callable[[], object]) -> widgets.Widget:
        return widgets.narrow(widgets.button(name, text, tip, partial(self._leave, verb)))

    def _leave(self, verb: Callable[..., object], *arguments: str) -> None:
        if self._commit_name():
            verb(*arguments)

    def _ask(self) -> None:
        if folder := widgets.ask_folder(_("Choose the folder that 'batch' wrote"), settings.read("BatchFolder")):
            settings.write("BatchFolder", folder)
            self._worklist.open(folder)

    def _open_rival(self, key: str) -> None:
        if key and self._worklist.current:
            self._leave(self._worklist.show, self._worklist.current.name, key)

    def _close_batch(self) -> None:
        worklist = self._worklist
        if worklist.close() or not (worklist.shown and worklist.shown.unsaved):
            return
        kept = _("The review stays in the scene, which you can save elsewhere.")
        fate = kept if worklist.shown.is_in_scene else _("Its latest changes will be lost.")
        if slicer.util.confirmOkCancelDisplay(
            "\n\n".join([worklist.shown.unsaved, _("Close the batch?") + " " + fate])
        ):
            worklist.close(even_if_unsaved=True)
