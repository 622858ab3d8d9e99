"""Keeping the open review's scores up to date, in the worker."""

from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.slicer_ui.mrml.scene import is_in_scene
from LungCancerSegLib.slicer_ui.state.job_runner import JobRunner
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


class Comparer:
    def __init__(self, scene: SceneWatcher, runner: JobRunner) -> None:
        self._scene = scene
        self._runner = runner

    def compare_if_due(self) -> None:
        """One comparison at a time. One that is out of date when it arrives is dropped, and asked for again."""
        review = self._scene.current
        if review is None or not review.reference.is_due or self._runner.client.has_job(jobs.Compare):
            return
        inputs = review.reference.inputs

        def arrived(comparison: Comparison | None, failure: str = "") -> None:
            if review is self._scene.current and review.reference.inputs is inputs and is_in_scene(review.ct_node):
                review.reference.show(comparison, failure)
            self._scene.changed.emit()

        request = jobs.Compare(review.listing, review.reference.segments(), review.reference.use)
        self._runner.quietly(Job(request, arrived, lambda reason: arrived(None, reason)))
