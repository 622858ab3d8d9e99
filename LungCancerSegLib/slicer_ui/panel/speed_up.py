"""The offer of a faster back end. It appears with the first run, and the run does not wait for it."""

from collections.abc import Callable

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.install import gpu_setup, packages
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

GPU_ACTION = _("Set up the GPU…")
GPU_REASON = _(
    "This computer's NVIDIA card is not in use. It needs a suitable PyTorch and MONAI (about 3 GB). "
    "Until then the CPU does the work."
)


class SpeedUp(Section):
    """Offers the GPU until a trial convolution passes on it."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.JOB | Changed.MODEL)
        self._trial_failed = False
        self._look_at_packages()
        reason = widgets.paragraph("speedUpReason")
        widgets.show_banner(reason, GPU_REASON, "plain")
        self._accept = widgets.button("speedUp", GPU_ACTION, "", self.set_up_gpu)
        decline = widgets.button("notNow", _("Not now"), _("It stays under Model and device."), self._decline)
        self.widget = widgets.column(reason, widgets.row(self._accept, decline))

    @property
    def offers_gpu(self) -> bool:
        return self._has_card and (self._trial_failed or not self._has_gpu_packages)

    def refresh(self, opened: OpenReview | None) -> None:
        activity = self._logic.activity
        has_run = bool(opened and (opened.listing.runs or (activity and activity.review is opened)))
        self.widget.visible = self.offers_gpu and has_run and not settings.read("SpeedUpOffered")
        self._accept.enabled = activity is None

    def try_gpu(self) -> None:
        """Not for a user who has chosen the CPU, since loading torch would delay their first run."""
        if self._has_card and self._has_gpu_packages and (settings.device() != "cpu" or self._trial_failed):
            self._logic.try_gpu(self._on_trial)

    def set_up_gpu(self) -> None:
        self._install(lambda: gpu_setup.install(self._trial_failed))

    def set_up_cpu(self) -> None:
        self._install(lambda: packages.install(packages.fast_cpu()))

    def _install(self, install: Callable[[], None]) -> None:
        """The worker goes first, because Windows cannot replace a library that is in use."""
        self._logic.stop_worker()
        try:
            install()
        except InputError as error:
            self._logic.say(str(error), "warning")
        self._look_at_packages()
        self._logic.stop_worker()
        self._logic.warm_up()
        self.try_gpu()
        self._logic.events.send(Changed.MODEL)

    def _look_at_packages(self) -> None:
        self._has_card = gpu_setup.has_nvidia_card()
        self._has_gpu_packages = self._has_card and packages.are_installed(gpu_setup.PACKAGES)
        self.offers_cpu = not packages.are_installed(packages.fast_cpu())

    def _on_trial(self, passed: bool) -> None:
        self._trial_failed = not passed
        self._logic.events.send(Changed.MODEL)

    def _decline(self) -> None:
        settings.write("SpeedUpOffered", "yes")
        self._logic.events.send(Changed.MODEL)
