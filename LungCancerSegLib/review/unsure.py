"""What is left of the model's word on a contour's border, as the review goes on: its grade and its unsure stretches."""

from weakref import WeakKeyDictionary

from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.unsure import border_in, stretches, unsure_zone
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.listing import Entry, Listing

_zones: WeakKeyDictionary[Candidate, Volume] = WeakKeyDictionary()


def graded_candidate(listing: Listing, entry: Entry) -> Candidate | None:
    """The candidate whose grade holds for the entry. None if it has no grade, or was changed, merged or rejected."""
    found = listing.candidates(entry)
    is_outdated = entry.is_changed or entry.adopted or not entry.is_kept
    return found[0] if len(found) == 1 and found[0].grade and not is_outdated else None


def unsure_stretches(listing: Listing, entry: Entry) -> list[Volume]:
    """The stretches of a pending contour's border to look at, largest first. A correction ends those that it moves."""
    graded = [found for found in listing.candidates(entry) if found.grade]
    if not graded or entry.state != "pending":
        return []
    for found in graded:
        if found not in _zones:
            _zones[found] = unsure_zone(found.percent)
    zone = union([_zones[found] for found in graded], listing.grid)
    if zone.array.any() and (entry.hand_edited or entry.prompt_count):
        zone = border_in(listing.first_mask(entry), zone)
    return stretches(border_in(entry.mask, zone)) if zone.array.any() else []
