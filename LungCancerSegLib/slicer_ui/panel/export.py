"""Where the review stands, and the button that ends it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui import settings
from LungCancerSegLib.slicer_ui.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.worker.jobs import DicomFormat


class ExportSection:
    def __init__(self, logic: LungCancerSegLogic, commit_name: Callable[[], bool]) -> None:
        self._logic, self._commit_name = logic, commit_name
        self._opened: OpenReview | None = None
        self._listing: Listing | None = None
        self._counts = ""
        self._retry: Callable[[], object] | None = None
        logic.export_would_lose.connect(self._ask_about_loss)
        logic.exported.connect(self._forget_retry)
        logic.failed.connect(self._forget_retry)
        self._summary = widgets.paragraph("summary")
        self._formats: dict[DicomFormat, widgets.Widget] = {
            "rtstruct": widgets.check_box("rtstruct", "RTSTRUCT", _("For the planning system. Needs the CT's DICOM.")),
            "seg": widgets.check_box("dicomSeg", "SEG", _("DICOM SEG, for a PACS. Needs the CT's DICOM.")),
        }
        tip = _("Writes the accepted contours (seg.nrrd, NIfTI) and a report into a new folder.")
        self._export = widgets.filled(widgets.button("export", _("Export…"), tip, self._ask), widgets.BLUE)
        self._open = widgets.button("openExport", _("Open folder"), _("The newest export of this review."), self._show)
        buttons = widgets.row(*self._formats.values(), (self._export, 1), self._open)
        self.widget = widgets.step(widgets.heading(_("Result")), self._summary, buttons)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = bool(opened and (opened.listing.runs or opened.listing.entries))
        if opened is None or opened.listing is not self._listing:
            self._retry = None  # consent holds only for the contours that it was asked for
        if opened is None:
            self._opened = self._listing = None
            return
        if opened is not self._opened:
            self._formats["rtstruct"].checked, self._formats["seg"].checked = bool(dicom_folder(opened.ct_node)), False
        if opened.listing is not self._listing:
            self._counts = _counts(opened.listing)
        self._summary.text = self._counts + _dice(opened)
        self._opened, self._listing = opened, opened.listing
        self._open.visible = bool(opened.export_folder)
        decided = bool(opened.listing.in_state("accepted")) or not opened.listing.in_state("pending")
        self._export.enabled = decided and self._logic.activity is None

    def _show(self) -> None:
        if self._opened:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(self._opened.export_folder))

    def _ask(self) -> None:
        opened = self._opened
        if opened is None or not self._commit_name():
            return
        formats = [kind for kind, box in self._formats.items() if box.checked and opened.listing.in_state("accepted")]
        source = dicom_folder(opened.ct_node)
        if formats and source is None:
            if not (chosen := widgets.ask_folder(_("Choose the folder of this CT's DICOM files"))):
                return
            source = Path(chosen)
        folder = widgets.ask_folder(_("Export into a new folder under"), settings.read("ExportFolder"))
        if folder and opened is self._logic.current:
            settings.write("ExportFolder", folder)
            self._logic.export(folder, formats, source)
            self._retry = partial(self._logic.export, folder, formats, source, accept_loss=True)

    def _ask_about_loss(self, losses: str) -> None:
        question = _("{losses}\n\nExport the DICOM files without that part? The other files keep all of it.")
        agreed = self._retry is not None and slicer.util.confirmOkCancelDisplay(question.format(losses=losses))
        if agreed and self._retry:  # the review can change while the question is open
            self._retry()
        self._retry = None

    def _forget_retry(self, _outcome: object) -> None:
        self._retry = None


def _dice(opened: OpenReview) -> str:
    reviewed = opened.reference.comparison and opened.reference.comparison.reviewed
    return " " + _("Dice {dice:.3f}.").format(dice=reviewed.dice) if reviewed and reviewed.dice is not None else ""


def _counts(listing: Listing) -> str:
    accepted = listing.in_state("accepted")
    volume = volume_cm3(union([entry.mask for entry in accepted], listing.grid))
    return _("{accepted} accepted ({volume:.1f} cm³), {rejected} rejected, {pending} pending.").format(
        accepted=len(accepted),
        volume=volume,
        rejected=len(listing.in_state("rejected")),
        pending=len(listing.in_state("pending")),
    )
