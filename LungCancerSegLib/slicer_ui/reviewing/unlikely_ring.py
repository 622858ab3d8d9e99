"""Showing where an unlikely finding lies. It is no segment, so a ring marks it."""

from collections.abc import Iterator

import numpy as np
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.geometry import to_world_ras
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, Overlay, circle
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher

RING = (255, 235, 80)

_MARGIN_MM = 4


class UnlikelyRing:
    def __init__(self, scene: SceneWatcher) -> None:
        self._scene = scene
        self._overlay = Overlay(self._ring_in)
        self._shown_with: object = None
        self._centre_ras, self._radius_mm = np.zeros(3), 0.0
        scene.events.on(Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE, self._hide_if_outdated)

    def show(self, rank: int) -> bool:
        """The ring stays until the review, the selection or the CT's transform changes.

        Nothing is selected meanwhile, or Accept and Reject would act on a contour that is out of sight.
        """

        def show(opened: OpenReview) -> None:
            found = next((found for found in opened.listing.unlikely if found.rank == rank), None)
            if found is None:
                raise InputError(_("That finding is already listed, or belongs to an earlier run."))
            opened.deselect()
            views.zoom_to(opened.ct_node, found.mask)
            centre_lps_mm = inner_point_lps_mm(found.mask)
            voxels_lps_mm = found.mask.grid.to_lps(np.argwhere(found.mask.array))
            self._centre_ras = np.array(to_world_ras(opened.ct_node, centre_lps_mm.tolist()))
            self._radius_mm = float(np.linalg.norm(voxels_lps_mm - centre_lps_mm, axis=1).max()) + _MARGIN_MM
            self._shown_with = self._situation()
            self._overlay.show()

        return self._scene.change(show)

    def hide(self) -> None:
        self._shown_with = None
        self._overlay.hide()

    def _hide_if_outdated(self) -> None:
        if self._shown_with and self._shown_with != self._situation():
            self.hide()

    def _situation(self) -> object:
        opened = self._scene.current
        return opened and (opened.record.lesions, list(opened.selected), to_world_ras(opened.ct_node, (0, 0, 0)))

    def _ring_in(self, view: SliceView) -> Iterator[Line]:
        plane = view.plane
        squared_mm = self._radius_mm**2 - float(plane.heights_mm(self._centre_ras)) ** 2
        if squared_mm > 0:
            yield Line(circle(plane.to_pixels(self._centre_ras), squared_mm**0.5 / plane.pixel_mm), RING)
