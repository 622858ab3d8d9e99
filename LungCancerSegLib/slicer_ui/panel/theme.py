"""The panel's icons and colours, which follow Slicer's light and dark styles."""

from collections.abc import Callable

import qt

from LungCancerSegLib.networks.catalogue import resources_dir
from LungCancerSegLib.slicer_ui.panel.widgets import Widget, ink

_QUIET_OPACITY = 185


class Theme:
    """Colours widgets with the style's text colour, and does so again in `follow_style`."""

    def __init__(self) -> None:
        self._ink = ink()
        self._icons: dict[str, Widget] = {}
        self._painters: dict[Widget, Callable[[], None]] = {}

    def with_icon(self, widget: Widget, name: str) -> Widget:
        """Gives a button or a menu item the icon `Resources/Icons/<name>.svg`."""
        return self._painted(widget, lambda: widget.setIcon(self._icon(name)))

    def quiet(self, label: Widget) -> Widget:
        """Makes a label paler than the text that matters more."""

        def paint() -> None:
            colour = qt.QColor(self._ink)
            channels = f"{colour.red()}, {colour.green()}, {colour.blue()}, {_QUIET_OPACITY}"
            label.styleSheet = f"QLabel {{ color: rgba({channels}) }}"

        return self._painted(label, paint)

    def styled(self, widget: Widget, style_sheet: str) -> Widget:
        """Sets a style sheet, in which INK stands for the text colour."""
        return self._painted(widget, lambda: widget.setStyleSheet(style_sheet.replace("INK", self._ink)))

    def follow_style(self) -> bool:
        """Takes up a new style. Returns whether there was one."""
        before, self._ink = self._ink, ink()
        if self._ink == before:
            return False
        self._icons = {}
        for paint in self._painters.values():
            paint()
        return True

    def _painted(self, widget: Widget, paint: Callable[[], None]) -> Widget:
        self._painters[widget] = paint
        paint()
        return widget

    def _icon(self, name: str) -> Widget:
        if name not in self._icons:
            drawing = (resources_dir() / "Icons" / f"{name}.svg").read_text("utf-8")
            icon = self._icons[name] = qt.QIcon()
            for mode, opacity in ((qt.QIcon.Normal, 0.85), (qt.QIcon.Disabled, 0.28)):
                tinted = drawing.replace("currentColor", self._ink).replace("<svg ", f'<svg opacity="{opacity}" ')
                picture = qt.QPixmap()
                picture.loadFromData(qt.QByteArray(tinted.encode()))
                icon.addPixmap(picture, mode)
        return self._icons[name]
