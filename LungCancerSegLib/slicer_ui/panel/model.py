"""Choosing the model and the device."""

import sys
from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.networks.catalogue import CARD_FILE
from LungCancerSegLib.slicer_ui import settings
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.logic import Logic
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.speed_up import SpeedUp
from LungCancerSegLib.worker import jobs

_DEVICES = {"auto": _("Automatic"), "cpu": _("CPU")} | ({} if sys.platform == "darwin" else {"cuda": _("NVIDIA GPU")})
_CARD_PIXELS = 260
_MOST_CARD_BYTES = 100_000


class ModelSection:
    def __init__(self, logic: Logic, speed_up: SpeedUp) -> None:
        self._logic, self._speed_up = logic, speed_up
        self._model = widgets.combo("model", partial(self._choose, "Model"))
        self._device = widgets.combo("device", partial(self._choose, "Device"))
        self._add = widgets.button("addModel", _("Add from folder…"), _("A trained or imported model."), self._ask)
        self._in_use = widgets.small(widgets.paragraph("deviceInUse"))
        self._installs = {
            kind: widgets.button(f"{kind}SetUp", offer.action, offer.reason, partial(speed_up.install, kind))
            for kind, offer in speed_up.offers.items()
        }
        self._card = qt.QTextBrowser()
        self._card.objectName, self._card.openLinks = "card", False
        self._card.setFixedHeight(_CARD_PIXELS)
        body = widgets.column(
            widgets.row(widgets.label(_("Model")), (self._model, 1), self._add),
            widgets.row(widgets.label(_("Device")), (self._device, 1), (self._in_use, 1)),
            *self._installs.values(),
            self._card,
        )
        self.widget = widgets.section("models", _("Model and device"), body, collapsed=True)
        self._show_choice()

    def refresh(self, _case: Case | None) -> None:
        idle = self._logic.work.activity is None
        self._model.enabled = self._device.enabled = self._add.enabled = idle
        self._in_use.text = self._logic.finder.device
        for kind, button in self._installs.items():
            button.visible, button.enabled = kind in self._speed_up.offers, idle

    def _show_choice(self) -> None:
        folders = settings.models()
        names = {
            key: key if key == folder.name else f"{folder.name} ({folder.parent})" for key, folder in folders.items()
        }
        widgets.fill_combo(self._model, names, settings.model())
        widgets.fill_combo(self._device, _DEVICES, settings.device())
        self._card.markdown = _card(folders[settings.model()])

    def _choose(self, setting: settings.Key, value: str) -> None:
        settings.write(setting, value)
        self._show_choice()
        self._logic.finder.warm_up()
        self._logic.session.announce()

    def _ask(self) -> None:
        if folder := widgets.ask_folder(_("Choose the model's folder")):
            self._logic.work.start(jobs.CheckModel(folder), _("Checking the model"), partial(self._added, folder))

    def _added(self, folder: str, name: str) -> None:
        settings.add_model(folder)
        self._choose("Model", folder)
        self._logic.session.say(_("The next run will use the model {name}.").format(name=name), "good")


def _card(folder: Path) -> str:
    """Without HTML and pictures, whose addresses could name another computer."""
    try:
        with (folder / CARD_FILE).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MOST_CARD_BYTES).replace("<", "&lt;").replace("![", "[")
    except OSError:
        return _("This model has no card ({file}).").format(file=CARD_FILE)
