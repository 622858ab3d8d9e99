"""Windows, outlines and the 3D view."""

from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class ViewRow:
    def __init__(self, logic: LungCancerSegLogic) -> None:
        lung = widgets.button(
            "lung", _("Lung"), _("Window 1600, level -600 (L)"), lambda: logic.set_window(views.LUNG_WINDOW)
        )
        mediastinum = widgets.button(
            "mediastinum",
            _("Mediastinum"),
            _("Window 400, level 20 (M)"),
            lambda: logic.set_window(views.MEDIASTINAL_WINDOW),
        )
        outline_tip = _("Shows outlines only, or fills them.")
        self._outline = widgets.toggle("outline", _("Outline"), outline_tip, logic.set_outlined)
        self._in_3d = widgets.toggle("show3d", _("Show 3D"), _("Shows the contours in the 3D view."), logic.set_in_3d)
        buttons = widgets.row((lung, 2), (mediastinum, 3), (self._outline, 2), (self._in_3d, 2))
        self.widget = widgets.step(widgets.heading(_("View")), buttons)

    def refresh(self, opened: OpenReview | None) -> None:
        node = opened.segmentation_node if opened else None
        self.widget.visible = opened is not None
        self._outline.enabled = self._in_3d.enabled = node is not None
        self._outline.checked, self._in_3d.checked = views.is_outlined(node), views.is_in_3d(node)
