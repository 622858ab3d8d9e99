"""What the buttons and keys of the review do to the open case."""

from collections.abc import Callable, Sequence

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.naming import Role
from LungCancerSegLib.slicer_ui import views
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.session import Session


class Decider:
    """`order` gives the keys as the table shows them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.order: Callable[[Case], list[str]] = lambda case: [entry.key for entry in case.listing.listed]

    def select(self, keys: Sequence[str]) -> None:
        self._session.act(lambda case: _show(case, keys))

    def step(self, rows: int) -> None:
        def step(case: Case) -> None:
            order = self.order(case)
            _show(case, [order[(order.index(_current(case).key) + rows) % len(order)]])

        self._session.act(step)

    def accept(self) -> None:
        def accept(case: Case) -> None:
            last = _current(case)
            for entry in case.selected_entries:
                case.review.accept(entry.key)
            self._advance(case, last.key)

        self._session.act(accept)

    def reject(self) -> None:
        def reject(case: Case) -> None:
            last = _current(case)
            case.review.reject([entry.key for entry in case.selected_entries])
            self._advance(case, last.key)

        self._session.act(reject)

    def undo(self) -> None:
        self._session.act(lambda case: _show(case, [case.review.history.undo()]))

    def redo(self) -> None:
        self._session.act(lambda case: _show(case, [case.review.history.redo()]))

    def set_role(self, role: Role) -> None:
        self._session.act(lambda case: case.review.set_role(_current(case).key, role))

    def set_name(self, key: str, name: str) -> bool:
        return self._session.act(lambda case: case.review.set_name(key, name))

    def set_threshold(self, percent: int) -> None:
        self._session.act(lambda case: case.review.set_threshold(_current(case).key, percent))

    def revert(self) -> None:
        self._session.act(lambda case: case.review.revert(_current(case).key))

    def merge(self) -> None:
        self._session.act(lambda case: _show(case, [case.review.merge(case.selected)]))

    def edit(self) -> None:
        self._session.act(_open_editor)

    def draw(self, case: Case) -> None:
        case.selected = [case.review.add_drawn()]
        case.publish()
        _open_editor(case)

    def _advance(self, case: Case, key: str) -> None:
        """To the next pending candidate. After the last rejection, back to what was accepted."""
        accepted = [entry.key for entry in case.listing.in_state("accepted")]
        if following := case.review.next_pending(key, self.order(case)):
            _show(case, [following])
        elif key not in accepted:
            _show(case, accepted[:1])


def _current(case: Case) -> Entry:
    if not case.selected_entries:
        raise InputError(_("Select a candidate first."))
    return case.selected_entries[0]


def _show(case: Case, keys: Sequence[str]) -> None:
    entries = [entry for entry in case.listing.listed if entry.key in keys]
    if entries:
        case.selected = [entry.key for entry in entries]
    if len(entries) == 1:
        views.show_only(case.mirror.node)
        views.centre_on(case.ct_node, entries[0].mask)


def _open_editor(case: Case) -> None:
    views.show_ct(case.ct_node)
    views.open_segment_editor(case.mirror.node, case.ct_node, _current(case).key)
