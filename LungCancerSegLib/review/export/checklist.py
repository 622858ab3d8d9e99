"""What a reviewer should look at before exporting: the check of the accepted contours, and what is left undone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.phase_names import ABOUT_PROJECTIONS
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.motion.igtv_warnings import by_phase
from LungCancerSegLib.review.export.contour_checks import (
    CheckedContours,
    Concern,
    check_contours,
    concern_at,
    warned_if_named_igtv,
)
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.phases.igtvs import subtract, union_of_phases
from LungCancerSegLib.review.phases.tracks import Track, igtv_warnings, tracks_of
from LungCancerSegLib.review.record import Record


def check_review(record: Record, image_key: str, scan: Scan, beside: Sequence[str] = ()) -> CheckedContours:
    """Checks the accepted contours of one image, which is `scan`, and the phases of any IGTV."""
    listing = Listing.of(record, image_key)
    accepted = {entry.key: segment_of(entry, listing, record) for entry in listing.in_state("accepted")}
    for entry in listing.in_state("accepted"):
        if not entry.adopted and entry.provenance != "drawn":
            accepted[entry.key] = warned_if_named_igtv(accepted[entry.key], scan)
    checked = check_contours(accepted, scan, beside)
    found = list(checked.concerns)
    for entry in listing.in_state("pending"):
        text = f"{entry.label} is not decided, so it is not exported."
        found.append(concern_at(entry.mask, "pending", text, [entry.key]))
    if record.igtvs:
        tracks = tracks_of(record)
        # A phase's own line leads to that phase, so the IGTV's line need not repeat it.
        repeated = {str(each) for track in tracks for each in by_phase(track.flags)}
        found = [*(each for each in found if each.text not in repeated), *_phase_concerns(record, tracks)]
    return replace(checked, concerns=tuple(dict.fromkeys(found)))


def segment_of(entry: Entry, listing: Listing, record: Record) -> Segment:
    """The entry as a contour for a file, with the warnings that the review knows of."""
    segment = listing.segment(entry)
    return segment.warned(igtv_warnings(record, entry)) if entry.igtv_of else segment


def warnings_to_report(listing: Listing, scan_warnings: Sequence[Caution]) -> list[Caution]:
    """The run's and the scan's warnings, without that the image is an average or a MIP if only IGTVs lie on it."""
    only_igtvs = bool(listing.listed) and all(entry.igtv_of for entry in listing.listed)
    return [*listing.warnings, *(w for w in scan_warnings if not (only_igtvs and w.kind in ABOUT_PROJECTIONS))]


def _phase_concerns(record: Record, tracks: Sequence[Track]) -> Iterator[Concern]:
    for track in tracks:
        yield from _track_concerns(record, track)
    carried = {lesion.igtv_of for lesion in record.igtvs}
    for image_key in (key for key in record.images if key != record.planning_key):
        label = record.images[image_key].label
        place = f"phase {label}" if image_key in record.phases else "another image"
        for entry in (e for e in Listing.of(record, image_key).listed if e.is_kept and e.key not in carried):
            kind, why = ("pending", "is not decided") if entry.state == "pending" else ("not_carried", "has no IGTV")
            concern = concern_at(entry.mask, kind, f"{entry.label} on {place} {why}.", [entry.key])
            yield replace(concern, image_key=image_key)


def _track_concerns(record: Record, track: Track) -> Iterator[Concern]:
    for phase in track.phases:
        for flag in phase.flags:
            text = f"{track.name} on phase {phase.label}: {flag}"
            yield Concern(flag.kind, text, (track.key,), phase.centre_lps_mm, phase.image_key)
    if pending := [phase for phase in track.phases if phase.state == "pending"]:
        labels, first = ", ".join(phase.label for phase in pending), pending[0]
        text = f"{track.name} is part of the IGTV, but has not been accepted, on these phases: {labels}."
        yield Concern("unchecked_phases", text, (track.key,), first.centre_lps_mm, first.image_key)
    planning = Listing.of(record, record.planning_key or "")
    igtv = planning.entry(track.igtv_key)
    assert igtv is not None
    left_out = subtract(union_of_phases(igtv).mask, igtv.mask)
    if not igtv.is_kept:
        yield Concern("not_carried", f"{track.name} has no IGTV, because that was {igtv.state}.")
    elif left_out.array.any():
        text = f"{igtv.label} was corrected, and leaves out {volume_cm3(left_out):.2f} cm³ of its phases' contours."
        yield concern_at(left_out, "phases_left_out", text, [igtv.key])
    beyond = subtract(igtv.mask, mask_within(igtv.mask, planning.grid))
    if igtv.is_kept and beyond.array.any():
        text = (
            f"{volume_cm3(beyond):.2f} cm³ of {igtv.label} lies beyond this image, and would be missing from the "
            "files. Put the IGTV on an image that covers it."
        )
        yield concern_at(beyond, "beyond_image", text, [igtv.key])
