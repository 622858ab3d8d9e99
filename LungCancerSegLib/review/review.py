"""The rules of a review. Each public method that changes it is one step of its history."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from LungCancerSegLib.analysis.contours import contour_at, overlaps, same_voxels
from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.analysis.tidying import tidied
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.conventions import (
    Conventions,
    RoiStyle,
    RoleNames,
    named_target,
    role_of,
    target_of,
)
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.imaging.resample import mask_on, union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.figures import scan_order
from LungCancerSegLib.pipeline.prompts import Prompt
from LungCancerSegLib.pipeline.result import Result, now
from LungCancerSegLib.review import naming
from LungCancerSegLib.review.effort import ActivityClock, rating_of
from LungCancerSegLib.review.history import History
from LungCancerSegLib.review.listing import Entry, Listing, same_candidate, with_sizes_on
from LungCancerSegLib.review.phases.igtvs import phase_masks, with_updated_igtvs
from LungCancerSegLib.review.record import (
    FIRST_IMAGE,
    Adopted,
    Fingerprint,
    MaskWithProbability,
    Rating,
    Reason,
    Record,
    ReviewedImage,
)

MERGE_NEEDS_SEVERAL = "Select two or more candidates to merge, with Ctrl or Shift held down."


class Review:
    """The review of one image of a record, whose voxels are `ct`. Tick `clock` whenever the reviewer does anything.

    The reviews of a 4D-CT's images share one `history`. `image_key` tells apart images that look the same.
    """

    def __init__(
        self,
        ct: Volume,
        record: Record | None = None,
        reviewer: str = "",
        conventions: Conventions | None = None,
        image_key: str = "",
    ) -> None:
        fingerprint = Fingerprint.of(ct)
        record = record or Record({FIRST_IMAGE: ReviewedImage(fingerprint)})
        image_key = image_key or record.image_matching(fingerprint) or ""
        if image_key not in record.images or not record.images[image_key].fingerprint.matches(fingerprint):
            raise InputError("This review is of another scan. Open it on the CT that was reviewed.")
        self.ct = ct
        self.reviewer = reviewer
        self.conventions = conventions or Conventions()
        self.clock = ActivityClock()
        self.history = History(record)
        self._listing = (record, Listing.of(record, image_key))

    @property
    def record(self) -> Record:
        return self.history.state

    @property
    def listing(self) -> Listing:
        """The record as seen on this image. It is the same object until the record changes."""
        record, listing = self._listing
        if record is not self.record:
            self._listing = (self.record, Listing.of(self.record, listing.image_key))
        return self._listing[1]

    def share(self, history: History, image_key: str) -> None:
        """Makes this the review of the image `image_key` in another review's history."""
        self.history, self._listing = history, (history.state, Listing.of(history.state, image_key))

    def commit(self, record: Record, subject: str, gesture: object = None) -> None:
        """Makes `record` the next step. IGTVs follow their phases, and "no tumour" ends once a contour is accepted."""
        record = with_updated_igtvs(self.record, record, self.ct)
        for image_key, image in record.images.items():
            if image.no_tumour and record.has_accepted:
                record = record.with_image(image_key, no_tumour=False)
        self.history.commit(record, subject, gesture)

    def add_run(self, run: Result) -> list[str]:
        """Lists the run's candidates as pending, and returns their keys in its order.

        A search replaces only the candidates of earlier searches that nobody has touched.
        A candidate that is already listed keeps its entry, with its decision and its edits.
        """
        before = self.listing
        entries = [entry for entry in before.entries if run.prompt or not self._is_untouched(entry)]
        known = [(found, entry) for entry in entries if entry.is_listed for found in before.candidates(entry)]
        keys, titles = [], {}
        for index, candidate in enumerate(run.candidates):
            entry = next((entry for other, entry in known if same_candidate(candidate, other)), None)
            if entry is None:
                entry = replace(self._new_entry(entries), mask=candidate.mask, measurements=candidate.measurements)
                entries.append(replace(entry, sources=((len(before.runs), index),)))
            keys.append(entry.key)
            titles[candidate.name] = entry.title
        # A run speaks of its candidates by rank, and the list may have given them other numbers.
        warnings = tuple(replace(each, subject=titles.get(each.subject, each.subject)) for each in run.warnings)
        image = replace(before.image, runs=(*before.runs, replace(run, warnings=warnings)))
        after = replace(before, image=image, entries=tuple(entries)).written_into(self.record)
        if self.record.is_empty and len(self.record.images) == 1 and not (run.prompt or self.history.can_redo):
            self.history = History(after)
        else:
            self.commit(after, keys[0] if keys else "")
        return keys

    def list_unlikely(self, rank: int) -> str:
        """Lists the newest search's unlikely finding of that rank, as pending."""
        listing = self.listing
        found = next((found for found in listing.unlikely if found.rank == rank), None)
        if found is None or listing.last_search is None:
            raise InputError("That finding is already listed, or belongs to an earlier run.")
        source = (listing.runs.index(listing.last_search), rank - 1)
        entry = self._redrawn(self._new_entry(listing.entries), found.mask, sources=(source,))
        self._commit([entry])
        return entry.key

    def add_drawn(self, key: str = "", title: str = "", mask: Volume | None = None) -> str:
        """Lists a contour that a person has drawn, or is about to."""
        entry = self._new_entry(self.listing.entries)
        entry = replace(entry, key=key or entry.key, title=title or entry.title)
        self._commit([self._redrawn(entry, union([mask] if mask else [], self.ct.grid), hand_edited=mask is not None)])
        return entry.key

    def adopt(self, name: str, mask: Volume, original: Segment | None = None) -> str:
        """Lists a copy of a contour from elsewhere, such as a reference, to be corrected.

        It keeps the `original`'s role and warnings. Another kind of target, such as a PTV, keeps a name that says so.
        """
        mask, original = mask_on(mask, self.ct.grid), original or Segment(name, mask)
        if not mask.array.any():
            raise InputError(f"'{name}' is empty, so there is nothing to copy.")
        entry = replace(self._new_entry(self.listing.entries), role=role_of(original) or "primary")
        if (target := target_of(original)) not in (None, "GTV"):
            names_target = named_target(original.name) == target and naming.is_valid(original.name)
            entry = replace(entry, name=original.name if names_target else str(target))
        entry = self._redrawn(entry, mask, adopted=(Adopted(name, mask, warnings=original.warnings),))
        self._commit([entry])
        return entry.key

    def add_from_scan(self, other: Listing, key: str, other_date: str, carried: Carried, scan: ScanIdentity) -> str:
        """Lists, as pending, a contour that was carried from an accepted one on another scan to this one, `scan`."""
        source, order = other.entry(key), scan_order(other_date, scan.date)
        assert source is not None
        origin = (other.image.fingerprint.sample_sha256, key)
        self.history.amend(lambda record: record.with_image(self.listing.image_key, scan=scan.without_patient()))
        mask = mask_on(carried.mask, self.ct.grid)
        entry = self._redrawn(
            replace(self._new_entry(self.listing.entries), role=source.role, name=source.name),
            mask,
            adopted=(Adopted(source.name, mask, "from_scan", carried.warnings, source.measurements, order, origin),),
            correctors=tuple(filter(None, [carried.model_sha256])),
        )
        self._commit([entry])
        return entry.key

    def follow_scan(self, other: Listing) -> None:
        """Brings the contours that were carried from another scan up to date with their sizes there. It has no undo."""
        if with_sizes_on(other, self.record) is not self.record:
            self.history.amend(partial(with_sizes_on, other))

    def accept(self, key: str) -> str:
        """Accepts the contour, and returns its key.

        One that was drawn anew on a phase takes the place, and the key, of the carried one that was rejected there.
        """
        entry = self.listed(key)
        if not entry.mask.array.any():
            raise InputError(f"{entry.label} is empty. Outline it first.")
        if entry.state == "accepted":
            return key
        exchanged = []
        if rejected := self._rejected_in_place_of(entry):
            exchanged = [entry.with_contour_of(rejected)]
            entry = rejected.with_contour_of(entry)
        self._commit([self._stamped(entry, state="accepted", name=self.name_if_accepted(entry)), *exchanged])
        return entry.key

    def reject(self, keys: Iterable[str], reason: Reason | None = None) -> None:
        """Rejects these contours. One that is rejected already only gets the new reason."""
        entries = (e for e in map(self.listed, keys) if e.state != "rejected" or reason not in (None, e.reason))
        self._commit([self._stamped(entry, state="rejected", reason=reason) for entry in entries])

    def rate(self, rating: Rating | None) -> None:
        """Rates the model's output on all the review's images."""
        if rating != rating_of(self.record.images.values()):
            self.record_time()
            images = {key: replace(image, rating=rating) for key, image in self.record.images.items()}
            self.commit(replace(self.record, images=images), "")

    def confirm_no_tumour(self) -> None:
        """Records that the image shows no tumour, as opposed to a review that was given up. Rejects what is pending."""
        if accepted := self.listing.in_state("accepted"):
            raise InputError(f"{accepted[0].label} is accepted. Reject it first if there is no tumour.")
        if self.record.has_accepted:
            raise InputError("A contour is accepted on another image of this 4D-CT. Reject that first.")
        if not self.listing.is_decided:
            rejected = [self._stamped(entry, state="rejected") for entry in self.listing.in_state("pending")]
            self.commit(self._with_entries(rejected).with_image(self.listing.image_key, no_tumour=True), "")

    def record_time(self) -> None:
        """Moves the time that `clock` has counted into the record, as each step does. It is no step itself."""
        if active_s := self.clock.take():
            total_s = self.listing.image.active_s + active_s
            self.history.state = self.record.with_image(self.listing.image_key, active_s=total_s)

    def delete(self, keys: Iterable[str]) -> None:
        """Takes these contours off the list. They stay in the record."""
        self._commit([self._stamped(self.listed(key), state="deleted") for key in keys])

    def name_if_accepted(self, entry: Entry) -> str:
        """Its own name if that is free. A new name also leaves the names of drafts to them."""
        drafts = [other.name for other in self.listing.in_state("pending") if other.name not in ("", entry.name)]
        return naming.free_name(entry.role, entry.name, [*self._taken_names(entry), *drafts], self._stems(entry))

    def set_role(self, key: str, role: naming.Role) -> None:
        """Sets the role. A standard name changes with it; a name of the user's own stays."""
        entry = self.listed(key)
        if role != entry.role:
            is_standard = naming.is_standard(entry.name, self._stems(entry))
            entry = replace(entry, role=role, name="" if is_standard else entry.name)
            if self._is_accepted_anywhere(entry):
                entry = replace(entry, name=self.name_if_accepted(entry))
            self._commit([entry])

    def set_name(self, key: str, name: str) -> None:
        entry, name = self.listed(key), name.strip()
        if name != self.name_if_accepted(entry):
            naming.check_name(name, self._taken_names(entry))
            self._commit([replace(entry, name=name)])

    def set_label(self, key: str, label: str) -> None:
        """Changes the name that the entry is shown with: its `name` if it is accepted, else its `title`.

        Segment Editor's own undo brings back earlier labels, which must not make a contour look decided.
        """
        entry = self.listed(key)
        if entry.state == "accepted":
            self.set_name(key, label)
        elif (title := label.removesuffix(" (rejected)").strip()) not in ("", entry.name, entry.label):
            self._commit([replace(entry, title=title)])

    def set_threshold(self, key: str, percent: int) -> None:
        """Redraws the contour at this probability. One drag of the slider is one step."""
        entry = self.listed(key)
        if not entry.can_slide:
            how = "edited by hand" if entry.hand_edited else "not drawn by the model alone"
            raise InputError(f"{entry.label} was {how}, and the slider would replace that. Correct it by clicks.")
        at_rest = percent == self.listing.default_threshold_percent(entry)
        speck_cm3 = 0 if entry.corrected else max(run.min_volume_cm3 for run in self.listing.runs)
        parts = [
            each.mask if at_rest else _slid(each, percent, speck_cm3, bool(entry.corrected))
            for each in self.listing.masks_with_probability(entry)
        ]
        mask = union(parts, self.ct.grid)
        if not mask.array.any():
            raise InputError(f"Nothing would be left of {entry.label}. If it is no tumour, reject it.")
        self._commit([self._redrawn(entry, mask, threshold_percent=None if at_rest else percent)], ("slider", key))

    def edit(self, key: str, mask: Volume) -> None:
        """Replaces the contour's mask after an edit by hand. One that was deleted or merged is listed again."""
        entry = self.listing.entry(key)
        assert entry is not None
        mask = mask_on(mask, self.ct.grid)
        if not same_voxels(entry.mask, mask):
            count = max(entry.hand_edit_count, entry.hand_edited) + 1
            self._commit([self._redrawn(entry, mask, hand_edited=True, hand_edit_count=count, corrected=())])
        elif not entry.is_listed:
            self._commit([self._redrawn(entry, mask)])

    def correct(
        self, key: str, prompt: Prompt, answer: MaskWithProbability, model_sha256: str, split_off: Volume | None = None
    ) -> None:
        """Applies the model's answer to a prompt. A part that was split off is listed as a candidate of its own."""
        entry = self.listed(key)
        corrected = self._redrawn(
            entry,
            answer.mask,
            state="pending",
            prompts=(*entry.prompts, prompt),
            correctors=tuple(filter(None, dict.fromkeys([*entry.correctors, model_sha256]))),
            corrected=(answer,),
            threshold_percent=None,
        )
        changed = [corrected]
        if split_off is not None:
            part = replace(self._new_entry(self.listing.entries), correctors=corrected.correctors)
            changed.append(self._redrawn(part, split_off, hand_edited=entry.hand_edited, prompts=(prompt,)))
        self._commit(changed)

    def revert(self, key: str) -> None:
        """Restores the contour as the model drew it, or as it was adopted."""
        entry = self.listed(key)
        if not (entry.sources or entry.adopted):
            raise InputError(f"{entry.label} began empty, so there is no contour to go back to.")
        unchanged = replace(entry, prompts=(), retired_prompts=(), correctors=(), corrected=(), threshold_percent=None)
        self._commit([self._redrawn(unchanged, self.listing.first_mask(entry), hand_edited=False, hand_edit_count=0)])

    def merge(self, keys: Sequence[str]) -> str:
        """Merges the contours into one that is pending, and returns its key.

        The others go into an IGTV or a carried contour if there is one, and else into the largest.
        """
        carried = {key for lesion in self.record.igtvs for key in (lesion.key, lesion.igtv_of)}
        parts = sorted(
            (entry for entry in self.listing.listed if entry.key in keys), key=lambda e: e.key not in carried
        )
        if len(parts) < 2:
            raise InputError(MERGE_NEEDS_SEVERAL)
        if any(part.igtv_of for part in parts[1:]) or (parts[0].igtv_of and parts[1].key in carried):
            raise InputError("An IGTV follows its own phases, so it cannot be merged with that. Merge on the phases.")
        slides_from_corrections = all(part.can_slide for part in parts) and any(part.corrected for part in parts)
        masks_with_probability = [each for part in parts for each in self.listing.masks_with_probability(part)]
        merged = self._redrawn(
            parts[0],
            union([part.mask for part in parts], self.ct.grid),
            sources=tuple(source for part in parts for source in part.sources),
            adopted=tuple(adopted for part in parts for adopted in part.adopted),
            # One part's box or drawn slice would cut the others off.
            prompts=(),
            retired_prompts=tuple(prompt for part in parts for prompt in (*part.retired_prompts, *part.prompts)),
            correctors=tuple(dict.fromkeys(model for part in parts for model in part.correctors)),
            corrected=tuple(masks_with_probability) if slides_from_corrections else (),
            hand_edited=any(part.hand_edited for part in parts),
            hand_edit_count=sum(part.hand_edit_count for part in parts),
            threshold_percent=next((part.threshold_percent for part in parts if part.threshold_percent), None),
            state="pending",
        )
        self._commit([merged, *(self._stamped(part, state="merged") for part in parts[1:])])
        return merged.key

    def next_pending(self, key: str, order: Sequence[str]) -> str | None:
        """The key of the first pending entry after `key` in the order shown, wrapping round at the end."""
        start = order.index(key) + 1
        return next((k for k in [*order[start:], *order[:start]] if self.listed(k).state == "pending"), None)

    def listed(self, key: str) -> Entry:
        entry = self.listing.entry(key)
        if entry is None or not entry.is_listed:
            raise InputError("That candidate is no longer listed. Select another.")
        return entry

    def _new_entry(self, entries: Sequence[Entry]) -> Entry:
        """An empty entry, with the first number that neither `entries` nor a lesion on another image has."""
        image_key = self.listing.image_key
        taken = [*entries, *(lesion for lesion in self.record.lesions if lesion.contours.keys() - {image_key})]
        numbers, keys = {names.number for names in taken}, {names.key for names in taken}
        number = next(n for n in itertools.count(1) if n not in numbers and f"Candidate_{n}" not in keys)
        mask = union([], self.ct.grid)
        return Entry(
            key=f"Candidate_{number}",
            number=number,
            title=naming.default_title(number),
            mask=mask,
            measurements=measure(mask, self.ct, None),
        )

    def _rejected_in_place_of(self, entry: Entry) -> Entry | None:
        """A carried lesion's contour that was rejected on this phase, if the entry is a new one of the same tumour."""
        if entry.name or entry.igtv_of:
            return None
        for key in (igtv.igtv_of for igtv in self.record.igtvs):
            rejected = self.listing.entry(key)
            if rejected and not rejected.is_kept and rejected.role == entry.role:
                masks = [rejected.mask, *phase_masks(self.record, key).values()]
                if any(overlaps(mask, entry.mask) for mask in masks):
                    return rejected
        return None

    def _is_untouched(self, entry: Entry) -> bool:
        from_search = self.listing.origin(entry) in ("search", "earlier search")
        return from_search and not (entry.time or entry.name or entry.role != "primary")

    def _taken_names(self, entry: Entry) -> list[str]:
        """The names of the other accepted lesions, on every image that this one is on."""
        lesion = self.record.lesion(entry.key)
        images = {self.listing.image_key, *(lesion.contours if lesion else ())}
        return [
            other.name
            for other in self.record.lesions
            if other.key != entry.key
            and any(contour.state == "accepted" and key in images for key, contour in other.contours.items())
        ]

    def _is_accepted_anywhere(self, entry: Entry) -> bool:
        lesion, here = self.record.lesion(entry.key), self.listing.image_key
        elsewhere = [contour for key, contour in lesion.contours.items() if key != here] if lesion else []
        return any(contour.state == "accepted" for contour in (entry, *elsewhere))

    def _stems(self, entry: Entry) -> RoleNames:
        return naming.IGTV_STEMS if entry.igtv_of else self.conventions.names

    def _stamped(self, entry: Entry, **changes: Any) -> Entry:
        """The entry with these changes, and with the reviewer's name and the time."""
        return replace(entry, reviewer=self.reviewer, time=now(), **changes)

    def _redrawn(self, entry: Entry, mask: Volume, **changes: Any) -> Entry:
        """The entry with a new mask. An accepted one becomes pending, since the acceptance was of the old mask."""
        changes.setdefault("state", "rejected" if entry.state == "rejected" else "pending")
        return self._stamped(
            entry, mask=mask, measurements=measure(mask, self.ct, self.listing.midline_x_mm), **changes
        )

    def _commit(self, changed: Sequence[Entry], gesture: object = None) -> None:
        if changed:
            self.commit(self._with_entries(changed), changed[0].key, gesture)

    def _with_entries(self, changed: Sequence[Entry]) -> Record:
        self.record_time()
        entries = {entry.key: entry for entry in (*self.listing.entries, *map(self._consistent_with_state, changed))}
        return replace(self.listing, entries=tuple(entries.values())).written_into(self.record)

    def _consistent_with_state(self, entry: Entry) -> Entry:
        """The entry with the site's style only if it is accepted, and a reason only if it is rejected or deleted."""
        style = self.conventions.style_of(entry.name) if self._is_accepted_anywhere(entry) else RoiStyle()
        return replace(entry, site_style=style, reason=entry.reason if entry.state in ("rejected", "deleted") else None)


def _slid(start: MaskWithProbability, percent: int, speck_cm3: float, is_corrected: bool) -> Volume:
    """The tidy contour at another threshold. After a correction, 0 and 100 % are what the prompts have decided."""
    stored = start.percent
    free = stored.with_array((stored.array > 0) & (stored.array < 100)) if is_corrected else None
    return tidied(contour_at(stored, start.mask, percent, speck_cm3), free)
