"""How each carried lesion moves through the phases of a 4D-CT, and what that says of its IGTV."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.phase_names import breath_warnings
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.motion.figures import Motion, PhaseFigures, describe_motion
from LungCancerSegLib.motion.igtv_warnings import warnings_of_igtv
from LungCancerSegLib.motion.phase_checks import copy_warnings
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.phases.igtvs import phase_masks
from LungCancerSegLib.review.record import Lesion, Record, State

AXES = ("left–right", "front–back", "head–foot")
"""LPS x, y and z."""


@dataclass(frozen=True, kw_only=True)
class TrackedPhase(PhaseFigures):
    """A carried lesion on one phase. `state` is None without a contour. One left out of the IGTV has no size."""

    image_key: str
    state: State | None


@dataclass(frozen=True)
class Track(Motion):
    """A carried lesion through all the phases. `key` is the lesion's, and `igtv_key` its IGTV's."""

    phases: tuple[TrackedPhase, ...]
    key: str
    igtv_key: str
    name: str

    @property
    def flags(self) -> dict[str, tuple[Caution, ...]]:
        """The warnings about each phase's contour, by the phase's label."""
        return {phase.label: phase.flags for phase in self.phases}

    @property
    def travel_text(self) -> str:
        along = ", ".join(f"{mm:.1f} mm {axis}" for mm, axis in zip(self.travel_mm, AXES, strict=True))
        return f"The centre travels {along}, and {self.longest_travel_mm:.1f} mm between the farthest phases."


def tracks_of(record: Record) -> tuple[Track, ...]:
    return tuple(track_of(record, igtv) for igtv in record.igtvs)


def track_of(record: Record, igtv: Lesion) -> Track:
    key, listings = igtv.igtv_of, [Listing.of(record, phase) for phase in record.phases]
    lesion, masks = record.lesion(key), phase_masks(record, key)
    assert lesion is not None
    motion = describe_motion(
        [masks.get(listing.image_key) or union([], listing.grid) for listing in listings],
        [listing.image.label for listing in listings],
    )
    phases = []
    for listing, figures in zip(listings, motion.phases, strict=True):
        entry, flags = listing.entry(key), figures.flags
        if entry and entry.is_kept:
            if listing.origin(entry) == "phase":
                flags += tuple(listing.doubts(entry))
        elif entry:
            flags = (Caution("empty_phase", f"The contour was {entry.state}, so it is no part of the IGTV."),)
        facts = (figures.label, figures.volume_cm3, figures.centre_lps_mm, flags)
        phases.append(TrackedPhase(*facts, image_key=listing.image_key, state=entry.state if entry else None))
    name = lesion.name or lesion.title
    return Track(tuple(phases), motion.travel_mm, motion.longest_travel_mm, key, igtv.key, name)


def igtv_warnings(record: Record, igtv: Lesion | Entry) -> tuple[Caution, ...]:
    """The warnings that the `itv` command would give this IGTV, as the review now stands. Their subject is its name."""
    lesion = record.lesion(igtv.key)
    assert lesion is not None
    track = track_of(record, lesion)
    warnings = warnings_of_igtv(phase_warnings(record), _warnings_of_uncarried(record, track.key), track.flags, track)
    return tuple(dict.fromkeys(replace(warning, subject=igtv.name) for warning in warnings))


def phase_warnings(record: Record) -> tuple[Caution, ...]:
    """The warnings about the 4D-CT as a whole. For an older scene, they are worked out from its labels and hashes."""
    if record.phase_warnings is not None or not record.phases:
        return record.phase_warnings or ()
    images = [record.images[key] for key in record.phases]
    hashes = {each.label: each.fingerprint.sample_sha256 + (each.scan.sha256 if each.scan else "") for each in images}
    return (*breath_warnings([*hashes], record.missing_phases), *copy_warnings(hashes))


def _warnings_of_uncarried(record: Record, key: str) -> Iterator[Caution]:
    """The warnings of the contours that were not carried to their phase. A correction ends those found at carrying."""
    start = record.starts.get(key)
    for listing in (Listing.of(record, phase) for phase in record.phases):
        entry = listing.entry(key)
        if entry and entry.is_kept and listing.origin(entry) != "phase":
            yield from start.warnings if start and same_voxels(start.mask, entry.mask) else listing.doubts(entry)
