"""Carrying a contour: through the phases of a 4D-CT, with its motion, or to another CT of the patient."""

import itertools
from functools import partial

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.review.phases.tracks import Track, TrackedPhase
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.panel.table import DOUBT_MARK, STATE_TINTS, volume_text
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_TITLES = (_("Phase"), _("cm³"), _("R→L"), _("A→P"), _("I→S"))
_SHOWN_TINT, _FLAG_TINT = (70, 130, 200, 110), (230, 160, 0, 90)
_MOST_FLAGS = 2
AXIS_COLOURS = ((220, 90, 70), (50, 165, 90), (60, 130, 225))
"""For LPS x, y and z."""

_HEIGHT, _WIDTH, _MARGIN = 56, 380, 5
_SMALLEST_RANGE_MM = 5
_GREY = (128, 128, 128)


class BreathingSection(Section):
    """The phases and the tumour's motion through them. It is shown only if the scene has phases."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.PHASES)
        phases = panel.logic.phases
        self._labels: list[str] = []
        self._cells: dict[tuple[int, int], object] = {}
        self._heading = widgets.heading("", "breathing")
        self._play = self.toggle("play", phases.play)
        carry = self.button("carry", phases.carry, partial(self.after_naming, phases.carry))
        self._igtv = self.button("showIgtv", phases.show_igtv)
        self._accept = self.button("acceptAll", phases.accept_all, partial(self.after_naming, phases.accept_all))
        self._buttons = widgets.row((self._play, 2), (self._igtv, 2), (carry, 5), (self._accept, 3))
        self._plotted: Track | None = None
        self._plot = widgets.label("", "path")
        self._plot.scaledContents = True
        self._plot.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._plot.setFixedHeight(_HEIGHT)
        self._table = widgets.small(widgets.table("phases"))
        self._table.horizontalHeader().minimumSectionSize = 12
        self._table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        self._table.verticalHeader().minimumSectionSize = 8
        self._table.verticalHeader().setDefaultSectionSize(self._table.fontMetrics().height() + 2)
        self._table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._table.textElideMode = qt.Qt.ElideNone
        self._table.connect("cellClicked(int,int)", self._clicked)
        self._travel = widgets.small(widgets.paragraph("travel"))
        self._flags = widgets.small(widgets.paragraph("phaseFlags"))
        self._read = widgets.filled(self.button("readPhases", phases.read), widgets.BLUE)
        parts = (self._read, self._buttons, self._plot, self._table, self._travel, self._flags)
        self.widget = widgets.step(self._heading, *parts)

    def refresh(self, _opened: OpenReview | None) -> None:
        phases = self._logic.phases
        track = phases.track
        self._labels = [phase.label for phase in track.phases] if track else phases.labels
        self.widget.visible = is_shown = bool(self._labels or phases.found.error_to_show or phases.found.unread)
        self._read.visible = phases.found.unread is not None
        if not is_shown:
            return
        self._heading.text = _("Breathing of {name}").format(name=track.name) if track else _("Breathing")
        self._buttons.visible = self._table.visible = bool(self._labels)
        self._play.checked = phases.is_playing
        self._igtv.visible = self._accept.visible = self._plot.visible = track is not None
        if track and track is not self._plotted:
            self._plot.setPixmap(_plot_of(track))
        self._plotted = track
        self._fill(track, phases.shown)
        self._travel.text = _travel(track) if track else _("Accept the tumour on one phase, and then carry it.")
        self._travel.visible = bool(self._labels)
        lines = [str(warning) for warning in phases.warnings]
        if phases.found.missing and not track:
            lines = [_("Missing phases: {labels}.").format(labels=", ".join(phases.found.missing))]
        if late := [label for label in phases.labels if label not in self._labels]:
            lines += [_("Not in the IGTV yet: {labels}. Carry the contour again.").format(labels=", ".join(late))]
        lines += _flags(track) if track else filter(None, [phases.found.error_to_show])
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
        if column:
            self.after_naming(self._logic.phases.show, self._labels[column - 1])


def _figures(phase: TrackedPhase) -> list[str]:
    if phase.centre_lps_mm is None:
        return ["–"] * 4
    volume = f"{phase.volume_cm3:.0f}" if phase.volume_cm3 >= 100 else volume_text(phase.volume_cm3)
    return [volume, *(str(round(mm)) for mm in phase.centre_lps_mm)]


def _tint(row: int, phase: TrackedPhase | None, is_shown: bool) -> tuple[int, ...]:
    """A cell's colour. The label shows the decision, the volume any flag, and the rest the phase that is shown."""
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
        text = _("{mark} Check these phases: {labels}. Hover over one for the reason.")
        return [text.format(mark=DOUBT_MARK, labels=", ".join(phase.label for phase in flagged))]
    return [f"{DOUBT_MARK} {phase.label}: {' '.join(map(str, phase.flags))}" for phase in flagged]


