"""Small makers of Qt widgets. PythonQt takes no keyword arguments, and widgets are not subclassed."""

import html
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ctk
import qt
import slicer

from LungCancerSegLib.slicer_ui.mrml.repeats import drop_repeats

Widget = Any

BLUE, GREEN, GREY = "#1f6fd0", "#1b7f40", "#687078"
ICON_BUTTON_PIXELS = 30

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
_ICON_BUTTON = """
QToolButton { background: transparent; border: 1px solid transparent; border-radius: 4px }
QToolButton:hover { background: rgba(128, 128, 128, 50) }
QToolButton:checked, QToolButton:pressed { background: rgba(43, 125, 224, 80); border-color: rgb(43, 125, 224) }
QToolButton::menu-indicator { image: none }
"""
_SPACING = 4
_ICON_PIXELS = 22
_SWATCH_PIXELS = 10
_BUTTON_PADDING = 20
_WIDEST_LIST_PIXELS = 700


class Watcher(qt.QObject):
    """Calls `on_event` for each of a widget's events of these kinds, before the widget gets it."""

    def __init__(self, widget: Widget, kinds: Sequence[int], on_event: Callable[[Any], object]) -> None:
        super().__init__()
        self._kinds, self._on_event = kinds, on_event
        widget.installEventFilter(self)

    def eventFilter(self, _widget: Widget, event: Any) -> bool:
        if event.type() in self._kinds:
            self._on_event(event)
        return False


class OneLine:
    """A label that never wraps or widens the panel. A long text is shortened, and is whole in the tooltip."""

    def __init__(self, name: str) -> None:
        self.widget = label("", name)
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._text = ""
        self._watcher = Watcher(self.widget, [qt.QEvent.Resize], lambda _event: self._fit())

    def show(self, text: str) -> None:
        if text != self._text:
            self._text = self.widget.accessibleName = text
            self._fit()

    def _fit(self) -> None:
        shown = self.widget.fontMetrics().elidedText(self._text, qt.Qt.ElideMiddle, self.widget.width)
        self.widget.text, self.widget.toolTip = shown, "" if shown == self._text else as_tip(self._text)


def as_tip(text: str) -> str:
    """The text for a tooltip, which would otherwise take what users typed for HTML."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"


def ink() -> str:
    """The style's text colour."""
    return str(qt.QApplication.palette().color(qt.QPalette.WindowText).name())


def button(name: str, text: str, tip: str, on_click: Callable[[], object], repeats: bool = False) -> Widget:
    """Makes a push button. A double click is one click, unless the button `repeats`."""
    widget = qt.QPushButton(text)
    widget.toolTip = tip
    widget.setMinimumWidth(24)
    return _clickable(widget, name, on_click, repeats)


def icon_button(name: str, title: str, on_click: Callable[[], object], repeats: bool = False) -> Widget:
    """Makes a flat, square button for an icon."""
    widget = qt.QToolButton()
    widget.accessibleName, widget.toolTip, widget.styleSheet = title, title, _ICON_BUTTON
    widget.setFixedSize(ICON_BUTTON_PIXELS, ICON_BUTTON_PIXELS)
    widget.setIconSize(qt.QSize(_ICON_PIXELS, _ICON_PIXELS))
    return _clickable(widget, name, on_click, repeats)


def menu_of(widget: Widget) -> Widget:
    """Makes the menu that a button opens."""
    menu = qt.QMenu(widget)
    menu.toolTipsVisible = True
    widget.setMenu(menu)
    return menu


def menu_item(menu: Widget, name: str, text: str, on_choice: Callable[[], object]) -> Widget:
    item = menu.addAction(text)
    item.objectName = name
    item.connect("triggered()", lambda: on_choice())
    return item


