"""Windows, outlines and the 3D view."""

from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW, MEDIASTINAL_WINDOW
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class ViewRow(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SCENE | Changed.DISPLAY)
        logic = panel.logic
        lung = self._window_button("lung", _("Lung"), LUNG_WINDOW, "L")
        mediastinum = self._window_button("mediastinum", _("Mediastinum"), MEDIASTINAL_WINDOW, "M")
        self._outline, self._in_3d = self.toggle("outline", logic.set_outlined), self.toggle("show3d", logic.set_in_3d)
        buttons = widgets.row((lung, 2), (mediastinum, 3), (self._outline, 2), (self._in_3d, 2))
        self.widget = widgets.step(widgets.heading(_("View")), buttons)

    def refresh(self, opened: OpenReview | None) -> None:
        node = opened.segmentation_node if opened else None
        self.widget.visible = opened is not None
        self._outline.checked, self._in_3d.checked = views.is_outlined(node), views.is_in_3d(node)

    def _window_button(self, name: str, title: str, window_hu: tuple[float, float], key: str) -> widgets.Widget:
        width, level = window_hu
        tip = _("Window {width:g}, level {level:g} ({key})").format(width=width, level=level, key=key)
        action = self._logic.set_window.shown_as(title, tip, key)
        return self.button(name, action, partial(action, window_hu))
