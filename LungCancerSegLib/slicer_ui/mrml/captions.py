"""Text over the slice views. It is no node, so no scene is ever saved with it."""

from collections.abc import Callable
from typing import Any

import vtk

from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

_FONT_POINTS = 14
_MARGIN_PIXELS, _LINE_PIXELS = 6, 22


class Caption:
    """A line at the top of a view. `text_now` is called before each drawing, so the text is never out of date."""

    def __init__(self, view: SliceView, text_now: Callable[[], str], line: int = 0) -> None:
        self._view, self._text_now, self._line = view, text_now, line
        self._actor = vtk.vtkTextActor()
        font = self._actor.GetTextProperty()
        set_font(font, _FONT_POINTS)
        font.SetJustificationToCentered()
        font.SetVerticalJustificationToTop()
        font.SetBackgroundOpacity(0.6)
        self._renderer = view.renderer
        self._renderer.AddViewProp(self._actor)
        self._observer = self._renderer.AddObserver("StartEvent", self._update)
        view.render_soon()

    def remove(self) -> None:
        self._renderer.RemoveObserver(self._observer)
        self._renderer.RemoveViewProp(self._actor)
        self._view.render_soon()

    def _update(self, *_event: object) -> None:
        text, (width, height) = self._text_now(), self._renderer.GetSize()
        below_pixels = (_MARGIN_PIXELS + self._line * _LINE_PIXELS) * screen_scale(self._renderer)
        self._actor.SetVisibility(bool(text))
        self._actor.SetInput(f" {text} ")
        self._actor.SetPosition(width // 2, round(height - below_pixels))


def set_font(font: Any, points: int) -> None:
    font.SetFontSize(points)
    font.SetColor(1, 1, 1)
    font.SetBold(False)
    font.SetItalic(False)


def screen_scale(renderer: Any) -> float:
    """How many of the screen's pixels make one of Qt's."""
    return float(renderer.GetRenderWindow().GetDPI() / 72)
