"""Choosing the model and the device, and the offer of a faster back end."""

import itertools
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.catalogue import CARD_FILE
from LungCancerSegLib.slicer_ui.install import gpu_setup, packages
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_DEVICES = {"auto": _("Automatic"), "cpu": _("CPU")} | ({} if sys.platform == "darwin" else {"cuda": _("NVIDIA GPU")})
_CARD_PIXELS = 300
_MOST_CHARACTERS = 100_000
_CODE_INDENT = "    "
_COMMENT = re.compile(r"^<!--.*-->$", re.MULTILINE)
_GPU_TITLE = _("Set up the GPU…")
_GPU_REASON = _(
    "This computer's NVIDIA card is not in use. It needs a suitable PyTorch and MONAI (about 3 GB). "
    "Until then the CPU does the work."
)


class SpeedUp(Section):
    """Offers the GPU from the first run on, until a trial convolution passes on it. The run does not wait."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.JOB | Changed.MODEL)
        self._trial_failed = False
        self._look_at_packages()
        self._reason = panel.steps.message("speedUpReason", "review")
        self._accept = widgets.button("speedUp", _GPU_TITLE, "", self.set_up_gpu)
        decline = widgets.button("notNow", _("Not now"), _("It stays under Options."), self._decline)
        self.widget = widgets.row(self._accept, decline)

    @property
    def offers_gpu(self) -> bool:
        return self._has_card and (self._trial_failed or not self._has_gpu_packages)

    def refresh(self, opened: OpenReview | None) -> None:
        activity = self._logic.activity
        has_run = bool(opened and (opened.listing.runs or (activity and activity.review is opened)))
        self.widget.visible = is_offered = self.offers_gpu and has_run and not settings.read("SpeedUpOffered")
        widgets.show_banner(self._reason, _GPU_REASON if is_offered else "", "plain")
        self._accept.enabled = activity is None

    def try_gpu(self) -> None:
        """Starts the trial, unless the user has chosen the CPU: loading torch would delay their first run."""
        if self._has_card and self._has_gpu_packages and (settings.device() != "cpu" or self._trial_failed):
            self._logic.try_gpu(self._on_trial)

    def set_up_gpu(self) -> None:
        self._install(lambda: gpu_setup.install(self._trial_failed))

    def set_up_cpu(self) -> None:
        self._install(lambda: packages.install(packages.fast_cpu()))

    def _install(self, install: Callable[[], None]) -> None:
        """Stops the worker and installs, because Windows cannot replace a library that is in use."""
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


class ModelOptions(Section):
    def __init__(self, panel: PanelContext, speed_up: SpeedUp) -> None:
        super().__init__(panel, Changed.JOB | Changed.WORKLIST | Changed.MODEL)
        self._speed_up = speed_up
        self._shown: tuple[str, str] | None = None
        self._model = widgets.combo("model", partial(self._choose, "Model"))
        self._device = widgets.combo("device", partial(self._choose, "Device"))
        self._add = self.button("addModel", panel.logic.add_model, self._ask)
        self._in_use = widgets.small(widgets.paragraph("deviceInUse"))
        self._gpu = widgets.button("gpuSetUp", _GPU_TITLE, _GPU_REASON, speed_up.set_up_gpu)
        cpu_tip = _("Installs OpenVINO (about 60 MB), which makes runs on the CPU faster.")
        self._cpu = widgets.button("cpuSetUp", _("Speed up the CPU…"), cpu_tip, speed_up.set_up_cpu)
        again_tip = _("Searches the whole CT with the chosen model. Whatever you have decided or edited is kept.")
        self._again = self.button("runAgain", panel.logic.run.shown_as(_("Run again"), again_tip), self._run_again)
        self._card = qt.QTextBrowser()
        self._card.objectName, self._card.openLinks = "card", False
        self._card.setFixedHeight(_CARD_PIXELS)
        self.widget = widgets.group(
            _("Model and device"),
            widgets.row(widgets.label(_("Model")), (self._model, 1), self._add),
            widgets.row(widgets.label(_("Device")), (self._device, 1), (self._in_use, 1)),
            self._again,
            self._gpu,
            self._cpu,
            self._card,
        )

    def refresh(self, _opened: OpenReview | None) -> None:
        for widget in (self._model, self._device, self._gpu, self._cpu):
            widget.enabled = self._logic.activity is None
        self._in_use.text = self._logic.device
        self._gpu.visible, self._cpu.visible = self._speed_up.offers_gpu, self._speed_up.offers_cpu
        chosen = settings.read("Model"), settings.device()
        if chosen != self._shown:
            self._shown = chosen
            self._show_choice(settings.models())

    def _show_choice(self, folders: dict[str, Path]) -> None:
        names = {
            key: key if key == folder.name else f"{folder.name} ({folder.parent})" for key, folder in folders.items()
        }
        widgets.fill_combo(self._model, names, settings.model())
        widgets.fill_combo(self._device, _DEVICES, settings.device())
        self._card.markdown = narrow_card(folders[settings.model()])

    def _choose(self, setting: settings.Key, value: str) -> None:
        settings.write(setting, value)
        self._logic.warm_up()
        self._speed_up.try_gpu()

    def _run_again(self) -> None:
        self._steps.show("review")
        self._logic.run()

    def _ask(self) -> None:
        if folder := widgets.ask_folder(_("Choose the model's folder")):
            self._logic.add_model(folder)


def narrow_card(folder: Path) -> str:
    """The model's card as narrow Markdown, without HTML and pictures, whose addresses could name another computer."""
    try:
        with (folder / CARD_FILE).open(encoding="utf-8-sig", errors="replace") as file:
            text = _COMMENT.sub("", file.read(_MOST_CHARACTERS)).replace("<", "&lt;").replace("![", "[")
    except OSError:
        return _("This model has no card ({file}).").format(file=CARD_FILE)
    blocks = itertools.groupby(text.splitlines(), key=lambda line: line.startswith("|"))
    return "\n".join(
        line for is_table, lines in blocks for line in (_as_lists(list(lines)) if is_table else map(_wrappable, lines))
    )


def _as_lists(table: list[str]) -> Iterator[str]:
    """Turns each row into a list, with the table's headings before its values."""
    headings, *rows = ([cell.strip() for cell in line.strip().strip("|").split("|")] for line in table)
    for first, *values in rows[1:]:
        yield from ("", f"**{first}**" if first else "", "")
        yield from (f"- {heading}: {value}" for heading, value in zip(headings[1:], values, strict=False))


def _wrappable(line: str) -> str:
    """Turns a line of a code block, which Qt does not wrap, into inline code."""
    if line.startswith("```"):
        return ""
    return f"\n`{line.strip()}`\n" if line.startswith(_CODE_INDENT) and line.strip() else line