def _plot_of(track: Track) -> widgets.Widget:
    """Plots the path, with one scale and each point over its phase's column. At twice the size, for dense screens."""
    picture = qt.QPixmap(2 * _WIDTH, 2 * _HEIGHT)
    picture.fill(qt.QColor(0, 0, 0, 0))
    centres = {column: phase.centre_lps_mm for column, phase in enumerate(track.phases, 1) if phase.centre_lps_mm}
    if not centres:
        return picture
    points_mm, range_mm = np.array(list(centres.values())), max(*track.travel_mm, _SMALLEST_RANGE_MM)
    shares = (points_mm - (points_mm.max(0) + points_mm.min(0)) / 2) / range_mm
    step = _WIDTH / (len(track.phases) + 1)
    painter = qt.QPainter(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.scale(2, 2)
    painter.setPen(qt.QColor(*_GREY))
    painter.drawLine(round(step), _MARGIN, round(step), _HEIGHT - _MARGIN)
    painter.drawText(0, 0, round(step) - 3, _HEIGHT, qt.Qt.AlignCenter, f"{range_mm:.0f}\nmm")
    for axis, colour in enumerate(AXIS_COLOURS):
        ys = (_HEIGHT / 2 - shares[:, axis] * (_HEIGHT - 2 * _MARGIN)).tolist()
        points = [qt.QPointF((column + 0.5) * step, y) for column, y in zip(centres, ys, strict=True)]
        painter.setPen(qt.QPen(qt.QBrush(qt.QColor(*colour)), 1.5))
        painter.setBrush(qt.QBrush(qt.QColor(*colour)))
        for start, end in itertools.pairwise(points):
            painter.drawLine(start, end)
        for point in points:
            painter.drawEllipse(point, 1.5, 1.5)
    painter.end()
    return picture


class OtherScanSection(Section):
    """The choice of another CT to carry to. It is shown once there is one, and an accepted contour."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.SCENE | Changed.JOB | Changed.PHASES)
        self._chosen = ""
        self._scans = widgets.combo("otherScan", lambda node_id: setattr(self, "_chosen", node_id))
        self._carry = self.button("carryToScan", panel.logic.other_scans.carry_to, self._start)
        heading = widgets.heading(_("Earlier or later CT"), "otherScans")
        self.widget = widgets.step(heading, widgets.row(self._carry, (self._scans, 1)))

    def refresh(self, _opened: OpenReview | None) -> None:
        entry = self._logic.other_scans.to_carry
        names = {node.GetID(): node.GetName() for node in self._logic.other_scans.volumes} if entry else {}
        self.widget.visible = bool(names)
        if entry and names:
            self._chosen = self._chosen if self._chosen in names else next(iter(names))
            widgets.fill_combo(self._scans, names, self._chosen)
            self._carry.text = _("Carry {name} to").format(name=entry.label)

    def _start(self) -> None:
        if node := slicer.mrmlScene.GetNodeByID(self._chosen):
            self.after_naming(self._logic.other_scans.carry_to, node)
