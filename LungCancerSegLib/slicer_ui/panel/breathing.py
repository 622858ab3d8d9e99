"""The step Motion: carrying a contour through the phases of a 4D-CT, and how it moves."""

import html
import itertools

import numpy as np
import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.phases.tracks import Track, TrackedPhase
from LungCancerSegLib.slicer_ui.mrml import sequences
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.contour_row import volume_text
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.phases.phase_carrying import COMPUTED_NAMES
from LungCancerSegLib.slicer_ui.phases.phase_finding import SceneImage
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_TITLES = ("", _("cm³"))
_AXES = (_("left–right"), _("front–back"), _("head–foot"))
_AXIS_COLOURS = ((220, 90, 70), (50, 165, 90), (60, 130, 225))
"""For LPS x, y and z."""
_CLEAR, _SHOWN_TINT, _FLAG_TINT = (0, 0, 0, 0), (43, 125, 224, 110), (230, 160, 0, 110)
_STATE_TINTS = {"pending": _CLEAR, "accepted": (40, 190, 90, 70)}
_LEFT_OUT_TINT = (128, 128, 128, 70)
_MOST_FLAGS = 2

_HEIGHT, _WIDTH, _MARGIN = 56, 380, 5
_SMALLEST_RANGE_MM = 5
_GREY = (128, 128, 128)


class MotionStep(Section):
    """The phases and the tumour's motion through them. The step applies only if the scene has phases."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.JOB | Changed.PHASES)
        phases = panel.logic.phases
        self._labels: list[str] = []
        self._cells: dict[tuple[int, int], object] = {}
        self._was_unread = False
        self._play = self.toggle("play", phases.play)
        self._carry = self.button("carry", phases.carry)
        accept = widgets.filled(self.button("acceptAll", phases.accept_all), widgets.GREEN)
        self._plotted: Track | None = None
        self._plot = widgets.label("", "path")
        self._plot.scaledContents = True
        self._plot.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._plot.setFixedHeight(_HEIGHT)
        self._table = widgets.small(widgets.table("phases"))
        self._table.horizontalHeader().minimumSectionSize = 12
        self._table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        self._table.verticalHeader().minimumSectionSize = 8
        self._table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._table.setFocusPolicy(qt.Qt.NoFocus)
        self._table.textElideMode = qt.Qt.ElideNone
        self._table.setRowCount(len(_TITLES))
        widgets.fit_rows(self._table, len(_TITLES))
        self._table.connect("cellClicked(int,int)", self._clicked)
        self._travel = widgets.small(widgets.paragraph("travel"))
        self._travel.setTextFormat(qt.Qt.RichText)
        self._flags = panel.steps.message("phaseFlags", "motion")
        self._read = widgets.filled(self.button("readPhases", phases.read), widgets.BLUE)
        self.planning = PlanningRow(panel)
        play, igtv = map(widgets.narrow, (self._play, self.button("showIgtv", phases.show_igtv)))
        self._controls = widgets.column(
            widgets.row((self._carry, 3), (accept, 2)),
            self._table,
            widgets.row(play, igtv, (self.planning.widget, 1)),
            self._plot,
            self._travel,
        )
        self.widget = widgets.column(self._read, self._controls)
        self.widget.layout().setContentsMargins(0, 4, 0, 0)

    def refresh(self, _opened: OpenReview | None) -> None:
        phases = self._logic.phases
        track, is_unread = phases.track, phases.found.unread is not None
        self._labels = [phase.label for phase in track.phases] if track else phases.labels
        lines = self._warnings(track)
        widgets.show_banner(self._flags, "\n".join(lines), "warning")
        is_due = is_unread or not phases.accept_all.why_not() or bool(phases.to_carry and not track)
        self._steps.offer("motion", bool(self._labels or lines or is_unread), is_due or bool(lines))
        if is_unread != self._was_unread:
            self._steps.show("motion" if is_unread else "review")
        self._read.visible = self._was_unread = is_unread
        self._controls.visible = bool(self._labels)
        carried = [each.key for each in phases.tracks]
        is_new = not carried or any(entry.key not in carried for entry in phases.to_carry)
        widgets.filled(self._carry, widgets.BLUE if is_new else widgets.GREY)
        self._play.checked = phases.is_playing
        self._plot.visible = track is not None
        if track and track is not self._plotted:
            self._plot.setPixmap(_plot_of(track))
        self._plotted = track
        self._fill(track, phases.shown)
        self._travel.text = _travel(track) if track else _("Accept the tumour on one phase, and then carry it.")

    def _warnings(self, track: Track | None) -> list[str]:
        phases = self._logic.phases
        lines = [str(warning) for warning in phases.warnings]
        if phases.found.missing and not track:
            lines = [_("Missing phases: {labels}.").format(labels=", ".join(phases.found.missing))]
        if late := [label for label in phases.labels if label not in self._labels]:
            lines += [_("Not in the IGTV yet: {labels}. Carry the contour again.").format(labels=", ".join(late))]
        return [*lines, *(_flags(track) if track else filter(None, [phases.found.error_to_show]))]

    def _fill(self, track: Track | None, shown: str | None) -> None:
        self._table.setColumnCount(len(self._labels) + 1)
        self._cells = {at: cell for at, cell in self._cells.items() if at[1] <= len(self._labels)}
        for row, title in enumerate(_TITLES):
            self._write(row, 0, title, _CLEAR, "")
        for column, label in enumerate(self._labels, 1):
            phase = track.phases[column - 1] if track else None
            lines = [_("Click to show phase {label}.").format(label=label), *map(str, phase.flags if phase else ())]
            tip = widgets.as_tip("\n".join(lines))
            self._write(0, column, label, _SHOWN_TINT if label == shown else _CLEAR, tip)
            self._write(1, column, _volume(phase), _tint(phase), tip)

    def _write(self, row: int, column: int, text: str, tint: tuple[int, ...], tip: str) -> None:
        if self._cells.get((row, column)) != (text, tint, tip):
            self._cells[row, column] = (text, tint, tip)
            item = widgets.cell(self._table, row, column, text)
            item.setBackground(qt.QBrush(qt.QColor(*tint)))
            item.setToolTip(tip)

    def _clicked(self, _row: int, column: int) -> None:
        if column:
            self._logic.phases.show(self._labels[column - 1])


def _volume(phase: TrackedPhase | None) -> str:
    if phase is None or phase.centre_lps_mm is None:
        return "–"
    return f"{phase.volume_cm3:.0f}" if phase.volume_cm3 >= 100 else volume_text(phase.volume_cm3)


def _tint(phase: TrackedPhase | None) -> tuple[int, ...]:
    """The colour of a phase's volume, which shows a warning, or else the decision."""
    if phase is None:
        return _CLEAR
    return _FLAG_TINT if phase.flags else _STATE_TINTS.get(phase.state or "", _LEFT_OUT_TINT)


