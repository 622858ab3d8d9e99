"""The bottom of the panel: where the review stands, and the button that ends it. Also the options of the export."""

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
from LungCancerSegLib.review.export.details import COMPUTED_HAS_NO_SERIES, DicomFormat
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.breathing import PlanningRow
from LungCancerSegLib.slicer_ui.panel.check import CheckList
from LungCancerSegLib.slicer_ui.panel.contour_row import volume_text
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_EXPORT_PIXELS = (104, 34)
_NO_SERIES = _(
    "This CT cannot be exported as DICOM: it no longer matches its DICOM files, as after cropping or resampling. "
    "For the planning system, review the original CT."
)


@dataclass
class _Answers:
    """What the user has chosen for one review. The folders are kept until an export has used them, or has failed.

    After a failure, even a batch's case is asked for a folder, since its own may be the cause.
    """

    folder: str = ""
    dicom_folder: Path | None = None
    structure_set: str | None = None
    has_failed: bool = False


class ExportSection(Section):
    """`widget` is the bottom of the panel. `options` and `check` go on their own pages."""

    def __init__(self, panel: PanelContext, planning: PlanningRow) -> None:
        sources = Changed.SCENE | Changed.REFERENCE | Changed.PHASES | Changed.WORKLIST
        super().__init__(panel, Changed.RECORD | Changed.JOB | Changed.EXPORT | sources)
        logic = panel.logic
        self._opened: OpenReview | None = None
        self._without_series: OpenReview | None = None
        self._contents: object = None
        self._counts = ""
        self._answers = _Answers()
        self._retry: Callable[[], object] | None = None
        logic.export_would_lose.connect(self._ask_about_loss)
        logic.exported.connect(self._end_attempt)
        logic.failed.connect(self._on_failure)
        self._summary, self._destination = widgets.OneLine("summary"), widgets.OneLine("destination")
        widgets.bold(self._summary.widget)
        widgets.small(self._destination.widget)
        self._formats: dict[DicomFormat, widgets.Widget] = {
            "rtstruct": widgets.check_box("rtstruct", "RTSTRUCT", _("For the planning system. Needs the CT's DICOM.")),
            "seg": widgets.check_box("dicomSeg", "SEG", _("DICOM SEG, for a PACS. Needs the CT's DICOM.")),
        }
        for box in self._formats.values():
            box.connect("clicked()", lambda: self.redraw())
        self._into = self.combo("into", self._choose_structure_set)
        self._into.toolTip = _("Your contours are added to a copy. The planning system's own file is never changed.")
        self._planning = planning
        self._no_series = panel.steps.message("planningStatus")
        self._export = widgets.filled(self.button("export", logic.export, self._send), widgets.BLUE)
        self._export.setFixedSize(*_EXPORT_PIXELS)
        self._open = widgets.icon_button("openExport", _("Open the exported folder"), self._show)
        panel.theme.with_icon(self._open, "folder")
        self.check = CheckList(panel, self._send, self._dismiss)
        self._folder = widgets.OneLine("exportFolder")
        self._change = widgets.narrow(widgets.button("changeFolder", _("Change…"), "", self._ask_folder))
        self.options = widgets.group(
            _("Export"),
            widgets.row(widgets.label(_("To")), (self._folder.widget, 1), self._change),
            widgets.row(*self._formats.values(), (self._into, 1)),
            planning.with_phases,
        )
        caution = panel.theme.quiet(widgets.small(widgets.label(_("Research use only."), "caution")))
        self._to = widgets.OneLine("destinationFolder")
        lines = widgets.column(self._destination.widget, widgets.row((widgets.small(self._to.widget), 1), caution))
        lines.layout().setSpacing(0)
        last_row = widgets.row((lines, 1), self._open, self._export)
        self.widget = widgets.column(widgets.rule(), self._summary.widget, last_row, name="footer")

    def refresh(self, opened: OpenReview | None) -> None:
        """Shows the result. A 4D-CT's is that of the image which its IGTVs lie on, whichever is shown."""
        opened = self._logic.phases.planning or opened
        self._follow(opened)
        wants_dicom = any(box.checked for box in self._formats.values())
        is_computed = bool(opened and opened.record.igtvs and wants_dicom and opened.listing.image.is_computed)
        if is_computed:
            widgets.show_banner(self._no_series, COMPUTED_HAS_NO_SERIES + " " + _("Choose it under Motion."), "warning")
        else:
            widgets.show_banner(self._no_series, _NO_SERIES if opened and opened.lacks_series else "", "warning")
        self._summary.show(self._counts + _dice(opened) if opened else _("Nothing accepted"))
        sets = opened.structure_sets if opened else []
        choices = {file.path: _("Add to {set}").format(set=file.label) for file in sets}
        new = _("New structure set") if len(sets) < 2 else _("New structure set, or choose one of the {count}…")
        into = self._structure_set(opened) if opened else ""
        widgets.fill_combo(self._into, choices | {"": new.format(count=len(sets))}, into)
        self._into.visible, self._into.enabled = bool(sets), self._formats["rtstruct"].checked
        self._open.visible = bool(opened and opened.export_folder)
        folder, case = self._known_folder(), self._logic.worklist.current
        self._folder.show(folder or _("Asked at the first export"))
        self._change.enabled = case is None  # a batch's exports lie beside it
        self._destination.show(self._what_is_written(opened, bool(into)) if opened else "")
        self._to.show(_("Folder: {folder}").format(folder=Path(folder).name or folder) if folder and not case else "")
        self._export.text = _("Export") if folder else _("Export…")
        is_begun = opened and (opened.listing.runs or opened.listing.entries or self._logic.worklist.current)
        if is_computed or not is_begun:
            self._export.enabled = False

    def _what_is_written(self, opened: OpenReview, has_structure_set: bool) -> str:
        formats = " + ".join(box.text for box in self._formats.values() if box.checked)
        if not formats:
            has_dicom = dicom_folder(self._source_of(opened).dicom_node) and not opened.lacks_series
            return _("NIfTI and NRRD, no DICOM") if has_dicom else _("Not a DICOM CT: NIfTI and NRRD only")
        if has_structure_set and self._formats["rtstruct"].checked:
            return _("{formats}, with the CT's own structures").format(formats=formats)
        return formats

    def _known_folder(self) -> str:
        """The folder that an export goes into without a question. After a failure there is none."""
        answers, case = self._answers, self._logic.worklist.current
        if answers.folder or answers.has_failed:
            return answers.folder
        return case.export_folder if case else settings.read("ExportFolder")

    def _ask_folder(self) -> str:
        if chosen := widgets.ask_folder(_("Export into a new folder under"), _start_folder()):
            settings.write("ExportFolder", chosen)
            self._answers.folder = "" if self._logic.worklist.current else chosen
            self.redraw()
        return chosen

    def _follow(self, opened: OpenReview | None) -> None:
        before, self._opened = self._opened, opened
        if opened is not before:
            self._contents, self._answers, self._retry = None, _Answers(), None
        if opened is not before and not (opened and opened.is_linked_with(before)):
            self._formats["rtstruct"].checked = bool(opened and dicom_folder(self._source_of(opened).dicom_node))
            # A department that wants SEG wants it for the whole batch.
            self._formats["seg"].checked &= self._formats["rtstruct"].checked and bool(self._logic.worklist.folder)
        if opened and opened.lacks_series and self._without_series is not opened:
            for box in self._formats.values():
                box.checked = False
        self._without_series = opened if opened and opened.lacks_series else None
        if opened and opened.contents != self._contents:
            self._contents, self._counts = opened.contents, _counts(opened.listing)
            self._retry = None  # consent holds only for the contours that it was asked for

    def _source_of(self, opened: OpenReview) -> OpenReview:
        """The review whose DICOM files count: for a computed image, that of its first phase."""
        phases = self._logic.phases.reviews if opened.listing.image.is_computed else []
        return phases[0] if phases else opened

    def _structure_set(self, opened: OpenReview) -> str:
        """The structure set to add to: the user's choice, or else the CT's only one. Among several there is none."""
        paths, chosen = [file.path for file in opened.structure_sets], self._answers.structure_set
        if chosen is not None and chosen in ("", *paths):
            return chosen
        return paths[0] if len(paths) == 1 else ""

    def _choose_structure_set(self, path: str) -> None:
        self._answers.structure_set = path

    def _show(self) -> None:
        if self._opened:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(self._opened.export_folder))

    def _send(self, acknowledged: tuple[Concern, ...] = ()) -> None:
        opened = self._opened
        if opened is None:
            return
        formats = [kind for kind, box in self._formats.items() if box.checked and opened.listing.in_state("accepted")]
        into = self._structure_set(opened) if "rtstruct" in formats else ""
        answers = self._folders(opened, needs_dicom=bool(formats))
        if answers and opened.is_linked_with(self._logic.current):
            export = partial(self._logic.export, answers.folder, formats, answers.dicom_folder, into=into)
            send = partial(export, acknowledged=acknowledged, with_phases=self._planning.with_phases.checked)
            send()
            self._retry = partial(send, accept_loss=True)

    def _folders(self, opened: OpenReview, needs_dicom: bool) -> _Answers | None:
        """Asks for the folders that are not known yet. Returns None if the user cancels."""
        answers, case = self._answers, self._logic.worklist.current
        if case and case.dicom_folder:
            answers.dicom_folder = Path(case.dicom_folder)
        source = answers.dicom_folder or dicom_folder(opened.dicom_node)
        if needs_dicom and source is None:
            if not (chosen := widgets.ask_folder(_("Choose the folder of this CT's DICOM files"))):
                return None
            source = Path(chosen)
        folder = self._known_folder()
        if not (folder and (answers.folder or case or Path(folder).is_dir())):
            folder = self._ask_folder()
        answers.folder, answers.dicom_folder = folder, source
        return answers if folder else None

    def _ask_about_loss(self, losses: str) -> None:
        question = _("{losses}\n\nExport the DICOM files without that part? The other files keep all of it.")
        agreed = self._retry is not None and slicer.util.confirmOkCancelDisplay(question.format(losses=losses))
        if agreed and self._retry:  # the review can change while the question is open
            self._retry()
        self._end_attempt()

    def _dismiss(self) -> None:
        self._logic.exports.dismiss_concerns()
        self._end_attempt()

    def _on_failure(self, _reason: str) -> None:
        if self._answers.folder:
            self._end_attempt(has_failed=True)

    def _end_attempt(self, _folder: Path | None = None, has_failed: bool = False) -> None:
        self._retry, self._answers = None, _Answers(structure_set=self._answers.structure_set, has_failed=has_failed)
        self.redraw()


def _start_folder() -> str:
    """Where the dialog opens. Left to itself, it opens among the CT's own files."""
    return settings.read("ExportFolder") or str(Path.home())


def _dice(opened: OpenReview) -> str:
    reviewed = opened.reference.comparison and opened.reference.comparison.reviewed
    return " · " + _("Dice {dice:.2f}").format(dice=reviewed.dice) if reviewed and reviewed.dice is not None else ""


def _counts(listing: Listing) -> str:
    accepted, pending = listing.in_state("accepted"), listing.in_state("pending")
    if accepted:
        volume = volume_cm3(union([entry.mask for entry in accepted], listing.grid))
        found = _("{volume} cm³ accepted").format(volume=volume_text(volume))
    else:
        found = _("No tumour") if listing.image.no_tumour else _("Nothing accepted")
    return found + (" · " + _("{count} to review").format(count=len(pending)) if pending else "")
