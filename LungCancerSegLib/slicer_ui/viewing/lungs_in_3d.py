"""The contours within the lungs, in the 3D view."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, ref

from LungCancerSegLib.imaging.anatomy import coarse_copy
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.three_d_view import ThreeDView, surface_of
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


class LungsIn3D(Feature):
    """Dresses the 3D view while the open review is shown in 3D. The worker finds each image's lungs, once."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._view: ThreeDView | None = None
        self._opened: OpenReview | None = None
        self._surfaces: WeakKeyDictionary[OpenReview, Any] = WeakKeyDictionary()
        self._are_lungs_framed = False

    def is_asked_for(self, opened: OpenReview | None) -> bool:
        """Whether the review is in 3D. A phase without contours goes by the one before, or the view would flicker."""
        if opened and not opened.segmentation_node and self._view:
            return self._is_same_scan(opened)
        return opened is not None and views.is_in_3d(opened.segmentation_node)

    def show(self, opened: OpenReview) -> None:
        is_new = not (self._view and self._is_same_scan(opened))
        self._view, self._opened = self._view or ThreeDView(), opened
        surface = self._surfaces.get(opened)
        if opened not in self._surfaces:
            self._find_lungs(opened)
        if is_new or opened in self._surfaces:  # until then, the phase before lends its lungs
            self._view.show_lungs(surface, opened.ct_node)
        if is_new or (surface and not self._are_lungs_framed):
            self._view.look_from_the_front(opened.segmentation_node)
            self._are_lungs_framed = bool(surface)

    def hide(self) -> None:
        if self._view:
            self._view.close()
        self._view = self._opened = None

    def _is_same_scan(self, opened: OpenReview) -> bool:
        return opened is self._opened or opened.is_linked_with(self._opened) or self._session.is_playing()

    def _find_lungs(self, opened: OpenReview) -> None:
        if not self._runner.client.has_job(jobs.FindLungs) and opened.reload_ct():
            found = partial(self._found, ref(opened))
            self._runner.submit(Job(jobs.FindLungs(coarse_copy(opened.review.ct)), found, lambda _reason: found(None)))

    def _found(self, review: ref[OpenReview], lungs: Volume | None) -> None:
        if opened := review():
            self._surfaces[opened] = surface_of(lungs) if lungs else None
        self._events.send(Changed.DISPLAY)
