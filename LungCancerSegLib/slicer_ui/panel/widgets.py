"""Small makers of Qt widgets. PythonQt takes no keyword arguments, and widgets are not subclassed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ctk
import qt
import slicer

from LungCancerSegLib.slicer_ui.mrml.repeats import drop_repeats

Widget = Any

BLUE, GREEN, RED = "#1f6fd0", "#1e8a45", "#b8443c"

# Translucent, so that they suit Slicer's light and dark styles.
_TONES = {"plain": "70, 130, 200", "good": "40, 170, 80", "warning": "230, 160, 0", "error": "220, 60, 50"}
_FILLED = """
QPushButton {{ background: {colour}; color: white; font-weight: bold; border: 1px solid transparent;
               border-radius: 4px; padding: 5px 10px }}
QPushButton:hover, QPushButton:focus {{ background: {lighter} }}
QPushButton:pressed {{ background: {darker} }}
QPushButton:disabled {{ background: rgba(128, 128, 128, 50); color: rgba(128, 128, 128, 220) }}
"""
_BANNER = (
    "QLabel {{ color: {ink}; background: rgba({colour}, 40); border-left: 3px solid rgb({colour}); padding: 3px }}"
)
_SPACING = 4
_SWATCH_PIXELS = 10
_BUTTON_PADDING = 20


def button(name: str, text: str, tip: str, on_click: Callable[[], object], repeats: bool = False) -> Widget:
    """Makes a push button. A double click is one click, unless the button `repeats`."""
    widget = qt.QPushButton(text)
    widget.objectName, widget.toolTip = name, tip
    widget.setMinimumWidth(24)
    if not repeats:
        drop_repeats(widget)

    def clicked() -> None:
        widget.clearFocus()  # or disabling the button hands the focus on, and Slicer scrolls there
        on_click()

    widget.connect("clicked()", clicked)
    return widget


def filled(widget: Widget, colour: str) -> Widget:
    lighter, darker = qt.QColor(colour).lighter(115).name(), qt.QColor(colour).darker(120).name()
    widget.styleSheet = _FILLED.format(colour=colour, lighter=lighter, darker=darker)
    return widget


def narrow(widget: Widget) -> Widget:
    """Makes the button as wide as its text."""
    widget.setFixedWidth(widget.fontMetrics().horizontalAdvance(widget.text) + _BUTTON_PADDING)
    return widget


def check_box(name: str, text: str, tip: str) -> Widget:
    widget = qt.QCheckBox(text)
    widget.objectName, widget.toolTip = name, tip
    return widget


def combo(name: str, on_choice: Callable[[str], object]) -> Widget:
    """Makes a combo box. `on_choice` gets the item's value when the user chooses, and not on scrolling past it."""
    widget = ctk.ctkComboBox()
    widget.objectName, widget.scrollWheelEffect = name, ctk.ctkComboBox.NeverScroll
    widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
    drop_repeats(widget)
    widget.connect("activated(int)", lambda index: on_choice(widget.itemData(index)))
    return widget


def fill_combo(widget: Widget, texts: dict[str, str], value: str) -> None:
    if [(widget.itemData(index), widget.itemText(index)) for index in range(widget.count)] != list(texts.items()):
        widget.clear()
        for item_value, text in texts.items():
            widget.addItem(text, item_value)
    widget.currentIndex = widget.findData(value)


def label(text: str = "", name: str = "") -> Widget:
    """Makes a plain-text label, so that what users typed is never taken for HTML."""
    widget = qt.QLabel(text)
    widget.objectName = name
    widget.setTextFormat(qt.Qt.PlainText)
    return widget


def paragraph(name: str, text: str = "") -> Widget:
    """Makes a label that wraps, and never widens the panel."""
    widget = label(text, name)
    widget.wordWrap = True
    widget.setMinimumWidth(1)
    widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    return widget


def small(widget: Widget) -> Widget:
    font = qt.QFont(widget.font)
    font.setPointSizeF(0.9 * font.pointSizeF())
    widget.font = font
    return widget


