"""One row of the list: a contour or an unlikely finding, with its picture and its figures."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.candidates import Grade
from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.imaging.segment import Colour
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs.thumbnail import thumbnail
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.theme import Theme

_PICTURE_PIXELS, _MARGIN = 54, 3
_ROW = """
QPushButton#row { background: transparent; border: 1px solid transparent; border-radius: 5px }
QPushButton#row:hover { background: rgba(128, 128, 128, 35) }
QPushButton#row:checked { background: rgba(43, 125, 224, 50); border-color: rgb(43, 125, 224) }
QLabel { color: INK }
"""
_LINK = """
QPushButton { color: INK; background: transparent; border: none; padding: 0; text-align: left }
QPushButton:hover { text-decoration: underline }
"""
_STATE = "QLabel {{ color: {ink}; background: {colour}; border-radius: 3px; padding: 0 5px }}"
_GRADES: dict[Grade | None, tuple[str, str]] = {
    "good": (_("Good border"), "transparent"),
    "fair": (_("Fair border"), "transparent"),
    "poor": (_("Poor border"), "rgba(230, 160, 0, 90)"),
    None: ("", "transparent"),
}
_STATE_COLOURS = {
    "pending": ("INK", "rgba(128, 128, 128, 55)"),
    "accepted": ("white", widgets.GREEN),
    "rejected": ("INK", "transparent"),
    "": ("INK", "transparent"),
}


@dataclass(frozen=True)
class RowContent:
    """What a row shows. `link` is a warning's short form, or what can be done with an unlikely finding."""

    name: str
    mask: Volume
    size: Measurements
    colour: Colour
    facts: str
    facts_tip: str = ""
    state: str = ""
    state_text: str = ""
    scores: str = ""
    link: str = ""
    link_icon: str = "warning"
    link_tip: str = ""
    grade: Grade | None = None


def volume_text(volume_cm3: float) -> str:
    return format(volume_cm3, ".2f" if volume_cm3 < 1 else ".1f")


class ContourRow:
    """`on_click` is told whether Ctrl or Shift was held."""

    def __init__(self, theme: Theme, on_click: Callable[[bool], object], on_link: Callable[[], object]) -> None:
        self._theme = theme
        self._content: RowContent | None = None
        self._adds = False
        self.widget = theme.styled(widgets.button("row", "", "", lambda: on_click(self._adds)), _ROW)
        self.widget.checkable = True
        self.widget.setFocusPolicy(qt.Qt.TabFocus)
        self._watcher = widgets.Watcher(self.widget, [qt.QEvent.MouseButtonPress], self._note_keys)
        self._picture = widgets.label("", "rowPicture")
        self._picture.scaledContents = True
        self._picture.setFixedSize(_PICTURE_PIXELS, _PICTURE_PIXELS)
        self._name, self._facts = widgets.OneLine("rowName"), widgets.OneLine("rowFacts")
        widgets.bold(self._name.widget)
        theme.quiet(widgets.small(self._facts.widget))
        self._volume = widgets.bold(widgets.label("", "rowVolume"))
        self._state = widgets.small(widgets.label("", "rowState"))
        self._scores = widgets.small(widgets.label("", "rowScores"))
        self._grade = widgets.small(widgets.label("", "rowGrade"))
        self._link = theme.styled(widgets.small(widgets.button("rowLink", "", "", on_link)), _LINK)
        self._link.setIconSize(qt.QSize(14, 14))
        self._link.setFocusPolicy(qt.Qt.TabFocus)
        self._last_line = widgets.row(self._link, (qt.QWidget(), 1), self._scores, self._grade)
        lines = widgets.column(
            widgets.row((self._name.widget, 1), self._volume),
            widgets.row((self._facts.widget, 1), self._state),
            self._last_line,
        )
        lines.layout().setSpacing(1)
        layout = qt.QHBoxLayout(self.widget)
        layout.setContentsMargins(_MARGIN, _MARGIN, 2 * _MARGIN, _MARGIN)
        layout.setSpacing(8)
        layout.addWidget(self._picture)
        layout.addWidget(lines, 1)
        self._last_line.setFixedHeight(self._link.fontMetrics().height() + 1)
        self.widget.setFixedHeight(max(_PICTURE_PIXELS, 3 * self._volume.fontMetrics().height() + 2) + 2 * _MARGIN)

    def show(self, content: RowContent | None, ct: Volume | None = None, is_selected: bool = False) -> None:
        self.widget.visible, self.widget.checked = content is not None, is_selected
        before, self._content = self._content, content
        if content is None or ct is None or content == before:
            return
        if not (before and before.mask is content.mask and before.colour == content.colour):
            self._picture.setPixmap(_picture(ct, content))
        self._picture.enabled = content.state != "rejected"
        self._name.show(content.name)
        self._facts.show(content.facts)
        lengths = content.size.lengths_text.capitalize()
        self.widget.accessibleName, self.widget.toolTip = content.name, f"{lengths}.\n{content.facts_tip}".strip()
        self._volume.text = f"{volume_text(content.size.volume_cm3)} cm³"
        self._state.text, self._scores.text = content.state_text, content.scores
        if not (before and before.state == content.state):
            ink, colour = _STATE_COLOURS[content.state]
            self._theme.styled(self._state, _STATE.format(ink=ink, colour=colour))
        if not (before and before.grade == content.grade):
            text, colour = _GRADES[content.grade]
            self._grade.visible, self._grade.text = bool(text), text
            self._theme.styled(self._grade, _STATE.format(ink="INK", colour=colour))
        self._link.visible, self._link.text = bool(content.link), content.link
        self._link.toolTip = widgets.as_tip(content.link_tip)
        self._theme.with_icon(self._link, content.link_icon)

    def _note_keys(self, event: Any) -> None:
        self._adds = bool(int(event.modifiers()) & (qt.Qt.ControlModifier | qt.Qt.ShiftModifier))


def _picture(ct: Volume, content: RowContent) -> widgets.Widget:
    """The thumbnail at twice its size, for dense screens."""
    file, picture = io.BytesIO(), qt.QPixmap()
    thumbnail(ct, content.mask, content.size, content.colour, 2 * _PICTURE_PIXELS).save(file, "BMP")
    picture.loadFromData(qt.QByteArray(file.getvalue()))
    return picture
