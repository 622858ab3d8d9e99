"""Where the review stands, and the button that ends it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.details import DicomFormat
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.check import CheckList
from LungCancerSegLib.slicer_ui.panel.feedback import FeedbackRow
from LungCancerSegLib.slicer_ui.panel.planning import PlanningRow
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


@dataclass
class _Answers:
    """What the user has chosen for one review. The folders are kept until an export has used them, or has failed.

    After a failure, even a batch's case is asked for a folder, since its own may be the cause.
    """

    folder: str = ""
    dicom_folder: Path | None = None
    structure_set: str | None = None
    has_failed: bool = False


class ExportSection:
    def __init__(self, logic: LungCancerSegLogic, commit_name: Callable[[], bool]) -> None:
        self._logic, self._commit_name = logic, commit_name
        self._opened: OpenReview | None = None
        self._work: object = None
        self._counts = ""
        self._answers = _Answers()
        self._retry: Callable[[], object] | None = None
        logic.export_would_lose.connect(self._ask_about_loss)
        logic.exported.connect(self._end_attempt)
        logic.failed.connect(self._on_failure)
        self._summary = widgets.paragraph("summary")
        nothing_tip = _("Records that you see nothing to outline, and rejects what is pending.")
        self._no_tumour = widgets.button("noTumour", _("No tumour"), nothing_tip, logic.confirm_no_tumour)
        self._formats: dict[DicomFormat, widgets.Widget] = {
            "rtstruct": widgets.check_box("rtstruct", "RTSTRUCT", _("For the planning system. Needs the CT's DICOM.")),
            "seg": widgets.check_box("dicomSeg", "SEG", _("DICOM SEG, for a PACS. Needs the CT's DICOM.")),
        }
        for box in self._formats.values():
            box.connect("clicked()", lambda: self.refresh(logic.current))
        self._into = widgets.combo("into", self._choose_structure_set)
        self._into.toolTip = _("Your contours are added to a copy. The planning system's own file is never changed.")
        self._planning = PlanningRow(logic)
        tip = _("Writes the accepted contours (seg.nrrd, NIfTI) and a report into a new folder.")
        self._export = widgets.filled(widgets.button("export", _("Export…"), tip, self._send), widgets.BLUE)
        self._open = widgets.button("openExport", _("Open folder"), _("The newest export of this review."), self._show)
        self._check, self._feedback = CheckList(logic, self._send, self._dismiss), FeedbackRow(logic)
        self.widget = widgets.step(
            widgets.heading(_("Result")),
            widgets.row((self._summary, 1), widgets.narrow(self._no_tumour)),
            self._planning.widget,
            self._into,
            widgets.row(*self._formats.values(), (self._export, 1), self._open),
            self._check.widget,
            self._feedback.widget,
        )

    def refresh(self, opened: OpenReview | None) -> None:
        """A 4D-CT's result is that of the image which its IGTVs lie on, whichever is shown."""
        opened = self._logic.phases.planning or opened
        in_batch = self._logic.worklist.current is not None
        self.widget.visible = bool(opened and (opened.listing.runs or opened.listing.entries or in_batch))
        self._check.refresh()
        self._feedback.refresh(self._logic.current)
        self._follow(opened)
        self._planning.refresh(opened, wants_dicom=any(box.checked for box in self._formats.values()))
        if opened is None:
            return
        listing, is_accepted = opened.listing, bool(opened.listing.in_state("accepted"))
        self._summary.text = self._counts + _dice(opened)
        self._no_tumour.visible = not (opened.record.has_accepted or listing.image.no_tumour or opened.record.igtvs)
        sets = {file.path: _("Add to {set}").format(set=file.label) for file in opened.structure_sets}
        new = _("New structure set") if len(sets) < 2 else _("New structure set, or choose one of the {count}…")
        widgets.fill_combo(self._into, sets | {"": new.format(count=len(sets))}, self._structure_set(opened))
        self._into.visible, self._into.enabled = bool(sets), self._formats["rtstruct"].checked
        self._open.visible = bool(opened.export_folder)
        knows_folder = self._answers.folder or (in_batch and not self._answers.has_failed)
        self._export.text = _("Export") if knows_folder else _("Export…")
        is_free = self._logic.activity is None and not (self._logic.concerns or self._planning.lacks_series)
        self._export.enabled = is_free and (is_accepted or not listing.in_state("pending"))

    def close(self) -> None:
        self._check.close()

    def _follow(self, opened: OpenReview | None) -> None:
        before, self._opened = self._opened, opened
        if opened is not before:
            self._work, self._answers, self._retry = None, _Answers(), None
        if opened is not before and not (opened and opened.is_linked_with(before)):
            self._formats["rtstruct"].checked = bool(opened and dicom_folder(self._source_of(opened).dicom_node))
            # A department that wants SEG wants it for the whole batch.
            self._formats["seg"].checked &= self._formats["rtstruct"].checked and bool(self._logic.worklist.folder)
        if opened and opened.work != self._work:
            self._work, self._counts = opened.work, _counts(opened.listing)
            self._retry = None  # consent holds only for the contours that it was asked for

    def _source_of(self, opened: OpenReview) -> OpenReview:
        """A computed image stands for its phases."""
        phases = self._logic.phases.reviews if opened.listing.image.is_computed else []
        return phases[0] if phases else opened

    def _structure_set(self, opened: OpenReview) -> str:
        """The CT's only one, unless the user has chosen. Among several, nothing is chosen for them."""
        paths, chosen = [file.path for file in opened.structure_sets], self._answers.structure_set
        return chosen if chosen is not None and chosen in ("", *paths) else paths[0] if len(paths) == 1 else ""

    def _choose_structure_set(self, path: str) -> None:
        self._answers.structure_set = path

    def _show(self) -> None:
        if self._opened:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(self._opened.export_folder))

    def _send(self, acknowledged: tuple[Concern, ...] = ()) -> None:
        opened = self._opened
        if opened is None or not self._commit_name():
            return
        formats = [kind for kind, box in self._formats.items() if box.checked and opened.listing.in_state("accepted")]
        into = self._structure_set(opened) if "rtstruct" in formats else ""
        answers = self._folders(opened, needs_dicom=bool(formats))
        if answers and opened.is_linked_with(self._logic.current):
            places = (answers.folder, formats, answers.dicom_folder)
            send = partial(
                self._logic.export,
                *places,
                into=into,
                acknowledged=acknowledged,
                with_phases=self._planning.with_phases,
            )
            send()
            self._retry = partial(send, accept_loss=True)

    def _folders(self, opened: OpenReview, needs_dicom: bool) -> _Answers | None:
        """Asks only for those that are not known. None if the user cancels."""
        answers, case = self._answers, self._logic.worklist.current
        if case:
            answers.folder = answers.folder if answers.has_failed else case.export_folder
            answers.dicom_folder = Path(case.dicom_folder) if case.dicom_folder else answers.dicom_folder
        source = answers.dicom_folder or dicom_folder(opened.dicom_node)
        if needs_dicom and source is None:
            if not (chosen := widgets.ask_folder(_("Choose the folder of this CT's DICOM files"))):
                return None
            source = Path(chosen)
        if not answers.folder:
            if not (chosen := widgets.ask_folder(_("Export into a new folder under"), settings.read("ExportFolder"))):
                return None
            answers.folder = chosen
            settings.write("ExportFolder", chosen)
        answers.dicom_folder = source
        return answers

    def _ask_about_loss(self, losses: str) -> None:
        question = _("{losses}\n\nExport the DICOM files without that part? The other files keep all of it.")
        agreed = self._retry is not None and slicer.util.confirmOkCancelDisplay(question.format(losses=losses))
        if agreed and self._retry:  # the review can change while the question is open
            self._retry()
        self._end_attempt()

    def _dismiss(self) -> None:
        self._logic.dismiss_concerns()
        self._end_attempt()

    def _on_failure(self, _reason: str) -> None:
        if self._answers.folder:
            self._end_attempt(has_failed=True)

    def _end_attempt(self, _folder: Path | None = None, has_failed: bool = False) -> None:
        self._retry, self._answers = None, _Answers(structure_set=self._answers.structure_set, has_failed=has_failed)
        self.refresh(self._logic.current)


def _dice(opened: OpenReview) -> str:
    reviewed = opened.reference.comparison and opened.reference.comparison.reviewed
    return " " + _("Dice {dice:.3f}.").format(dice=reviewed.dice) if reviewed and reviewed.dice is not None else ""


def _counts(listing: Listing) -> str:
    accepted, rejected, pending = (listing.in_state(state) for state in ("accepted", "rejected", "pending"))
    if accepted:
        volume = volume_cm3(union([entry.mask for entry in accepted], listing.grid))
        found = _("{count} accepted ({volume:.1f} cm³)").format(count=len(accepted), volume=volume)
    else:
        found = _("No tumour") if listing.image.no_tumour else _("0 accepted")
    counts = _("{found}, {rejected} rejected, {pending} pending.")
    return counts.format(found=found, rejected=len(rejected), pending=len(pending))
