"""Keeping the open review's scores up to date, in the worker."""

from collections.abc import Callable

from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.slicer_ui.mrml.scene import is_in_scene
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


class Comparer(Feature):
    """Asks for new scores when they are due, but not while `is_paused`, since a prompt would have to wait for them."""

    def __init__(self, session: Session, is_paused: Callable[[], bool]) -> None:
        super().__init__(session)
        self._is_paused = is_paused
        pause = Changed.TOOL | Changed.PROMPTS | Changed.PHASES
        self._events.on(Changed.REVIEW | Changed.REFERENCE | pause, self._compare_if_due)

    def _compare_if_due(self) -> None:
        """Runs one comparison at a time. One that is out of date when it arrives is dropped, and asked for again."""
        review = self._scene.current
        if review is None or not review.reference.is_due:
            return
        if self._is_paused() or self._runner.client.has_job(jobs.Compare):
            return
        inputs = review.reference.inputs

        def arrived(comparison: Comparison | None, failure: str = "") -> None:
            if review is self._scene.current and review.reference.inputs is inputs and is_in_scene(review.ct_node):
                review.reference.show(comparison, failure)
            self._events.send(Changed.REFERENCE)

        request = jobs.Compare(review.listing, review.reference.segments(), review.reference.use)
        self._runner.quietly(Job(request, arrived, lambda reason: arrived(None, reason)))
