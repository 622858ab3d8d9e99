"""Where the review stands, and the button that ends it."""

from collections.abc import Callable
from pathlib import Path

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui import settings
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.worker.jobs import DicomFormat


class ExportSection:
    def __init__(self, logic: Logic, commit_name: Callable[[], bool]) -> None:
        self._logic, self._commit_name = logic, commit_name
        self._case: Case | None = None
        self._record: Listing | None = None
        self._summary = widgets.paragraph("summary")
        self._reviewer = qt.QLineEdit(settings.reviewer())
        self._reviewer.objectName, self._reviewer.toolTip = "reviewer", _("Recorded with each decision from now on.")
        self._reviewer.connect("textEdited(QString)", lambda name: settings.write("Reviewer", name.strip()))
        self._formats: dict[DicomFormat, widgets.Widget] = {
            "rtstruct": widgets.check_box("rtstruct", "RTSTRUCT", _("For the planning system. Needs the CT's DICOM.")),
            "seg": widgets.check_box("dicomSeg", "SEG", _("DICOM SEG, for a PACS. Needs the CT's DICOM.")),
        }
        tip = _("Writes the accepted contours (seg.nrrd, NIfTI) and a report into a new folder.")
        self._export = widgets.filled(widgets.button("export", _("Export…"), tip, self._ask), widgets.BLUE)
        self._open = widgets.button("openExport", _("Open folder"), _("The newest export of this case."), self._show)
        options = widgets.row(widgets.label(_("Reviewer")), (self._reviewer, 1), *self._formats.values())
        self.widget = widgets.group(
            "finish", _("Result"), self._summary, options, widgets.row((self._export, 1), self._open)
        )

    def refresh(self, case: Case | None) -> None:
        self.widget.visible = bool(case and (case.listing.runs or case.listing.entries))
        if case is None:
            self._case = self._record = None
            return
        if case is not self._case:
            self._formats["rtstruct"].checked, self._formats["seg"].checked = bool(dicom_folder(case.ct_node)), False
        if case.listing is not self._record:
            self._summary.text = _summary(case.listing)
        self._case, self._record = case, case.listing
        self._open.visible = bool(case.export_folder)
        decided = bool(case.listing.in_state("accepted")) or not case.listing.in_state("pending")
        self._export.enabled = decided and self._logic.work.activity is None

    def _show(self) -> None:
        if self._case:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(self._case.export_folder))

    def _ask(self) -> None:
        case = self._case
        if case is None or not self._commit_name():
            return
        formats = [kind for kind, box in self._formats.items() if box.checked and case.listing.in_state("accepted")]
        source = dicom_folder(case.ct_node)
        if formats and source is None:
            if not (chosen := widgets.ask_folder(_("Choose the folder of this CT's DICOM files"))):
                return
            source = Path(chosen)
        folder = widgets.ask_folder(_("Export into a new folder under"), settings.read("ExportFolder"))
        if folder and case is self._logic.session.case:
            settings.write("ExportFolder", folder)
            self._logic.transfers.export(Path(folder), formats, source)


def _summary(listing: Listing) -> str:
    accepted = listing.in_state("accepted")
    volume = volume_cm3(union([entry.mask for entry in accepted], listing.grid))
    return _("{accepted} accepted ({volume:.1f} cm³), {rejected} rejected, {pending} pending.").format(
        accepted=len(accepted),
        volume=volume,
        rejected=len(listing.in_state("rejected")),
        pending=len(listing.in_state("pending")),
    )
