"""The model and the worker."""

from collections.abc import Callable
from os import PathLike

from slicer.i18n import tr as _

from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.verbs.core import LogicCore
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


class ModelVerbs(LogicCore):
    def warm_up(self) -> None:
        """Loads the model while the user is still choosing a CT. Any fault will be reported by the run."""
        self._device = ""
        self._runner.quietly(Job(jobs.WarmUp(settings.model(), settings.device()), self._on_device))

    def add_model(self, folder: str | PathLike[str]) -> bool:
        """Checks a model's folder, remembers it and chooses it."""

        def added(name: str) -> None:
            settings.add_model(str(folder))
            self.warm_up()
            self.say(_("The next run will use the model {name}.").format(name=name), "good")

        return self._start_job(jobs.CheckModel(str(folder)), _("Checking the model"), added)

    def try_gpu(self, on_outcome: Callable[[bool], object]) -> None:
        """Tells whether a trial convolution passes on the NVIDIA card."""
        self._runner.quietly(Job(jobs.TryGpu(), lambda _device: on_outcome(True), lambda _reason: on_outcome(False)))

    def stop_worker(self) -> None:
        """The next job starts a new one, which finds newly installed packages."""
        self._prompts.cancel()
        self._runner.stop()

    def _on_device(self, device: str) -> None:
        self._device = device
        self.changed.emit()
