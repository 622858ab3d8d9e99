"""The offer of a faster back end. It appears with the first run, and the run does not wait for it."""

from collections.abc import Callable
from dataclasses import dataclass

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui import packages, settings
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets


@dataclass(frozen=True)
class Offer:
    action: str
    reason: str
    install: Callable[[], None]


class SpeedUp:
    """`offers` holds what is not installed yet, the GPU first."""

    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self.offers = _open_offers()
        self._reason = widgets.paragraph("speedUpReason")
        self._accept = widgets.button("speedUp", "", "", lambda: self.install("gpu"))
        decline = widgets.button("notNow", _("Not now"), _("It stays under Model and device."), self._decline)
        self.widget = widgets.column(self._reason, widgets.row(self._accept, decline))

    def refresh(self, case: Case | None) -> None:
        activity = self._logic.work.activity
        has_run = bool(case and (case.listing.runs or (activity and activity.case is case)))
        offer = self.offers.get("gpu") if has_run and not settings.read("SpeedUpOffered") else None
        self.widget.visible = offer is not None
        if offer:
            widgets.show_banner(self._reason, offer.reason, "plain")
            self._accept.text, self._accept.enabled = offer.action, activity is None

    def install(self, kind: str) -> None:
        """The worker goes first, because Windows cannot replace a library that is in use."""
        self._logic.work.stop()
        try:
            self.offers[kind].install()
        except InputError as error:
            self._logic.session.say(str(error), "warning")
        self.offers = _open_offers()
        self._logic.work.stop()
        self._logic.finder.warm_up()
        self._logic.session.announce()

    def _decline(self) -> None:
        settings.write("SpeedUpOffered", "yes")
        self._logic.session.announce()


def _open_offers() -> dict[str, Offer]:
    offers = {}
    if packages.has_nvidia_card() and not packages.are_installed(packages.GPU):
        reason = _(
            "This computer has an NVIDIA card. To use it, install PyTorch and MONAI (about 3 GB). "
            "Until then the CPU does the work."
        )
        offers["gpu"] = Offer(_("Set up the GPU…"), reason, packages.install_for_gpu)
    if not packages.are_installed(packages.FAST_CPU):
        reason = _("Installs OpenVINO (under 100 MB), which makes runs on the CPU faster.")
        offers["cpu"] = Offer(_("Speed up the CPU…"), reason, lambda: packages.install(packages.FAST_CPU))
    return offers
