"""Getting contours from the model: by a search of the whole scan, or by a click on a lesion."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session
from LungCancerSegLib.slicer_ui.state.events import Signal
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.worker import jobs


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
        pending = [key for key in keys if key in {entry.key for entry in opened.listing.in_state("pending")}]
        # A search must not move the selection to a contour that has been decided.
        opened.selected = (keys if run.prompt else pending)[:1] or opened.selected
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
