"""Who reviews which model's candidates, and what they may say about its work. None of it is required."""

from datetime import datetime
from typing import cast

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.review.effort import rating_of
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.record import RATINGS, REASONS, Rating, Reason
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


class CommissioningOptions(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION)
        self._opened: OpenReview | None = None
        self._rejected: set[str] = set()
        self._last_rejected: list[str] = []
        self._subjects: list[str] = []
        self._rating = self.combo("rating", lambda rating: panel.logic.rate(cast(Rating, rating) or None))
        self._rating.toolTip = _("Optional: how usable the model's output was, for commissioning.")
        self._reason = self.combo("reason", self._give_reason)
        self._reason.toolTip = _("Optional: why you rejected the selected candidate, or else the last one.")
        reviewer = qt.QLineEdit(settings.reviewer())
        reviewer.objectName, reviewer.toolTip = "reviewer", _("Recorded with each decision from now on.")
        reviewer.connect("textEdited(QString)", lambda name: settings.write("Reviewer", name.strip()))
        self._origin = panel.theme.quiet(widgets.small(widgets.paragraph("origin")))
        who = widgets.row(widgets.label(_("Reviewer")), (reviewer, 1))
        self.widget = widgets.group(_("For the record"), who, self._rating, self._reason, self._origin)

    def refresh(self, opened: OpenReview | None) -> None:
        subjects = self._follow_rejections(opened)
        self._subjects = [entry.key for entry in subjects]
        has_run = bool(opened and any(image.runs for image in opened.record.images.values()))
        self._rating.visible = self._reason.visible = has_run
        self._origin.text = _origin(opened.listing) if opened else ""
        self._origin.visible = bool(self._origin.text)
        if opened is None:
            return
        rating = rating_of(opened.record.images.values())
        unrated = _("Not rated") if rating else _("Rate the model…")
        widgets.fill_combo(self._rating, dict([("", unrated), *RATINGS.items()]), rating or "")
        self._reason.enabled = bool(subjects)
        names = ", ".join(entry.label for entry in subjects)
        reasons = {entry.reason for entry in subjects}
        reason = reasons.pop() if len(reasons) == 1 else None
        question = _("Why reject {names}?").format(names=names) if subjects else _("Reason for rejecting…")
        texts: dict[str, str] = {key: f"{names}: {text}" if key == reason else text for key, text in REASONS.items()}
        widgets.fill_combo(self._reason, {**({} if reason else {"": question}), **texts}, reason or "")

    def _follow_rejections(self, opened: OpenReview | None) -> list[Entry]:
        """The contours that a reason is for: the selected rejected ones, or else the last, since Reject moves on."""
        rejected = opened.listing.in_state("rejected") if opened else []
        keys = {entry.key for entry in rejected}
        if opened is not self._opened:
            self._last_rejected = []
        elif keys - self._rejected:
            self._last_rejected = list(keys - self._rejected)
        self._opened, self._rejected = opened, keys
        selected = [entry for entry in rejected if opened and entry.key in opened.selected]
        return selected or [entry for entry in rejected if entry.key in self._last_rejected]

    def _give_reason(self, reason: str) -> None:
        if reason:
            self._logic.give_reason(cast(Reason, reason), self._subjects)


def _origin(listing: Listing) -> str:
    run = listing.last_search
    if run is None:
        return ""
    time = datetime.fromisoformat(run.time).strftime("%Y-%m-%d %H:%M")
    lines = [_("{time}, {model} model, {device}.").format(model=run.model_name, device=run.device, time=time)]
    if run.hidden_specks:
        hidden = _("Hidden specks under {floor:g} cm³: {count}.")
        lines.append(hidden.format(floor=run.min_volume_cm3, count=run.hidden_specks))
    return " ".join(lines)