def bold(widget: Widget) -> Widget:
    font = qt.QFont(widget.font)
    font.setBold(True)
    widget.font = font
    return widget


def show_banner(widget: Widget, text: str, tone: str) -> None:
    """Shows the text, or hides the label if it is empty. A style sheet fixes the text colour, so that is set anew."""
    style = _BANNER.format(colour=_TONES[tone], ink=qt.QApplication.palette().color(qt.QPalette.WindowText).name())
    if style != widget.styleSheet:
        widget.styleSheet = style
    widget.text = text
    widget.visible = bool(text)


def row(*parts: Widget | tuple[Widget, int]) -> Widget:
    """Lays the parts out side by side. A part may come with its share of the spare width."""
    return _box(qt.QHBoxLayout, parts)


def column(*parts: Widget) -> Widget:
    return _box(qt.QVBoxLayout, parts)


def heading(text: str, name: str = "") -> Widget:
    widget = bold(small(label(text, name)))
    widget.setMinimumWidth(1)
    return widget


def step(title: Widget, *parts: Widget) -> Widget:
    rule = qt.QFrame()
    rule.setFrameStyle(qt.QFrame.HLine | qt.QFrame.Sunken)
    return column(row(title, (rule, 1)), *parts)


def section(name: str, title: str, body: Widget, collapsed: bool = False) -> Widget:
    widget = ctk.ctkCollapsibleButton()
    widget.objectName, widget.text = name, title
    layout = qt.QVBoxLayout(widget)
    layout.setContentsMargins(4, 4, 4, 4)
    layout.addWidget(body)
    widget.collapsed = collapsed
    return widget


def table(name: str, titles: Sequence[str] = ()) -> Widget:
    """Makes a read-only table, whose first column takes the spare width. Without titles it has no header."""
    widget = qt.QTableWidget()
    widget.objectName, widget.showGrid, widget.wordWrap = name, False, False
    widget.tabKeyNavigation = False
    drop_repeats(widget.viewport())
    widget.setColumnCount(len(titles) or 1)
    widget.setHorizontalHeaderLabels(list(titles))
    widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    widget.verticalHeader().hide()
    widget.verticalHeader().setDefaultSectionSize(widget.fontMetrics().height() + 6)
    header = widget.horizontalHeader()
    if not titles:
        header.hide()
    header.highlightSections, header.minimumSectionSize = False, 24
    header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
    header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
    return widget


def cell(widget: Widget, row_index: int, column_index: int, text: str) -> Widget:
    """Sets a cell's text. It reuses the table's item, which may be the one whose click is being answered."""
    if widget.item(row_index, column_index) is None:
        widget.setItem(row_index, column_index, qt.QTableWidgetItem())
    item = widget.item(row_index, column_index)
    item.setText(text)
    if column_index:
        item.setTextAlignment(qt.Qt.AlignCenter)
    return item


def swatch(colour: Sequence[float]) -> Widget:
    """Makes a square icon. Red, green and blue run from 0 to 1."""
    square = qt.QPixmap(_SWATCH_PIXELS, _SWATCH_PIXELS)
    square.fill(qt.QColor(*(round(255 * share) for share in colour)))
    icon = qt.QIcon(square)
    icon.addPixmap(square, qt.QIcon.Selected)
    return icon


def fit_rows(widget: Widget, rows: int) -> None:
    header = widget.horizontalHeader()
    heading = 0 if header.isHidden() else header.sizeHint.height()
    widget.setFixedHeight(heading + rows * widget.verticalHeader().defaultSectionSize + 2 * widget.frameWidth)


def ask_folder(caption: str, start: str = "") -> str:
    """Asks the user for a folder. Returns an empty text if they cancel."""
    return str(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), caption, start))


@contextmanager
def silenced(widget: Widget) -> Iterator[None]:
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)


def _box(layout_class: Any, parts: Sequence[Widget | tuple[Widget, int]]) -> Widget:
    widget = qt.QWidget()
    layout = layout_class(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(_SPACING)
    for part in parts:
        layout.addWidget(*(part if isinstance(part, tuple) else (part,)))
    return widget
