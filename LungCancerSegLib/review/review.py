"""The rules of a review. Each public method that changes it is one step of its history."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import mask_on, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review import naming
from LungCancerSegLib.review.contours import contour_at, same_voxels
from LungCancerSegLib.review.history import History
from LungCancerSegLib.review.record import Entry, Finding, Fingerprint, Record, Run, now

_SAME_FINDING_DICE = 0.99


class Review:
    def __init__(self, ct: Volume, record: Record | None = None, reviewer: str = "") -> None:
        self.ct = ct
        self.reviewer = reviewer
        self.history = History(record or Record(Fingerprint.of(ct)))

    @property
    def record(self) -> Record:
        return self.history.state

    def add_run(self, run: Run) -> list[str]:
        """Lists the run's findings as pending, and returns their keys in its order.

        A search replaces only the candidates of earlier searches that nobody has touched.
        A finding that is already listed keeps its entry, with its decision and its edits.
        """
        before = self.record
        entries = [entry for entry in before.entries if run.click_lps_mm or not self._is_untouched(entry)]
        known = [(finding, entry.key) for entry in entries if entry.is_listed for finding in before.findings(entry)]
        keys = []
        for index, finding in enumerate(run.findings):
            key = next((key for other, key in known if _same_finding(finding, other)), None)
            if key is None:
                key, number, title = _next_identity(entries)
                source = (len(before.runs), index)
                entries.append(Entry(key, number, title, finding.mask, finding.measurements, (source,)))
            keys.append(key)
        titles = {entry.key: entry.title for entry in entries}
        run = replace(run, warnings=_retitled(run.warnings, [titles[key] for key in keys]))
        after = replace(before, runs=(*before.runs, run), entries=tuple(entries))
        if before.runs or before.entries or run.click_lps_mm or self.history.can_redo:
            self.history.commit(after, keys[0] if keys else "")
        else:
            self.history = History(after)
        return keys

    def add_drawn(self, key: str = "", title: str = "", mask: Volume | None = None) -> str:
        """Lists a contour that a person has drawn, or is about to."""
        free_key, number, free_title = _next_identity(self.record.entries)
        mask = union([mask] if mask else [], self.ct.grid)
        entry = Entry(key or free_key, number, title or free_title, mask, measure(mask, self.ct, None))
        self._commit([self._redrawn(entry, mask, hand_edited=True)])
        return entry.key

    def accept(self, key: str) -> None:
        entry = self._listed(key)
        if not entry.mask.array.any():
            raise InputError(f"{entry.label} is empty. Draw it in Segment Editor first.")
        if entry.state != "accepted":
            self._commit([self._signed(entry, state="accepted", name=self.name_if_accepted(entry))])

    def reject(self, keys: Iterable[str]) -> None:
        self._commit([self._signed(e, state="rejected") for e in map(self._listed, keys) if e.state != "rejected"])

    def delete(self, keys: Iterable[str]) -> None:
        """They leave the list, and stay in the record."""
        self._commit([self._signed(self._listed(key), state="deleted") for key in keys])

    def name_if_accepted(self, entry: Entry) -> str:
        return naming.free_name(entry.role, entry.name, self._names_beside(entry))

    def set_role(self, key: str, role: naming.Role) -> None:
        """A standard name follows the role; a name of the user's own stays."""
        entry = self._listed(key)
        if role != entry.role:
            entry = replace(entry, role=role, name="" if naming.is_standard(entry.name) else entry.name)
            self._commit([replace(entry, name=self.name_if_accepted(entry)) if entry.state == "accepted" else entry])

    def set_name(self, key: str, name: str) -> None:
        entry, name = self._listed(key), name.strip()
        if name != self.name_if_accepted(entry):
            naming.check_name(name, self._names_beside(entry))
            self._commit([replace(entry, name=name)])

    def set_label(self, key: str, label: str) -> None:
        """Changes what the entry goes by now: its name if it is accepted, else its title.

        Segment Editor's own undo brings back earlier labels, which must not make a contour look decided.
        """
        entry = self._listed(key)
        if entry.state == "accepted":
            self.set_name(key, label)
        elif (title := label.removesuffix(" (rejected)").strip()) not in ("", entry.name, entry.title):
            self._commit([replace(entry, title=title)])

    def set_threshold(self, key: str, percent: int) -> None:
        entry = self._listed(key)
        if entry.hand_edited:
            raise InputError(f"{entry.label} was edited by hand, and the slider would replace that. Revert it first.")
        at_model = percent == self.record.model_threshold_percent(entry)
        speck_cm3 = max(run.min_volume_cm3 for run in self.record.runs)
        findings = self.record.findings(entry)
        parts = [f.mask if at_model else contour_at(f.percent, f.mask, percent, speck_cm3) for f in findings]
        mask = union(parts, self.ct.grid)
        if not mask.array.any():
            raise InputError(f"Nothing would be left of {entry.label}. If it is no tumour, reject it.")
        self._commit([self._redrawn(entry, mask, threshold_percent=None if at_model else percent)], ("slider", key))

    def edit(self, key: str, mask: Volume) -> None:
        """Takes over a contour as a person left it. One that was deleted or merged is listed again."""
        entry = self.record.entry(key)
        assert entry is not None
        mask = mask_on(mask, self.ct.grid)
        if not same_voxels(entry.mask, mask):
            self._commit([self._redrawn(entry, mask, hand_edited=True)])
        elif not entry.is_listed:
            self._commit([self._redrawn(entry, mask)])

    def revert(self, key: str) -> None:
        """Back to the model's contour."""
        entry = self._listed(key)
        if not entry.sources:
            raise InputError(f"{entry.label} was drawn by hand, so the model has no contour to go back to.")
        self._commit([self._redrawn(entry, self.record.model_mask(entry), hand_edited=False, threshold_percent=None)])

    def merge(self, keys: Sequence[str]) -> str:
        """The largest takes in the others, and is pending. Returns its key."""
        parts = [entry for entry in self.record.listed if entry.key in keys]
        if len(parts) < 2:
            raise InputError("Select two or more candidates to merge, with Ctrl or Shift held down.")
        merged = self._redrawn(
            parts[0],
            union([part.mask for part in parts], self.ct.grid),
            sources=tuple(source for part in parts for source in part.sources),
            hand_edited=any(part.hand_edited for part in parts),
            threshold_percent=next((part.threshold_percent for part in parts if part.threshold_percent), None),
            state="pending",
        )
        self._commit([merged, *(self._signed(part, state="merged") for part in parts[1:])])
        return merged.key

    def next_pending(self, key: str, order: Sequence[str]) -> str | None:
        """The first pending entry after `key` in the order shown, going round."""
        start = order.index(key) + 1
        return next((k for k in [*order[start:], *order[:start]] if self._listed(k).state == "pending"), None)

    def _listed(self, key: str) -> Entry:
        entry = self.record.entry(key)
        if entry is None or not entry.is_listed:
            raise InputError("That candidate is no longer listed. Select another.")
        return entry

    def _is_untouched(self, entry: Entry) -> bool:
        from_search = self.record.origin(entry) in ("search", "earlier search")
        return from_search and not (entry.time or entry.name or entry.role != "primary")

    def _names_beside(self, entry: Entry) -> list[str]:
        return [other.name for other in self.record.in_state("accepted") if other.key != entry.key]

    def _signed(self, entry: Entry, **changes: Any) -> Entry:
        return replace(entry, reviewer=self.reviewer, time=now(), **changes)

    def _redrawn(self, entry: Entry, mask: Volume, **changes: Any) -> Entry:
        """An acceptance holds only for the contour that was accepted."""
        changes.setdefault("state", "rejected" if entry.state == "rejected" else "pending")
        return self._signed(entry, mask=mask, measurements=measure(mask, self.ct, self.record.midline_x_mm), **changes)

    def _commit(self, changed: Sequence[Entry], gesture: object = None) -> None:
        if changed:
            entries = {entry.key: entry for entry in (*self.record.entries, *changed)}
            self.history.commit(replace(self.record, entries=tuple(entries.values())), changed[0].key, gesture)


def _same_finding(one: Finding, other: Finding) -> bool:
    volumes = sorted([one.measurements.volume_cm3, other.measurements.volume_cm3])
    return volumes[0] > 0.9 * volumes[1] and dice(one.mask, other.mask) >= _SAME_FINDING_DICE


def _retitled(warnings: Sequence[str], titles: Sequence[str]) -> tuple[str, ...]:
    """A run speaks of its candidates by rank, and the list may have given them other numbers."""
    by_rank = {f"Candidate {rank}": title for rank, title in enumerate(titles, 1)}
    return tuple(re.sub(r"Candidate \d+", lambda found: by_rank.get(found[0], found[0]), text) for text in warnings)


def _next_identity(entries: Sequence[Entry]) -> tuple[str, int, str]:
    """Key, number and title."""
    numbers, keys = {entry.number for entry in entries}, {entry.key for entry in entries}
    number = next(n for n in itertools.count(1) if n not in numbers and f"Candidate_{n}" not in keys)
    return f"Candidate_{number}", number, f"Candidate {number}"
