"""Where the review stands, the check before export, and the button that ends it."""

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
from LungCancerSegLib.slicer_ui.mrml import sequences
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.mrml.scene import single_shot_timer
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.feedback import FeedbackRow
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.phases.phase_carrying import COMPUTED_NAMES
from LungCancerSegLib.slicer_ui.phases.phase_finding import SceneImage
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_SETTLING_MS = 50
_MOST_ROWS = 6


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
    def __init__(self, panel: PanelContext) -> None:
        sources = Changed.SCENE | Changed.REFERENCE | Changed.PHASES | Changed.WORKLIST
        super().__init__(panel, Changed.RECORD | Changed.JOB | Changed.EXPORT | sources)
        logic = panel.logic
        self._opened: OpenReview | None = None
        self._contents: object = None
        self._counts = ""
        self._answers = _Answers()
        self._retry: Callable[[], object] | None = None
        logic.export_would_lose.connect(self._ask_about_loss)
        logic.exported.connect(self._end_attempt)
        logic.failed.connect(self._on_failure)
        self._summary = widgets.paragraph("summary")
        self._no_tumour = self.button("noTumour", logic.confirm_no_tumour)
        self._formats: dict[DicomFormat, widgets.Widget] = {
            "rtstruct": widgets.check_box("rtstruct", "RTSTRUCT", _("For the planning system. Needs the CT's DICOM.")),
            "seg": widgets.check_box("dicomSeg", "SEG", _("DICOM SEG, for a PACS. Needs the CT's DICOM.")),
        }
        for box in self._formats.values():
            box.connect("clicked()", lambda: self.redraw())
        self._into = widgets.combo("into", self._choose_structure_set)
        self._into.toolTip = _("Your contours are added to a copy. The planning system's own file is never changed.")
        self._planning = PlanningRow(panel)
        self._no_series = widgets.small(widgets.paragraph("planningStatus"))
        self._export = widgets.filled(self.button("export", logic.export, self._send), widgets.BLUE)
        self._open = widgets.button("openExport", _("Open folder"), _("The newest export of this review."), self._show)
        self._check = CheckList(panel, self._send, self._dismiss)
        self.widget = widgets.step(
            widgets.heading(_("Result")),
            widgets.row((self._summary, 1), widgets.narrow(self._no_tumour)),
            self._planning.widget,
            self._no_series,
            self._into,
            widgets.row(*self._formats.values(), (self._export, 1), self._open),
            self._check.widget,
            FeedbackRow(panel).widget,
        )

    def refresh(self, opened: OpenReview | None) -> None:
        """Shows the result. A 4D-CT's is that of the image which its IGTVs lie on, whichever is shown."""
        opened = self._logic.phases.planning or opened
        in_batch = self._logic.worklist.current is not None
        self.widget.visible = bool(opened and (opened.listing.runs or opened.listing.entries or in_batch))
        self._follow(opened)
        wants_dicom = any(box.checked for box in self._formats.values())
        lacks_series = bool(opened and opened.record.igtvs and wants_dicom and opened.listing.image.is_computed)
        widgets.show_banner(self._no_series, COMPUTED_HAS_NO_SERIES if lacks_series else "", "plain")
        if opened is None:
            return
        listing = opened.listing
        self._summary.text = self._counts + _dice(opened)
        self._no_tumour.visible = not (opened.record.has_accepted or listing.image.no_tumour or opened.record.igtvs)
        sets = {file.path: _("Add to {set}").format(set=file.label) for file in opened.structure_sets}
        new = _("New structure set") if len(sets) < 2 else _("New structure set, or choose one of the {count}…")
        widgets.fill_combo(self._into, sets | {"": new.format(count=len(sets))}, self._structure_set(opened))
        self._into.visible, self._into.enabled = bool(sets), self._formats["rtstruct"].checked
        self._open.visible = bool(opened.export_folder)
        knows_folder = self._answers.folder or (in_batch and not self._answers.has_failed)
        self._export.text = _("Export") if knows_folder else _("Export…")
        if lacks_series:
            self._export.enabled = False

    def close(self) -> None:
        self._check.close()

    def _follow(self, opened: OpenReview | None) -> None:
        before, self._opened = self._opened, opened
        if opened is not before:
            self._contents, self._answers, self._retry = None, _Answers(), None
        if opened is not before and not (opened and opened.is_linked_with(before)):
            self._formats["rtstruct"].checked = bool(opened and dicom_folder(self._source_of(opened).dicom_node))
            # A department that wants SEG wants it for the whole batch.
            self._formats["seg"].checked &= self._formats["rtstruct"].checked and bool(self._logic.worklist.folder)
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
        if opened is None or not self._panel.commit_name():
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
        self._logic.exports.dismiss_concerns()
        self._end_attempt()

    def _on_failure(self, _reason: str) -> None:
        if self._answers.folder:
            self._end_attempt(has_failed=True)

    def _end_attempt(self, _folder: Path | None = None, has_failed: bool = False) -> None:
        self._retry, self._answers = None, _Answers(structure_set=self._answers.structure_set, has_failed=has_failed)
        self.redraw()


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


