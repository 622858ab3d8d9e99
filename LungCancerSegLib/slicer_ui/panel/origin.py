"""Where the candidates came from, and who is reviewing them."""

from datetime import datetime

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.panel.table import EARLIER_MARK
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class OriginSection(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD)
        self._origin = widgets.small(widgets.paragraph("origin"))
        reviewer = qt.QLineEdit(settings.reviewer())
        reviewer.objectName, reviewer.toolTip = "reviewer", _("Recorded with each decision from now on.")
        reviewer.connect("textEdited(QString)", lambda name: settings.write("Reviewer", name.strip()))
        self.widget = widgets.column(widgets.row(widgets.label(_("Reviewer")), (reviewer, 1)), self._origin)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = opened is not None
        self._origin.text = _origin(opened.listing) if opened else ""
        self._origin.visible = bool(self._origin.text)


def _origin(listing: Listing) -> str:
    run = listing.last_search
    if run is None:
        return ""
    time = datetime.fromisoformat(run.time).strftime("%Y-%m-%d %H:%M")
    lines = [_("{time}, {model} model, {device}.").format(model=run.model_name, device=run.device, time=time)]
    if run.hidden_specks:
        hidden = _("Hidden specks under {floor:g} cm³: {count}.")
        lines.append(hidden.format(floor=run.min_volume_cm3, count=run.hidden_specks))
    if any(listing.origin(entry) == "earlier search" for entry in listing.listed):
        lines.append(_("{mark} Kept from an earlier run.").format(mark=EARLIER_MARK))
    return " ".join(lines)
