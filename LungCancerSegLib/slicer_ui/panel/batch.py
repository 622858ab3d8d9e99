"""The open batch: its patients, moving between them, and what must be settled about the shown one."""

from collections import Counter

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.review.worklist_case import ReviewStatus, WorklistRow
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.worklist.worklist_actions import Worklist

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


class BatchNavigation(Section):
    """Moves between the batch's patients. It is shown while a batch is open."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.JOB | Changed.WORKLIST)
        worklist = self._worklist = panel.logic.worklist
        self._cases = self.combo("cases", worklist.show)
        previous = self.button("previousCase", worklist.previous, icon="previous")
        following = widgets.narrow(self.button("nextCase", worklist.next))
        close = self.button("closeBatch", worklist.close, self._close_batch, icon="close")
        self.widget = widgets.row((self._cases, 1), previous, following, close)

    def refresh(self, _opened: OpenReview | None) -> None:
        current, rows = self._worklist.current, self._worklist.rows
        self.widget.visible = self._worklist.folder is not None
        texts = {row.name: f"{number}/{len(rows)} {_described(row)}" for number, row in enumerate(rows, 1)}
        widgets.fill_combo(self._cases, texts, current.name if current else "")
        counts = Counter(_STATUSES[row.status] for row in rows)
        self._cases.toolTip = ", ".join(f"{count} {status}" for status, count in counts.items())

    def _close_batch(self) -> None:
        worklist = self._worklist
        if worklist.close() or not (worklist.shown and worklist.shown.unsaved):
            return
        kept = _("The review stays in the scene, which you can save elsewhere.")
        fate = kept if worklist.shown.is_in_scene else _("Its latest changes will be lost.")
        question = _("Close the batch?")
        if slicer.util.confirmOkCancelDisplay(f"{worklist.shown.unsaved}\n\n{question} {fate}"):
            worklist.close(even_if_unsaved=True)


class UnsettledCase(Section):
    """What must be settled about the batch's shown patient: another review, a newer result, or a failure to save."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.JOB | Changed.WORKLIST)
        worklist = self._worklist = panel.logic.worklist
        self._warning = panel.steps.message("batchWarning")
        self._versions = self.combo("otherVersions", self._open_version)
        self._conflict_row = widgets.row((self._versions, 1), self.button("keepReview", worklist.keep_this_review))
        self._newer = self.button("listNewer", worklist.list_newer_result)
        self.widget = widgets.column(self._conflict_row, self._newer)

    def refresh(self, _opened: OpenReview | None) -> None:
        current, unsaved = self._worklist.current, self._worklist.shown.unsaved if self._worklist.shown else ""
        versions = {version.key: version.label for version in current.rivals} if current else {}
        conflict = _("This patient has another review: {labels}. Choose the one that counts.")
        text = unsaved or (conflict.format(labels="; ".join(versions.values())) if versions else "")
        widgets.show_banner(self._warning, text, "error" if unsaved else "warning")
        widgets.fill_combo(self._versions, {"": _("Open the other…")} | versions, "")
        self._conflict_row.visible = bool(versions)
        self._newer.visible = has_newer = bool(current and current.newer_result)
        self.widget.visible = bool(versions) or has_newer

    def _open_version(self, key: str) -> None:
        if key and self._worklist.current:
            self._worklist.show(self._worklist.current.name, key)


def ask_for_batch(worklist: Worklist) -> None:
    if folder := widgets.ask_folder(_("Choose the folder that 'batch' wrote"), settings.read("BatchFolder")):
        settings.write("BatchFolder", folder)
        worklist.open(folder)
