"""Marking the unsure stretches of the selected contour's border, and stepping through them."""

from collections.abc import Iterator

import numpy as np
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.unsure import middle_lps_mm
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.unsure import unsure_stretches
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.geometry import all_to_world_ras
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, Overlay, Tint, ball_outline
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, a_selection, action, open_review, require
from LungCancerSegLib.slicer_ui.state.events import Changed

UNSURE = (170, 40, 255)

_RING_MM = 8.0


class UnsureMarks(Feature):
    """`logic.unsure`. `stretches` are the selected contour's, as masks. They are tinted while the panel is shown."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.stretches: list[Volume] = []
        self._found_for: object = None
        self._selected: object = None
        self._visited: list[tuple[float, ...]] = []
        self._ringed_lps_mm: tuple[float, ...] | None = None
        self._tints: list[Tint] = []
        self._is_shown = False
        self._overlay = Overlay(self._shapes_in)
        follows = Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE | Changed.DISPLAY
        self._events.on(follows, self._follow_review)

    def set_shown(self, shown: bool) -> None:
        self._is_shown = shown
        self._follow_review()

    def _a_stretch(self) -> None:
        require(self.stretches, _("No stretch of this border is marked as unsure. It can still be wrong."))

    @action(
        _("Next unsure stretch (U)"),
        _("Goes to the next violet stretch of the border, where the model is unsure."),
        key="U",
        needs=[a_selection],
        offered_if=[_a_stretch],
    )
    def step(self) -> bool:
        """Rings and centres the largest stretch that has not had its turn, and starts again after the last."""
        if why_not := self.step.why_not():
            self._scene.say(why_not)
            return False
        points = [tuple(middle_lps_mm(stretch).tolist()) for stretch in self.stretches]
        if all(point in self._visited for point in points):
            self._visited = []
        number, point = next(each for each in enumerate(points, 1) if each[1] not in self._visited)
        self._visited.append(point)
        views.centre_on(open_review(self).ct_node, point)
        self._ringed_lps_mm = point
        self._follow_review()
        self._scene.say(_("Unsure stretch {number} of {count}.").format(number=number, count=len(points)))
        return True

    def _follow_review(self) -> None:
        opened = self._scene.current
        entries = opened.selected_entries if opened else []
        entry = entries[0] if len(entries) == 1 else None
        selected = opened and entry and (opened.ct_node.GetID(), entry.key)
        if selected != self._selected:
            self._selected, self._visited = selected, []
        if (situation := (selected, entry and (entry.mask, entry.state))) != self._found_for:
            self._found_for, self._ringed_lps_mm = situation, None
            self.stretches = unsure_stretches(opened.listing, entry) if opened and entry else []
            joined = union(self.stretches, opened.listing.grid) if opened and self.stretches else None
            self._tints = [Tint(joined, opened.ct_node, UNSURE)] if opened and joined else []
        if self._is_shown and self._tints:
            self._overlay.show()
        else:
            self._overlay.hide()

    def _shapes_in(self, view: SliceView) -> Iterator[Tint | Line]:
        for tint in (tint for tint in self._tints if views.is_shown(tint.ct_node, view.name)):
            yield tint
            if self._ringed_lps_mm:
                (centre_ras,) = all_to_world_ras(tint.ct_node, np.array([self._ringed_lps_mm]))
                yield from ball_outline(view, centre_ras, _RING_MM, UNSURE)
