"""The strip at the edge of the axial view: where the selected contour lies, where it changed, and what is unseen."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
import slicer

from LungCancerSegLib.imaging.volume import canonical_grid
from LungCancerSegLib.review.changes import SeenSlices, SliceMarks
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.slicer_ui.correcting.strip_picture import StripPicture
from LungCancerSegLib.slicer_ui.mrml import layouts, views
from LungCancerSegLib.slicer_ui.mrml.geometry import all_from_world_ras, to_world_ras
from LungCancerSegLib.slicer_ui.mrml.mouse_area import MouseArea, Pixel
from LungCancerSegLib.slicer_ui.mrml.overlay import Overlay, Shape
from LungCancerSegLib.slicer_ui.mrml.scene import is_in_scene, single_shot_timer
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_AXIAL_COSINE = 0.7


class _Column:
    """The middle of the contour on each of the CT's axial slices. A tilted view is on the slice that it cuts there."""

    def __init__(self, opened: OpenReview, entry: Entry) -> None:
        self.opened, self.entry, self.axial = opened, entry, canonical_grid(opened.listing.grid)
        self._middle = self.axial.to_index(entry.mask.grid.corners_lps_mm.mean(axis=0))
        self._middle_ras = self.point_ras(self._middle[0])
        self._step_ras = self.point_ras(self._middle[0] + 1) - self._middle_ras

    def point_ras(self, index: float) -> np.ndarray:
        return np.array(to_world_ras(self.opened.ct_node, self.axial.to_lps((index, *self._middle[1:])).tolist()))

    def slice_in(self, view: SliceView) -> int | None:
        """None unless the view is an axial one of this CT."""
        ct_node, plane = self.opened.ct_node, view.plane
        rise_mm = self._step_ras @ plane.normal_ras
        if abs(rise_mm) < _AXIAL_COSINE * np.linalg.norm(self._step_ras) or not views.is_shown(ct_node, view.name):
            return None
        cut_ras = self._middle_ras - self._step_ras * plane.heights_mm(self._middle_ras) / rise_mm
        return int(np.floor(self.axial.to_index(all_from_world_ras(ct_node, [cut_ras]))[0, 0] + 0.5))


class SliceStrip(Feature):
    """`logic.strip`. It is shown, and notes what is looked at in any axial view, between `enter` and `exit`.

    `marks` are those of the selected contour, and `picture` is the strip. Each is None while there is none.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.marks: SliceMarks | None = None
        self.picture: StripPicture | None = None
        self._seen: WeakKeyDictionary[OpenReview, SeenSlices] = WeakKeyDictionary()
        self._is_shown = False
        self._drawn: object = None
        self._present = 0
        self._views: list[SliceView] = []
        self._area: MouseArea | None = None
        self._overlay = Overlay(self._shapes_in)
        self._observers = slicer.util.VTKObservationMixin()
        # Slicer moves a view in several steps, and only where it comes to rest is seen.
        self._timer = single_shot_timer(self._look)
        self._events.on(Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE, self._follow_review)

    @property
    def is_hovered(self) -> bool:
        return bool(self._area and self._area.is_hovered)

    @property
    def unseen_count(self) -> int:
        """How many slices of the selected contour have changed since they were on the screen."""
        if self._is_shown:
            self._look()
        return len(self.marks.unseen) if self.marks else 0

    def enter(self) -> None:
        if not self._is_shown and slicer.app.layoutManager():
            self._is_shown = True
            slicer.app.layoutManager().connect("layoutChanged(int)", self._follow_review)
            self._follow_review()

    def exit(self) -> None:
        if self._is_shown:
            self._is_shown = False
            self._timer.stop()
            if slicer.app.layoutManager():
                slicer.app.layoutManager().disconnect("layoutChanged(int)", self._follow_review)
            self._observe([])

    def _follow_review(self) -> None:
        if opened := self._scene.current:
            if opened not in self._seen:
                self._seen[opened] = SeenSlices(opened.listing)
            self._seen[opened].follow(opened.listing)
        if self._is_shown:
            self._observe(SliceView.all())
            self._look_soon()

    def _observe(self, all_views: list[SliceView]) -> None:
        if all_views == self._views:
            return
        self._observers.removeObservers()
        self._overlay.hide()
        if self._area:
            self._area.remove()
        self._views, self._area, self._drawn = all_views, None, None
        self.marks = self.picture = None
        for view in all_views:
            self._observers.addObserver(view.node, "ModifiedEvent", self._look_soon)
            if view.name == layouts.AXIAL:
                self._area = MouseArea(view, self._holds, self._go_to, self._look)

    def _look_soon(self, *_event: object) -> None:
        self._timer.start(0)

    def _column(self) -> _Column | None:
        opened = self._scene.current
        entries = opened.selected_entries if opened and is_in_scene(opened.ct_node) else []
        return _Column(opened, entries[0]) if opened and len(entries) == 1 else None

    def _look(self) -> None:
        """Notes the slices that are on the screen, and draws the strip if that has changed it."""
        self._observe(SliceView.all())
        column, view = self._column(), self._area and self._area.view
        self.marks = self.picture = None
        if column:
            shown = {each: column.slice_in(each) for each in self._views if each.is_visible}
            slices = [index for index in shown.values() if index is not None]
            self.marks = self._seen[column.opened].look_at(column.entry, slices)
            if view and (present := shown.get(view)) is not None:
                self._present, self.picture = present, StripPicture.of(view, self.marks, column.axial.shape[0])
        drawn = self.picture and (self.picture, self._present, self._legend_of)
        if view and drawn != self._drawn:
            self._drawn = drawn
            self._overlay.show(view)

    @property
    def _legend_of(self) -> str:
        """The contour's name while the legend is due. A click puts it away, as it would hide the slices."""
        column = self._column() if self._area and self._area.is_hovered and not self._area.was_pressed else None
        return column.entry.label if column else ""

    def _holds(self, pixel: Pixel) -> bool:
        return bool(self.picture and self.picture.holds(pixel))

    def _go_to(self, pixel: Pixel) -> None:
        column = self._column()
        if column and self.picture and (index := self.picture.slice_at(pixel)) != self._present:
            self.picture.view.go_to(column.point_ras(index))
            self._look()

    def _shapes_in(self, _view: SliceView) -> Iterable[Shape]:
        return self.picture.shapes(self._present, self._legend_of) if self.picture else ()
