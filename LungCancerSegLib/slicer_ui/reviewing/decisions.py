"""Moving through the list of contours, and deciding on them. `order` holds the keys as the user has sorted them.

Each function is run inside a change of the review.
"""

from collections.abc import Sequence

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.record import Reason
from LungCancerSegLib.slicer_ui.mrml import segment_editor, views
from LungCancerSegLib.slicer_ui.mrml.geometry import to_world_ras
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


def look_at(opened: OpenReview, point_lps_mm: Sequence[float] | None, keys: Sequence[str]) -> None:
    """Selects the last of the entries, which in a pair is the smaller, and centres the views on the point."""
    opened.show(keys[-1:])
    if point_lps_mm:
        views.show_ct(opened.ct_node)
        slicer.modules.markups.logic().JumpSlicesToLocation(*to_world_ras(opened.ct_node, point_lps_mm), True)


def step(opened: OpenReview, rows: int, order: Sequence[str]) -> None:
    """Moves the selection by so many rows. With nothing selected, it goes to the first."""
    order = _completed(opened, order)
    if order and not opened.selected:
        opened.show(order[:1])
    else:
        opened.show([order[(order.index(opened.selected_entry().key) + rows) % len(order)]])


def accept(opened: OpenReview, order: Sequence[str]) -> None:
    first = opened.selected_entry()
    for entry in opened.selected_entries:
        opened.review.accept(entry.key)
    _advance(opened, first.key, order)


def reject(opened: OpenReview, order: Sequence[str]) -> None:
    first = opened.selected_entry()
    opened.review.reject([entry.key for entry in opened.selected_entries])
    _advance(opened, first.key, order)


def accepted_names(opened: OpenReview) -> str:
    """The names of the selected contours that are accepted, as one text."""
    return ", ".join(entry.name for entry in opened.selected_entries if entry.state == "accepted")


def give_reason(opened: OpenReview, reason: Reason, keys: Sequence[str]) -> None:
    entries = [opened.review.listed(key) for key in keys or opened.selected]
    if not entries or any(entry.state != "rejected" for entry in entries):
        raise InputError(_("Select a rejected candidate first."))
    opened.review.reject([entry.key for entry in entries], reason)


def edit(opened: OpenReview) -> None:
    views.show_ct(opened.ct_node)
    key = opened.selected_entry().key
    segment_editor.open_on(opened.segmentation_node, opened.ct_node, key)


def draw(opened: OpenReview) -> None:
    opened.selected = [opened.review.add_drawn()]
    opened.publish()
    edit(opened)


def _advance(opened: OpenReview, key: str, order: Sequence[str]) -> None:
    """Selects the next pending contour. After the last, the selection stays, so that another press harms nothing."""
    if following := opened.review.next_pending(key, _completed(opened, order)):
        opened.show([following])


def _completed(opened: OpenReview, order: Sequence[str]) -> list[str]:
    listed = [entry.key for entry in opened.listing.listed]
    return [key for key in dict.fromkeys([*order, *listed]) if key in listed]
