"""What a designer would look for in the panel: overlaps, clipped text, too many controls, and controls that move."""

import itertools

import qt
import slicer

_CONTROLS = ("QAbstractButton", "QComboBox", "QSlider", "QSpinBox", "QLineEdit")
_PATHS = ("exportFolder", "destinationFolder")
"""These can be of any length, and are whole in the tooltip."""
_LEAST_PADDING_PIXELS = 4


def lay_out():
    """Qt lays out one level of nested boxes in each turn of the event loop."""
    for _ in range(8):
        slicer.app.processEvents()


def flaws(panel):
    """Each overlap and each clipped text among the widgets that are shown, in words."""
    found = []
    for parent in [panel, *_shown(panel)]:
        if parent.inherits("QAbstractScrollArea") or _is_part_of_control(parent, panel):
            continue
        children = [child for child in parent.children() if child.isWidgetType() and _is_shown(child)]
        for first, second in itertools.combinations(children, 2):
            if first.geometry.intersects(second.geometry):
                found.append(f"{_name(first)} overlaps {_name(second)}")
        scrolls = parent.objectName == "qt_scrollarea_viewport"
        for child in children:
            area = child.geometry
            if area.right() >= parent.width or (area.bottom() >= parent.height and not scrolls):
                found.append(f"{_name(child)} sticks out")
            if _is_clipped(child):
                found.append(f"{_name(child)} is clipped")
    return found


def places(panel, names):
    """Where each of these widgets lies in the panel, as (x, y) in pixels, if it is shown."""
    shown = (widget for name in names if (widget := panel.findChild(qt.QWidget, name)).visible)
    return {widget.objectName: place_of(widget, panel) for widget in shown}


def place_of(widget, within):
    corner = widget.mapTo(within, qt.QPoint(0, 0))
    return corner.x(), corner.y()


def controls(panel):
    """The names of the controls that are shown, without the list's rows and the steps' tabs."""
    names = [widget.objectName for widget in _shown(panel) if any(map(widget.inherits, _CONTROLS))]
    return [name for name in names if not name.startswith(("row", "qt_")) and not name.endswith("Tab")]


def _shown(panel):
    return [widget for widget in panel.findChildren(qt.QWidget) if _is_shown(widget)]


def _is_shown(widget):
    return widget.visible and not widget.isWindow() and widget.width > 0 and widget.height > 0


def _is_part_of_control(widget, panel):
    while widget is not panel:
        if any(map(widget.inherits, ("QComboBox", "QSpinBox", "QTableWidget"))):
            return True
        widget = widget.parentWidget()
    return False


def _name(widget):
    inner = (child.objectName for child in widget.findChildren(qt.QWidget) if child.objectName)
    return widget.objectName or getattr(widget, "text", "") or f"the box of {next(inner, 'nothing')}"


def _is_clipped(widget):
    metrics = widget.fontMetrics()
    if widget.inherits("QTableWidget"):
        cells = itertools.product(range(widget.rowCount), range(widget.columnCount))
        return any(metrics.horizontalAdvance(widget.item(r, c).text()) > widget.columnWidth(c) for r, c in cells)
    if not (any(map(widget.inherits, ("QLabel", "QPushButton", "QCheckBox"))) and widget.text):
        return False
    if widget.inherits("QPushButton"):
        icon_pixels = 0 if widget.icon.isNull() else widget.iconSize.width()
        needed = metrics.horizontalAdvance(widget.text) + icon_pixels + _LEAST_PADDING_PIXELS
        return needed > widget.width or metrics.height() > widget.height
    if widget.inherits("QLabel") and widget.wordWrap:
        return widget.heightForWidth(widget.width) > widget.height
    is_shortened = widget.accessibleName not in ("", widget.text) and widget.objectName not in _PATHS
    return is_shortened or metrics.horizontalAdvance(widget.text) > widget.width or metrics.height() > widget.height
