"""Getting contours from the model, by a search of the whole scan or by a click, and showing its unlikely findings."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.geometry import to_world_ras
from LungCancerSegLib.slicer_ui.mrml.overlay import Line, Overlay, ball_outline
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, open_review
from LungCancerSegLib.slicer_ui.state.events import Changed, Signal
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.worker import jobs

RING = (255, 235, 80)

_MARGIN_MM = 4


class Searches(Feature):
    """Runs the model on a CT, and lists its candidates. `finished` follows each run."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.finished: Signal[[Result]] = Signal()

    def start(
        self,
        opened: OpenReview,
        click: Click | None,
        model: str = "",
        device: str = "",
        on_listed: Callable[[], object] = lambda: None,
    ) -> None:
        """Starts a search of the whole CT, or with a click the outlining of the lesion there. Call it in a change."""
        if click and not opened.review.ct.grid.contains(click.point_lps_mm):
            raise InputError(_("That point lies outside the CT. Click inside the lesion."))
        request = jobs.RunModel(model or settings.model(), device or settings.device(), click)
        self._runner.start(request, _("Starting"), partial(self._arrived, opened, opened.ct_key, on_listed), opened)

    def _arrived(self, opened: OpenReview, ct_key: object, on_listed: Callable[[], object], run: Result) -> None:
        if not (opened.reload_ct() and opened.ct_key == ct_key):
            self._scene.synchronise()
            self._scene.refuse(_("The CT changed during the run, so the result was dropped. Run again."))
        elif self._scene.change(partial(self._list, run), opened):
            on_listed()
            self.finished.emit(run)

    def _list(self, run: Result, opened: OpenReview) -> None:
        if run.prompt and not run.candidates:
            raise InputError(_("The model sees no lesion there. Click its solid part, or draw it."))
        # Slicer fixes a sequence's window itself, so that looks like the user's choice.
        if not opened.listing.runs and (opened.frame or views.users_window(opened.ct_node) is None):
            views.set_window(opened.ct_node, LUNG_WINDOW)
        known = {entry.key for entry in opened.listing.listed}
        keys = opened.review.add_run(run)
        pending = [entry for entry in opened.listing.in_state("pending") if entry.key in keys]
        likeliest = max(pending, key=lambda entry: opened.listing.confidence(entry) or 0, default=None)
        # A search must not move the selection to a contour that has been decided.
        if run.prompt:
            opened.selected = keys[:1]
        elif likeliest:
            opened.selected = [likeliest.key]
        if opened is not self._scene.current:
            done = _("The run on {ct} is done. Choose it to review.")
            self._scene.say(done.format(ct=opened.ct_node.GetName()))
        elif run.prompt and keys[0] in known:
            self._scene.say(_("That lesion is already listed."))
        elif run.prompt:
            unseen = [each for each in run.warnings if not each.subject and each not in opened.listing.warnings]
            self._scene.say(" ".join(map(str, unseen)), "warning")
        elif pending:
            views.zoom_to(opened.ct_node, opened.selected_entries[0].mask)


class UnlikelyRing(Feature):
    """Shows where an unlikely finding lies. It is no segment, so a ring marks it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rank: int | None = None
        """The rank of the finding that is ringed."""
        self._overlay = Overlay(self._ring_in)
        self._shown_with: object = None
        self._centre_ras, self._radius_mm = np.zeros(3), 0.0
        self._events.on(Changed.REVIEW | Changed.RECORD | Changed.SELECTION | Changed.SCENE, self._hide_if_outdated)

    @action(needs=[open_review])
    def show(self, rank: int) -> bool:
        """Rings one of `listing.unlikely`, until the review, the selection or the CT's transform changes.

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
            self._shown_with, self.rank = self._situation(), rank
            self._events.add(Changed.SELECTION)
            self._overlay.show()

        return self._scene.change(show)

    def hide(self) -> None:
        if self.rank is not None:
            self._shown_with = self.rank = None
            self._overlay.hide()
            self._events.send(Changed.SELECTION)

    def _hide_if_outdated(self) -> None:
        if self._shown_with and self._shown_with != self._situation():
            self.hide()

    def _situation(self) -> object:
        opened = self._scene.current
        return opened and (opened.record.lesions, list(opened.selected), to_world_ras(opened.ct_node, (0, 0, 0)))

    def _ring_in(self, view: SliceView) -> Iterator[Line]:
        return ball_outline(view, self._centre_ras, self._radius_mm, RING)