class PlanningRow(Section):
    """Chooses the image that the IGTVs of a 4D-CT lie on, and are exported on."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SCENE | Changed.JOB | Changed.PHASES)
        self._choices: list[SceneImage | str] = []
        plan_on = panel.logic.phases.plan_on
        self._image = self.bind(self.combo("planOn", lambda index: plan_on(self._choices[int(index)])), plan_on)
        phases_tip = _("Also writes each phase's accepted GTV, on that phase's own series.")
        self.with_phases = widgets.check_box("withPhases", _("Each phase's GTV"), phases_tip)
        self.widget = widgets.row(widgets.label(_("IGTV on")), (self._image, 1), self.with_phases)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = has_igtv = bool(opened and opened.record.igtvs)
        if not has_igtv:
            return
        phases = self._logic.phases
        self._choices, labels = phases.planning_choices, phases.labels
        chosen = phases.planning_choice(self._choices)
        texts = {str(index): _text(choice, labels) for index, choice in enumerate(self._choices)}
        widgets.fill_combo(self._image, texts, str(self._choices.index(chosen)) if chosen else "")


def _text(choice: SceneImage | str, phase_labels: list[str]) -> str:
    if isinstance(choice, str):
        return COMPUTED_NAMES[choice]
    if choice.label in phase_labels:
        return _("Phase {label}").format(label=choice.label)
    return sequences.name_of(choice.ct_node, choice.frame)


class CheckList(Section):
    """Lists the concerns. `on_acknowledge` gets the very ones that are on the screen."""

    def __init__(
        self,
        panel: PanelContext,
        on_acknowledge: Callable[[tuple[Concern, ...]], object],
        on_dismiss: Callable[[], object],
    ) -> None:
        super().__init__(panel, Changed.JOB | Changed.EXPORT)
        self._concerns: tuple[Concern, ...] = ()
        self._table = widgets.table("concerns")
        self._table.wordWrap = self._table.showGrid = True
        self._table.verticalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self._table.connect("cellClicked(int,int)", self._jump)
        tip = _("The report records that you have seen these.")
        self._acknowledge = widgets.button(
            "acknowledge", _("Acknowledge and export"), tip, lambda: on_acknowledge(self._concerns)
        )
        dismiss = self.button("dismissCheck", panel.logic.exports.dismiss_concerns, on_dismiss)
        heading = widgets.heading(_("Check before export: click an item to see it"))
        buttons = widgets.row((widgets.filled(self._acknowledge, widgets.BLUE), 1), dismiss)
        self.widget = widgets.step(heading, self._table, buttons)
        # The rows' heights and the list's place are known only once Qt has laid the panel out.
        self._fit_timer, self._scroll_timer = single_shot_timer(self._fit), single_shot_timer(self._scroll)

    def refresh(self, _opened: OpenReview | None) -> None:
        concerns = self._logic.concerns
        self.widget.visible = bool(concerns)
        self._acknowledge.enabled = not self._logic.export.why_refused()
        if concerns == self._concerns:
            return
        self._concerns = concerns
        self._table.clearSelection()
        self._table.setRowCount(len(concerns))
        for row, concern in enumerate(concerns):
            widgets.cell(self._table, row, 0, concern.text)
        self._fit()
        self._fit_timer.start(0)

    def close(self) -> None:
        self._fit_timer.stop()
        self._scroll_timer.stop()

    def _jump(self, row: int) -> None:
        concern, opened = self._concerns[row], self._logic.current
        exported = opened and opened.record.planning_key
        self._logic.look_at(concern.point_lps_mm, concern.keys, concern.image_key or exported or "")

    def _fit(self) -> None:
        self._table.resizeRowsToContents()
        heights = map(self._table.rowHeight, range(min(len(self._concerns), _MOST_ROWS)))
        self._table.setFixedHeight(sum(heights) + 2 * self._table.frameWidth)
        self._scroll_timer.start(_SETTLING_MS)

    def _scroll(self) -> None:
        """Scrolls to the list, and back to the top once it has gone."""
        area = self.widget.parentWidget()
        while area is not None and not isinstance(area, qt.QScrollArea):
            area = area.parentWidget()
        if area is not None and self._concerns:
            area.ensureVisible(0, self.widget.mapTo(area.widget(), qt.QPoint(0, self.widget.height)).y(), 0, 4)
        elif area is not None:
            area.verticalScrollBar().setValue(0)
