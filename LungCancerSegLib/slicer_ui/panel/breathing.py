"""The phases of a 4D-CT, and how the tumour moves through them. It is shown only if the scene has phases."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.phases.tracks import Track, TrackedPhase
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.path_plot import AXIS_COLOURS, PathPlot
from LungCancerSegLib.slicer_ui.panel.table import DOUBT_MARK, STATE_TINTS, volume_text
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_TITLES = (_("Phase"), _("cm³"), _("R→L"), _("A→P"), _("I→S"))
_SHOWN_TINT, _FLAG_TINT = (70, 130, 200, 110), (230, 160, 0, 90)
_MOST_FLAGS = 2


class BreathingSection:
    def __init__(self, logic: LungCancerSegLogic, commit_name: Callable[[], bool]) -> None:
        self._logic, self._commit_name, phases = logic, commit_name, logic.phases
        self._labels: list[str] = []
        self._cells: dict[tuple[int, int], object] = {}
        self._heading = widgets.heading("", "breathing")
        self._play = widgets.toggle("play", _("Play"), _("Shows the phases in a loop. Esc stops it."), phases.play)
        carry_tip = _("Carries the accepted contours of this phase to all the others, and joins them into IGTVs.")
        self._carry = widgets.button("carry", _("Carry to all phases"), carry_tip, self._start)
        self._igtv = widgets.button("showIgtv", _("IGTV"), _("Shows the union of the phases."), phases.show_igtv)
        accept_tip = _("Accepts this tumour on every phase, and its IGTV. Look at each phase first.")
        self._accept = widgets.button("acceptAll", _("Accept all"), accept_tip, self._accept_all)
        self._buttons = widgets.row((self._play, 2), (self._igtv, 2), (self._carry, 5), (self._accept, 3))
        self._plot = PathPlot()
        self._table = widgets.small(widgets.table("phases", [""]))
        self._table.horizontalHeader().hide()
        self._table.horizontalHeader().minimumSectionSize = 12
        self._table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        self._table.verticalHeader().minimumSectionSize = 8
        self._table.verticalHeader().setDefaultSectionSize(self._table.fontMetrics().height() + 2)
        self._table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._table.textElideMode = qt.Qt.ElideNone
        self._table.connect("cellClicked(int,int)", self._clicked)
        self._travel = widgets.small(widgets.paragraph("travel"))
        self._flags = widgets.small(widgets.paragraph("phaseFlags"))
        read_tip = _("Slicer has not loaded this 4D-CT phase by phase. This reads each phase from the DICOM files.")
        read = widgets.button("readPhases", _("Read the breathing phases"), read_tip, phases.read)
        self._read = widgets.filled(read, widgets.BLUE)
        parts = (self._read, self._buttons, self._plot.widget, self._table, self._travel, self._flags)
        self.widget = widgets.step(self._heading, *parts)

    def refresh(self, opened: OpenReview | None) -> None:
        phases, is_idle = self._logic.phases, self._logic.activity is None
        track = phases.track
        self._labels = [phase.label for phase in track.phases] if track else phases.labels
        self.widget.visible = is_shown = bool(self._labels or phases.found.fault or phases.found.unread)
        self._read.visible, self._read.enabled = phases.found.unread is not None, is_idle
        if not is_shown:
            return
        self._heading.text = _("Breathing of {name}").format(name=track.name) if track else _("Breathing")
        self._buttons.visible = self._table.visible = bool(self._labels)
        self._play.checked, self._play.enabled = phases.is_playing, is_idle
        self._carry.enabled = is_idle and bool(phases.to_carry) and not phases.is_playing
        self._igtv.visible = self._accept.visible = track is not None
        self._igtv.enabled = phases.planning is not None
        self._accept.enabled = bool(opened and track and _has_pending(opened, track))
        self._plot.refresh(track)
        self._fill(track, phases.shown)
        self._travel.text = _travel(track) if track else _("Accept the tumour on one phase, and then carry it.")
        self._travel.visible = bool(self._labels)
        lines = [str(warning) for warning in phases.warnings]
        if phases.found.missing and not track:
            lines = [_("Missing phases: {labels}.").format(labels=", ".join(phases.found.missing))]
        if late := [label for label in phases.labels if label not in self._labels]:
            lines += [_("Not in the IGTV yet: {labels}. Carry the contour again.").format(labels=", ".join(late))]
        lines += _flags(track) if track else filter(None, [phases.found.fault])
        widgets.show_banner(self._flags, "\n".join(lines), "warning")

    def _fill(self, track: Track | None, shown: str | None) -> None:
        rows = len(_TITLES) if track else 1
        self._table.setRowCount(rows)
        self._table.setColumnCount(len(self._labels) + 1)
        self._cells = {at: cell for at, cell in self._cells.items() if at[0] < rows and at[1] <= len(self._labels)}
        for row, title in enumerate(_TITLES[:rows]):
            tint = (*AXIS_COLOURS[row - 2], 110) if row > 1 else STATE_TINTS["pending"]
            self._write(row, 0, title, tint, _("The centre's LPS coordinate, in mm") if row > 1 else "")
        for column, label in enumerate(self._labels, 1):
            phase = track.phases[column - 1] if track else None
            tip = "\n".join(
                [_("Click to show phase {label}.").format(label=label), *map(str, phase.flags if phase else ())]
            )
            for row, text in enumerate([label, *(_figures(phase) if phase else ())]):
                self._write(row, column, text, _tint(row, phase, label == shown), tip)
        widgets.fit_rows(self._table, rows)

    def _write(self, row: int, column: int, text: str, tint: tuple[int, ...], tip: str) -> None:
        if self._cells.get((row, column)) != (text, tint, tip):
            self._cells[row, column] = (text, tint, tip)
            item = widgets.cell(self._table, row, column, text)
            item.setBackground(qt.QBrush(qt.QColor(*tint)))
            item.setToolTip(tip)

    def _clicked(self, _row: int, column: int) -> None:
        if column and self._commit_name():
            self._logic.phases.show(self._labels[column - 1])

    def _start(self) -> None:
        if self._commit_name():
            self._logic.phases.carry()

    def _accept_all(self) -> None:
        if self._commit_name():
            self._logic.phases.accept_all()


def _has_pending(opened: OpenReview, track: Track) -> bool:
    lesions = (lesion for lesion in opened.record.lesions if lesion.key in (track.key, track.igtv_key))
    return any(contour.state == "pending" for lesion in lesions for contour in lesion.contours.values())


def _figures(phase: TrackedPhase) -> list[str]:
    if phase.centre_lps_mm is None:
        return ["–"] * 4
    volume = f"{phase.volume_cm3:.0f}" if phase.volume_cm3 >= 100 else volume_text(phase.volume_cm3)
    return [volume, *(str(round(mm)) for mm in phase.centre_lps_mm)]


def _tint(row: int, phase: TrackedPhase | None, is_shown: bool) -> tuple[int, ...]:
    """The label shows the decision and the volume any flag. The rest marks the phase that is shown."""
    if phase and row == 0:
        return STATE_TINTS.get(phase.state or "", STATE_TINTS["rejected"])
    if phase and phase.flags and row == 1:
        return _FLAG_TINT
    return _SHOWN_TINT if is_shown else STATE_TINTS["pending"]


def _travel(track: Track) -> str:
    x, y, z = track.travel_mm
    return _("Travel in mm: {x:.1f} left–right, {y:.1f} front–back, {z:.1f} head–foot.").format(x=x, y=y, z=z)


def _flags(track: Track) -> list[str]:
    flagged = [phase for phase in track.phases if phase.flags]
    if len(flagged) > _MOST_FLAGS:
        text = _("{mark} Out of line: {labels}. Point at a phase to read why.")
        return [text.format(mark=DOUBT_MARK, labels=", ".join(phase.label for phase in flagged))]
    return [f"{DOUBT_MARK} {phase.label}: {' '.join(map(str, phase.flags))}" for phase in flagged]
