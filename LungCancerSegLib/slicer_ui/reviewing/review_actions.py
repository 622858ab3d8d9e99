"""Moving through the list and deciding on it. `order` holds the keys as the user has sorted them."""

from collections.abc import Sequence

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.record import Reason
from LungCancerSegLib.slicer_ui.mrml import segment_editor, views
from LungCancerSegLib.slicer_ui.mrml.geometry import to_world_ras
from LungCancerSegLib.slicer_ui.panel.repeats import drop_repeats
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview


def selected(opened: OpenReview) -> Entry:
    if not opened.selected_entries:
        raise InputError(_("Select a candidate first."))
    return opened.selected_entries[0]


def show(opened: OpenReview, keys: Sequence[str]) -> None:
    """Selects those that are listed, and zooms to a single one."""
    entries = [entry for entry in opened.listing.listed if entry.key in keys]
    if entries:
        opened.selected = [entry.key for entry in entries]
    if len(entries) == 1:
        if opened.segmentation_node:
            opened.segmentation_node.SetDisplayVisibility(True)
        views.zoom_to(opened.ct_node, entries[0].mask)


def look_at(opened: OpenReview, point_lps_mm: Sequence[float] | None, keys: Sequence[str]) -> None:
    """Selects the last of the entries, which in a pair is the smaller, and centres the views on the point."""
    show(opened, keys[-1:])
    if point_lps_mm:
        views.show_ct(opened.ct_node)
        slicer.modules.markups.logic().JumpSlicesToLocation(*to_world_ras(opened.ct_node, point_lps_mm), True)


def select(opened: OpenReview, keys: Sequence[str]) -> None:
    show(opened, [opened.review.listed(key).key for key in keys])


def step(opened: OpenReview, rows: int, order: Sequence[str]) -> None:
    """With nothing selected, it goes to the first row."""
    order = _completed(opened, order)
    if order and not opened.selected:
        show(opened, order[:1])
    else:
        show(opened, [order[(order.index(selected(opened).key) + rows) % len(order)]])


def accept(opened: OpenReview, order: Sequence[str]) -> None:
    first = selected(opened)
    for entry in opened.selected_entries:
        opened.review.accept(entry.key)
    _advance(opened, first.key, order)


def reject(opened: OpenReview, order: Sequence[str]) -> None:
    first = selected(opened)
    opened.review.reject([entry.key for entry in opened.selected_entries])
    _advance(opened, first.key, order)


def accepted_names(opened: OpenReview) -> str:
    """Of the selected contours. Empty if none of them is accepted."""
    return ", ".join(entry.name for entry in opened.selected_entries if entry.state == "accepted")


def give_reason(opened: OpenReview, reason: Reason, keys: Sequence[str]) -> None:
    entries = [opened.review.listed(key) for key in keys or opened.selected]
    if not entries or any(entry.state != "rejected" for entry in entries):
        raise InputError(_("Select a rejected candidate first."))
    opened.review.reject([entry.key for entry in entries], reason)


def edit(opened: OpenReview) -> None:
    views.show_ct(opened.ct_node)
    key = selected(opened).key
    segment_editor.open_on(opened.segmentation_node, opened.ct_node, key)
    # Remove selects another contour, which the second half of a double click would remove too.
    editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
    drop_repeats(editor.findChild(qt.QWidget, "RemoveSegmentButton"))


def draw(opened: OpenReview) -> None:
    opened.selected = [opened.review.add_drawn()]
    opened.publish()
    edit(opened)


def _advance(opened: OpenReview, key: str, order: Sequence[str]) -> None:
    """To the next pending candidate. After the last, the selection stays, so that another press harms nothing."""
    if following := opened.review.next_pending(key, _completed(opened, order)):
        show(opened, [following])


def _completed(opened: OpenReview, order: Sequence[str]) -> list[str]:
    listed = [entry.key for entry in opened.listing.listed]
    return [key for key in dict.fromkeys([*order, *listed]) if key in listed]
