"""What a reviewer should look at before exporting."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.components import components
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.labelmaps import mask_within
from LungCancerSegLib.files.phase_names import ABOUT_PROJECTIONS
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.envelopes import union_in, without
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.review.tracks import Track, tracks_of

_SPECK_CM3 = 0.1
_SMALLEST_LESION_CM3 = 0.02


@dataclass(frozen=True)
class Concern:
    """`kind` is overlap, several_primaries, specks, skipped_slices, outside_body, pending, or a warning's own kind.
    A 4D-CT adds unchecked_phases, not_carried, phases_left_out, beyond_image, missing_phases, and its flags' kinds.

    `keys` are the entries that it is about. One about the whole scan has no keys and no point. `image_key` is set if
    it is about another image than the one that is exported.
    """

    kind: str
    text: str
    keys: tuple[str, ...] = ()
    point_lps_mm: tuple[float, ...] | None = None
    image_key: str = ""


class Unacknowledged(InputError):
    """The reviewer has not seen all of `concerns`."""

    def __init__(self, concerns: tuple[Concern, ...]) -> None:
        super().__init__(concerns)
        self.concerns = concerns

    def __str__(self) -> str:
        return " ".join(
            [*(concern.text for concern in self.concerns), "Correct or acknowledge this, and export again."]
        )


def concerns_of(
    listing: Listing, ct: Volume, scan_warnings: Sequence[Caution] = (), record: Record | None = None
) -> tuple[Concern, ...]:
    """Empty for a clean case. `ct` is in HU. With the `record` of a 4D-CT, its phases are checked too."""
    accepted = listing.in_state("accepted")
    chest = find_chest(ct.canonical()) if accepted else None
    # The body's mask is coarse, so it is widened by one of its voxels.
    body = chest and chest.body.with_array(ndimage.maximum_filter(chest.body.array, 3))
    found = [*_overlaps(accepted), *_several_primaries(accepted)]
    for entry in accepted:
        found += _in_pieces(entry)
        found += _outside_body(entry, body) if body else []
        doubts = (doubt for doubt in listing.doubts(entry) if doubt.kind != "outside_body")
        found += [_about(doubt.kind, str(doubt), [entry], entry.mask) for doubt in doubts]
    for entry in listing.in_state("pending"):
        found.append(_about("pending", f"{entry.label} is not decided, so it is not exported.", [entry], entry.mask))
    if record and record.envelopes:
        found += _about_phases(record)
    found += [Concern(warning.kind, str(warning)) for warning in warnings_for(listing, scan_warnings)]
    return tuple(dict.fromkeys(found))


def warnings_for(listing: Listing, scan_warnings: Sequence[Caution]) -> list[Caution]:
    """That the image is an average or a MIP is no news if only IGTVs lie on it."""
    only_envelopes = bool(listing.listed) and all(entry.envelope_of for entry in listing.listed)
    return [*listing.warnings, *(w for w in scan_warnings if not (only_envelopes and w.kind in ABOUT_PROJECTIONS))]


def _about_phases(record: Record) -> Iterator[Concern]:
    for track in tracks_of(record):
        yield from _about_track(record, track)
    if record.missing_phases:
        missing = ", ".join(record.missing_phases)
        yield Concern("missing_phases", f"These phases are missing, so the IGTV may be too small: {missing}.")
    carried = {lesion.envelope_of for lesion in record.envelopes}
    for image_key in (key for key in record.images if key != record.planning_key):
        label = record.images[image_key].label
        place = f"phase {label}" if image_key in record.phases else "another image"
        for entry in (e for e in Listing.of(record, image_key).listed if e.is_kept and e.key not in carried):
            kind, why = ("pending", "is not decided") if entry.state == "pending" else ("not_carried", "has no IGTV")
            concern = _about(kind, f"{entry.label} on {place} {why}.", [entry], entry.mask)
            yield replace(concern, image_key=image_key)


def _about_track(record: Record, track: Track) -> Iterator[Concern]:
    for phase in track.phases:
        for flag in phase.flags:
            text = f"{track.name} on phase {phase.label}: {flag}"
            yield Concern(flag.kind, text, (track.key,), phase.centre_lps_mm, phase.image_key)
    if pending := [phase for phase in track.phases if phase.state == "pending"]:
        labels, first = ", ".join(phase.label for phase in pending), pending[0]
        text = f"{track.name} is part of the IGTV, but has not been accepted, on these phases: {labels}."
        yield Concern("unchecked_phases", text, (track.key,), first.centre_lps_mm, first.image_key)
    planning = Listing.of(record, record.planning_key or "")
    envelope = planning.entry(track.envelope_key)
    assert envelope is not None
    left_out = without(union_in(envelope).mask, envelope.mask)
    if not envelope.is_kept:
        yield Concern("not_carried", f"{track.name} has no IGTV, because that was {envelope.state}.")
    elif left_out.array.any():
        text = f"{envelope.label} was corrected, and leaves out {volume_cm3(left_out):.2f} cm³ of its phases' contours."
        yield _about("phases_left_out", text, [envelope], left_out)
    beyond = without(envelope.mask, mask_within(envelope.mask, planning.grid))
    if envelope.is_kept and beyond.array.any():
        text = (
            f"{volume_cm3(beyond):.2f} cm³ of {envelope.label} lies beyond this image, and would be missing from the "
            "files. Put the IGTV on an image that covers it."
        )
        yield _about("beyond_image", text, [envelope], beyond)


def _about(kind: str, text: str, entries: Sequence[Entry], place: Volume) -> Concern:
    point = tuple(inner_point_lps_mm(place).round(2).tolist()) if place.array.any() else None
    return Concern(kind, text, tuple(entry.key for entry in entries), point)


def _overlaps(accepted: Sequence[Entry]) -> Iterator[Concern]:
    """An ITV is meant to hold its GTV, so only contours of one type count."""
    for larger, smaller in itertools.combinations(accepted, 2):
        mask = smaller.mask
        shared = mask.with_array(mask.array & resample(larger.mask, mask.grid, "nearest").array)
        if shared.array.any() and larger.as_segment().target == smaller.as_segment().target:
            share = volume_cm3(shared) / volume_cm3(mask)
            text = (
                f"{larger.label} and {smaller.label} overlap by {volume_cm3(shared):.2f} cm³, "
                f"which is {100 * share:.0f} % of {smaller.label}."
            )
            yield _about("overlap", text, [larger, smaller], shared)


def _several_primaries(accepted: Sequence[Entry]) -> Iterator[Concern]:
    primaries = [entry for entry in accepted if entry.role == "primary" and entry.as_segment().target == "GTV"]
    if len(primaries) > 1:
        text = f"{len(primaries)} contours are marked as primary: {', '.join(entry.label for entry in primaries)}."
        yield _about("several_primaries", text, primaries, primaries[1].mask)


def _in_pieces(entry: Entry) -> Iterator[Concern]:
    largest, *others = sorted(components(entry.mask), key=volume_cm3, reverse=True)
    specks = [part for part in others if volume_cm3(part) < _SPECK_CM3]
    if volume_cm3(entry.mask) < _SMALLEST_LESION_CM3:
        yield _about("specks", f"{entry.label} is only a speck, of {volume_cm3(entry.mask):.3f} cm³.", [entry], largest)
    elif specks:
        text = f"{entry.label} has {len(specks)} separate speck(s) of under {_SPECK_CM3} cm³."
        yield _about("specks", text, [entry], specks[0])
    if parts := others[: len(others) - len(specks)]:
        yield from _skipped_slices(entry, union([largest, *parts], entry.mask.grid).canonical())


def _skipped_slices(entry: Entry, mask: Volume) -> Iterator[Concern]:
    """Empty slices between parts that lie above each other."""
    drawn = np.flatnonzero(mask.array.any(axis=(1, 2)))
    gaps = np.zeros_like(mask.array)
    for below, above in itertools.pairwise(drawn):
        gaps[below + 1 : above] = mask.array[below] & mask.array[above]
    if count := int(gaps.any(axis=(1, 2)).sum()):
        text = f"{entry.label} has no outline on {count} slice(s) between its first and its last."
        yield _about("skipped_slices", text, [entry], mask.with_array(gaps))


def _outside_body(entry: Entry, body: Volume) -> Iterator[Concern]:
    mask = entry.mask
    outside = mask.with_array(mask.array & ~resample(body, mask.grid, "nearest", None).array)
    if outside.array.any():
        text = f"{volume_cm3(outside):.2f} cm³ of {entry.label} lies outside the body."
        yield _about("outside_body", text, [entry], outside)
