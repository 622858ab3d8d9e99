"""What tells the SUV in the slice views: a colour bar, and the value under the cursor."""

from functools import partial

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.mrml import layouts, views
from LungCancerSegLib.slicer_ui.mrml.captions import Caption, screen_scale, set_font
from LungCancerSegLib.slicer_ui.mrml.placed_pet import PlacedPet
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView, crosshair

_SHADES = 64
_BAR_PIXELS, _BAR_MARGIN_PIXELS = (40, 170), 8
_FONT_POINTS = 12


class PetLegend:
    """Follows one PET. Neither the bar nor the text is a node, so no scene is saved with them."""

    def __init__(self) -> None:
        self._pet: PlacedPet | None = None
        self._views: list[SliceView] = []
        self._parts: list[Caption | _ColourBar] = []
        self._told: dict[SliceView, str] = {}
        self._observers = slicer.util.VTKObservationMixin()

    def follow(self, pet: PlacedPet | None) -> None:
        self._pet, slice_views = pet, SliceView.all() if pet else []
        if slice_views == self._views:
            return
        self._observers.removeObservers()
        for part in self._parts:
            part.remove()
        self._views, self._parts, self._told = slice_views, [], {}
        for view in slice_views:
            self._parts.append(Caption(view, partial(self._tell, view), line=1))
            if view.name in (layouts.AXIAL, layouts.SECOND_AXIAL):
                self._parts.append(_ColourBar(view, self))
        if slice_views:
            self._observers.addObserver(crosshair(), crosshair().CursorPositionModifiedEvent, self._on_cursor)

    def pet_in(self, view_name: str = "") -> PlacedPet | None:
        """The PET, if that view shows it, or else any."""
        pet = self._pet
        return pet if pet and is_in_scene(pet.node) and views.is_shown(pet.node, view_name) else None

    def _on_cursor(self, *_event: object) -> None:
        for view in self._views:
            if self._suv_text(view) != self._told.get(view, ""):
                view.render_soon()

    def _tell(self, view: SliceView) -> str:
        self._told[view] = self._suv_text(view)
        return self._told[view]

    def _suv_text(self, view: SliceView) -> str:
        """The SUV under the cursor if that is in this view, which may be the one that shows the CT alone."""
        pixel = view.cursor_pixel
        if not (pixel and (pet := self.pet_in()) and views.is_shown(pet.ct_node, view.name)):
            return ""
        suv = pet.suv_at(view.plane.to_ras(pixel).tolist())
        return _("Outside the PET") if suv is None else _("SUV {suv:.1f}").format(suv=suv)


class _ColourBar:
    """The colours that the PET has at each drawing, whatever the user has made of them in Slicer's Volumes module."""

    def __init__(self, view: SliceView, legend: PetLegend) -> None:
        self._view, self._legend, self._renderer = view, legend, view.renderer
        self._drawn_for: object = None
        bar = self._bar = vtk.vtkScalarBarActor()
        bar.SetTitle(_("SUV"))
        bar.SetLabelFormat("%.3g")
        bar.SetUseCustomLabels(True)
        bar.SetUnconstrainedFontSize(True)
        bar.SetTextPositionToPrecedeScalarBar()
        bar.SetVerticalTitleSeparation(8)
        bar.SetTextPad(3)
        bar.SetBarRatio(0.3)
        bar.SetDrawBackground(True)
        bar.GetBackgroundProperty().SetColor(0, 0, 0)
        bar.GetBackgroundProperty().SetOpacity(0.6)
        for font in (bar.GetTitleTextProperty(), bar.GetLabelTextProperty()):
            set_font(font, _FONT_POINTS)
        for corner in (bar.GetPositionCoordinate(), bar.GetPosition2Coordinate()):
            corner.SetCoordinateSystemToViewport()
        self._renderer.AddViewProp(bar)
        self._observer = self._renderer.AddObserver("StartEvent", self._update)

    def remove(self) -> None:
        self._renderer.RemoveObserver(self._observer)
        self._renderer.RemoveViewProp(self._bar)

    def _update(self, *_event: object) -> None:
        pet = self._legend.pet_in(self._view.name)
        display: Node = pet and pet.node.GetDisplayNode()
        is_shown = bool(display and display.GetColorNode() and display.GetWindow() > 0)
        self._bar.SetVisibility(is_shown)
        if not (pet and is_shown):
            return
        scale = screen_scale(self._renderer)
        size = np.multiply(_BAR_PIXELS, scale)
        self._bar.SetPosition(self._renderer.GetSize()[0] - size[0] - _BAR_MARGIN_PIXELS * scale, 30 * scale)
        self._bar.SetPosition2(*size)
        if self._drawn_for != (now := (display.GetMTime(), pet.calibration)):
            self._drawn_for = now
            self._set_colours(display, pet.calibration.suv_per_unit)

    def _set_colours(self, display: Node, suv_per_unit: float) -> None:
        low, high = display.GetWindowLevelMin(), display.GetWindowLevelMax()
        first = display.GetLowerThreshold() if display.GetApplyThreshold() else low
        first = first if low < first < high else low
        shares = (np.linspace(first, high, _SHADES) - low) / (high - low)
        colours, table, colour = display.GetColorNode().GetScalarsToColors(), vtk.vtkLookupTable(), [0.0] * 3
        table.SetNumberOfTableValues(_SHADES)
        table.SetRange(first * suv_per_unit, high * suv_per_unit)
        for index, share in enumerate(1 - shares if display.GetInvertDisplayScalarRange() else shares):
            colours.GetColor(float(np.interp(share, (0, 1), colours.GetRange())), colour)
            table.SetTableValue(index, *colour, 1)
        self._bar.SetLookupTable(table)
        labels = vtk.vtkDoubleArray()
        for suv in _ticks(*table.GetRange()):
            labels.InsertNextValue(suv)
        self._bar.SetCustomLabels(labels)


def _ticks(low: float, high: float) -> list[float]:
    """Both ends, and round numbers between them that keep clear of the ends."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / 5))
    step = float(steps[steps >= (high - low) / 5][0])
    between = np.arange(np.ceil(low / step + 0.5), np.floor(high / step - 0.5) + 1) * step
    return [low, *between.tolist(), high]