def filled(widget: Widget, colour: str) -> Widget:
    lighter, darker = qt.QColor(colour).lighter(115).name(), qt.QColor(colour).darker(120).name()
    if widget.styleSheet != (style := _FILLED.format(colour=colour, lighter=lighter, darker=darker)):
        widget.styleSheet = style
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
    widget.elideMode = qt.Qt.ElideRight
    widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
    drop_repeats(widget)
    widget.connect("activated(int)", lambda index: on_choice(widget.itemData(index)))
    return widget


def fill_combo(widget: Widget, texts: dict[str, str], value: str) -> None:
    if [(widget.itemData(index), widget.itemText(index)) for index in range(widget.count)] != list(texts.items()):
        widget.clear()
        for item_value, text in texts.items():
            widget.addItem(text, item_value)
        widths = [widget.fontMetrics().horizontalAdvance(text) for text in texts.values()]
        widget.view().setMinimumWidth(min(max(widths, default=0) + 2 * _BUTTON_PADDING, _WIDEST_LIST_PIXELS))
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
    return _scaled(widget, 0.9)


def larger(widget: Widget) -> Widget:
    return _scaled(widget, 1.1)


def bold(widget: Widget) -> Widget:
    font = qt.QFont(widget.font)
    font.setBold(True)
    widget.font = font
    return widget


def show_banner(widget: Widget, text: str, tone: str) -> None:
    """Shows the text, or hides the label if it is empty. A style sheet fixes the text colour, so that is set anew."""
    style = _BANNER.format(colour=_TONES[tone], ink=ink())
    if style != widget.styleSheet:
        widget.styleSheet = style
    widget.text = text
    widget.visible = bool(text)


def row(*parts: Widget | tuple[Widget, int], name: str = "") -> Widget:
    """Lays the parts out side by side. A part may come with its share of the spare width."""
    return _box(qt.QHBoxLayout, parts, name)


def column(*parts: Widget | tuple[Widget, int], name: str = "") -> Widget:
    return _box(qt.QVBoxLayout, parts, name)


def scrolled(name: str, *parts: Widget) -> Widget:
    """Makes a column that starts at the top, and scrolls if it is too long."""
    contents, area = column(*parts), qt.QScrollArea()
    contents.layout().addStretch(1)
    contents.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
    area.objectName, area.widgetResizable = name, True
    area.setFrameStyle(qt.QFrame.NoFrame)
    area.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOff)
    area.setFocusPolicy(qt.Qt.NoFocus)
    area.setWidget(contents)
    return area


def rule() -> Widget:
    line = qt.QFrame()
    line.setFixedHeight(1)
    line.styleSheet = "background: rgba(128, 128, 128, 90)"
    return line


def group(title: str, *parts: Widget, name: str = "") -> Widget:
    """Puts the parts under a heading."""
    widget = column(row(bold(small(label(title))), (rule(), 1)), *parts, name=name)
    widget.layout().setContentsMargins(0, 6, 0, 2)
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


def ask_text(title: str, question: str, text: str) -> str:
    """Asks the user for one line of text. Returns an empty text if they cancel."""
    return str(qt.QInputDialog.getText(slicer.util.mainWindow(), title, question, qt.QLineEdit.Normal, text))


@contextmanager
def silenced(widget: Widget) -> Iterator[None]:
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)


def _clickable(widget: Widget, name: str, on_click: Callable[[], object], repeats: bool) -> Widget:
    widget.objectName = name
    if not repeats:
        drop_repeats(widget)

    def clicked() -> None:
        widget.clearFocus()  # or disabling the button hands the focus on, and the page scrolls there
        on_click()

    widget.connect("clicked()", clicked)
    return widget


def _scaled(widget: Widget, factor: float) -> Widget:
    font = qt.QFont(widget.font)
    font.setPointSizeF(factor * font.pointSizeF())
    widget.font = font
    return widget


def _box(layout_class: Any, parts: Sequence[Widget | tuple[Widget, int]], name: str) -> Widget:
    widget = qt.QWidget()
    widget.objectName = name
    layout = layout_class(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(_SPACING)
    for part in parts:
        layout.addWidget(*(part if isinstance(part, tuple) else (part,)))
    return widget
