"""The panel's root: an offer to install what is missing, then the panel itself.

Nothing that is imported at the top may need a package that Slicer does not bundle.
"""

from typing import TYPE_CHECKING

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.install import packages
from LungCancerSegLib.slicer_ui.panel import widgets

if TYPE_CHECKING:
    from LungCancerSegLib.slicer_ui.panel.sections import Sections

_NARROWEST_PIXELS = 340


class Panel:
    def __init__(self) -> None:
        self.sections: Sections | None = None
        self._message = widgets.paragraph("setupMessage")
        self._message.hide()
        welcome = _(
            "LungCancerSeg needs Python packages that Slicer does not include: onnxruntime, msgspec, nibabel and, "
            "on Windows and Linux, openvino. That is about 90 MB from pypi.org. "
            "Slicer's own packages are not changed.\n\n"
            "After that it works offline, and your images never leave this computer. It is for research use only."
        )
        install = widgets.button(
            "install", _("Install…"), _("Slicer asks once more before it installs."), self._install
        )
        self._setup = widgets.column(
            widgets.paragraph("welcome", welcome), widgets.filled(install, widgets.BLUE), self._message
        )
        self._setup.layout().addStretch(1)
        self.widget = widgets.column(self._setup)
        # Slicer makes the panel as large as a module would like to be. This one takes whatever room there is.
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Expanding)
        self.widget.layout().setContentsMargins(6, 0, 2, 2)
        self.widget.setMinimumWidth(_NARROWEST_PIXELS)
        self._build_if_ready()

    def enter(self) -> None:
        self._build_if_ready()
        if self.sections:
            self.sections.enter()

    def exit(self) -> None:
        if self.sections:
            self.sections.exit()

    def close(self) -> None:
        if self.sections:
            self.sections.close()

    def _install(self) -> None:
        try:
            packages.install_for_first_use()
        except InputError as error:
            widgets.show_banner(self._message, str(error), "error")
        self.enter()

    def _build_if_ready(self) -> None:
        if self.sections is None and packages.are_installed(packages.required()):
            from LungCancerSegLib.slicer_ui.panel.sections import Sections

            self.sections = Sections()
            self._setup.hide()
            self.widget.layout().addWidget(self.sections.widget)
