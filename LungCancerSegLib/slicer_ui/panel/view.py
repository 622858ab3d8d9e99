"""Windows, outlines and the 3D view."""

from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui import views
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets


class ViewRow:
    def __init__(self, logic: Logic) -> None:
        act = self._act = logic.session.act
        lung = widgets.button(
            "lung", _("Lung"), _("Window 1600, level -600 (L)"), lambda: self.set_window(views.LUNG_WINDOW)
        )
        mediastinum = widgets.button(
            "mediastinum",
            _("Mediastinum"),
            _("Window 400, level 20 (M)"),
            lambda: self.set_window(views.MEDIASTINAL_WINDOW),
        )
        self._outline = widgets.toggle(
            "outline",
            _("Outline"),
            _("Shows outlines only, or fills them."),
            lambda on: act(lambda case: views.set_outlined(case.mirror.node, on)),
        )
        self._in_3d = widgets.toggle(
            "show3d",
            _("Show 3D"),
            _("Shows the contours in the 3D view."),
            lambda on: act(lambda case: views.set_in_3d(case.mirror.node, on)),
        )
        self.widget = widgets.row((lung, 2), (mediastinum, 3), (self._outline, 2), (self._in_3d, 2))

    def set_window(self, window_level: tuple[float, float]) -> None:
        self._act(lambda case: views.set_window(case.ct_node, window_level))

    def refresh(self, case: Case | None) -> None:
        node = case.mirror.node if case else None
        self.widget.visible = case is not None
        self._outline.enabled = self._in_3d.enabled = node is not None
        self._outline.checked, self._in_3d.checked = views.is_outlined(node), views.is_in_3d(node)
