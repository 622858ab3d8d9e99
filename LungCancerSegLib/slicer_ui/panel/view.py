"""What the views show: the layout, windows, outlines, and the selected contour."""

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


class ViewOptions(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SCENE | Changed.DISPLAY)
        logic = panel.logic
        lung = self._window_button("lung", _("Lung window"), LUNG_WINDOW, "L")
        mediastinum = self._window_button("mediastinum", _("Mediastinal window"), MEDIASTINAL_WINDOW, "M")
        self._layout, self._outline = self.tick("ownLayout", logic.layout.use), self.tick("outline", logic.set_outlined)
        self.widget = widgets.group(_("View"), self._layout, self._outline, widgets.row((lung, 1), (mediastinum, 1)))

    def refresh(self, opened: OpenReview | None) -> None:
        self._layout.checked = self._logic.layout.is_wanted
        self._outline.checked = views.is_outlined(opened.segmentation_node if opened else None)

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