def _travel(track: Track) -> str:
    """The travel along each axis as HTML, with the plot's colours."""
    along = (
        f"<span style='color: rgb{colour}'>●</span>&nbsp;{mm:.1f}&nbsp;mm&nbsp;{axis}"
        for colour, mm, axis in zip(_AXIS_COLOURS, track.travel_mm, _AXES, strict=True)
    )
    return _("{name} travels {along}").format(name=html.escape(track.name), along=", ".join(along))


def _flags(track: Track) -> list[str]:
    flagged = [phase for phase in track.phases if phase.flags]
    if len(flagged) > _MOST_FLAGS:
        text = _("Check these phases: {labels}. Point at one for the reason.")
        return [text.format(labels=", ".join(phase.label for phase in flagged))]
    return [f"{phase.label}: {' '.join(map(str, phase.flags))}" for phase in flagged]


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
    for axis, colour in enumerate(_AXIS_COLOURS):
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


class PlanningRow(Section):
    """Chooses the image that the IGTVs of a 4D-CT lie on, and are exported on. `with_phases` is an export option."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SCENE | Changed.JOB | Changed.PHASES)
        self._choices: list[SceneImage | str] = []
        plan_on = panel.logic.phases.plan_on
        self._image = self.bind(self.combo("planOn", lambda index: plan_on(self._choices[int(index)])), plan_on)
        phases_tip = _("Also writes each phase's accepted GTV, on that phase's own series.")
        self.with_phases = widgets.check_box("withPhases", _("With each phase's GTV"), phases_tip)
        self.widget = widgets.row(widgets.label(_("Export on")), (self._image, 1))
        self.widget.layout().setContentsMargins(8, 0, 0, 0)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.enabled = self.with_phases.visible = has_igtv = bool(opened and opened.record.igtvs)
        if not has_igtv:
            self._image.clear()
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
