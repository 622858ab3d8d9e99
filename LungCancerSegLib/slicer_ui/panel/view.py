"""What the views show: windows, outlines, 3D, and the selected contour, which Accept, Reject and the tools act on."""

from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW, MEDIASTINAL_WINDOW
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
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


class SelectionInSight:
    """Turns the views to the selected contour when the selection changes. The user may then scroll anywhere."""

    def __init__(self, logic: LungCancerSegLogic) -> None:
        self._logic = logic
        self._opened: OpenReview | None = None
        self._selected: dict[str, object] = {}
        self._is_panel_shown = False
        self._shown_review: OpenReview | None = None
        logic.events.draw_on(Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE, self._follow)

    def set_panel_shown(self, is_shown: bool) -> None:
        """Pauses or resumes following. What changes while another module is in use is shown on the way back."""
        self._is_panel_shown, self._shown_review = is_shown, None

    def _follow(self) -> None:
        logic, opened = self._logic, self._logic.current
        before, self._shown_review = self._shown_review, opened
        if opened is None or not self._is_panel_shown or opened.ct_node is not logic.ct_node:
            self._opened = self._opened if opened is self._opened else None
            return
        if opened is not before:
            views.show_ct(opened.ct_node)
        entries = opened.selected_entries
        # A run may give a candidate's key to another lesion.
        selected: dict[str, object] = {_lesion_key(entry): entry.sources for entry in entries}
        if opened is self._opened and selected == self._selected:
            return
        must_turn = len(entries) == 1 and self._must_turn_to(opened, entries[0])
        self._opened, self._selected = opened, selected
        if must_turn:
            opened.show(opened.selected)

    def _must_turn_to(self, opened: OpenReview, entry: Entry) -> bool:
        """Whether the views should move: never from phase to phase, nor under a mouse that is about to click."""
        logic = self._logic
        if opened is not self._opened:
            is_same_lesion = opened.is_linked_with(self._opened) and _lesion_key(entry) in self._selected
            return not (is_same_lesion or logic.phases.is_playing)
        if logic.is_correcting or logic.tools.is_picking or logic.tools.new_role:
            return False
        has_gone = not self._selected.keys() <= set(map(_lesion_key, opened.listing.listed))
        return has_gone or not (logic.tools.tool or views.is_in_sight(opened.ct_node, entry.mask))


def _lesion_key(entry: Entry) -> str:
    """The key that a GTV and its IGTV share."""
    return entry.igtv_of or entry.key
