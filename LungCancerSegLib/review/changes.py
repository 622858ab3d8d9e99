"""What a correction has changed, and which of the changed slices the reviewer has looked at since.

Slices are the CT's axial ones, counted from the feet.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume, canonical_grid, nonzero_box
from LungCancerSegLib.review.listing import Entry, Listing

_Outlines = dict[int, int]
"""A hash of the contour on each slice that it covers."""


@dataclass(frozen=True, eq=False)
class Change:
    """What was added to a contour and removed from it, and on how many slices."""

    added: Volume
    removed: Volume
    slice_count: int

    @classmethod
    def between(cls, before: Volume, after: Volume, grid: Grid) -> "Change":
        both = union([before, after], canonical_grid(grid))
        old, new = (resample(mask, both.grid, "nearest").array for mask in (before, after))
        added, removed = (both.with_array(part).trimmed() for part in (new & ~old, old & ~new))
        return cls(added, removed, int((old != new).any(axis=(1, 2)).sum()))

    @classmethod
    def of_step(cls, before: Listing, after: Listing, key: str) -> "Change | None":
        """What a step did to the contour. None if it changed no voxel, or was no correction, such as a run."""
        old, new = (next((e for e in listing.listed if e.key == key), None) for listing in (before, after))
        if _beginning(old) != _beginning(new) or (old and old.mask) is (new and new.mask):
            return None
        old_mask, new_mask = (entry.mask if entry else union([], after.grid) for entry in (old, new))
        change = cls.between(old_mask, new_mask, after.grid)
        return change if change.slice_count else None

    def __str__(self) -> str:
        """As "+12 cm³ on 9 slices", or "+1.2 cm³, −0.35 cm³ on 1 slice"."""
        signed = (("+", self.added), ("−", self.removed))
        volumes = ", ".join(f"{sign}{_rounded(volume_cm3(part))} cm³" for sign, part in signed if part.array.any())
        return f"{volumes} on {self.slice_count} {'slice' if self.slice_count == 1 else 'slices'}"


@dataclass(frozen=True)
class SliceMarks:
    """The slices that a contour covers, those where it has changed, and those of them that are still `unseen`."""

    covered: frozenset[int]
    changed: frozenset[int]
    unseen: frozenset[int]


class SeenSlices:
    """Remembers how each contour of one image looked on each slice when the reviewer was last there.

    The contours of the first listing count as seen, and a later one as seen in the shape that it was listed with.
    """

    def __init__(self, listing: Listing) -> None:
        self._contours = {_identity(entry): _Contour(listing, entry, entry.mask) for entry in listing.listed}

    def follow(self, listing: Listing) -> None:
        self._contours = {
            _identity(entry): self._contours.get(_identity(entry)) or _Contour(listing, entry)
            for entry in listing.listed
        }

    def look_at(self, entry: Entry, slices: Iterable[int]) -> SliceMarks:
        """Notes that these slices are on the screen, and gives the contour's marks."""
        return self._contours[_identity(entry)].look_at(entry.mask, slices)


class _Contour:
    def __init__(self, listing: Listing, entry: Entry, seen: Volume | None = None) -> None:
        self._axial, self._first_mask = canonical_grid(listing.grid), listing.first_mask(entry)
        self._seen_mask = seen or self._first_mask
        self._mask: Volume | None = None
        self._first: _Outlines = {}
        self._seen: _Outlines = {}
        self._now: _Outlines = {}

    def look_at(self, mask: Volume, slices: Iterable[int]) -> SliceMarks:
        if self._mask is None:
            self._first, self._seen = self._outlines(self._first_mask), self._outlines(self._seen_mask)
        if mask is not self._mask:
            self._mask, self._now = mask, self._outlines(mask)
        self._seen |= {index: self._now.get(index, 0) for index in slices}
        unseen = _differing(self._now, self._seen)
        return SliceMarks(frozenset(self._now), _differing(self._now, self._first) | unseen, unseen)

    def _outlines(self, mask: Volume) -> _Outlines:
        mask = resample(mask, self._axial.crop(box := self._axial.box_around(mask.grid)), "nearest")
        outlines = {}
        for index, plane in enumerate(mask.array, box[0].start):
            if part := nonzero_box(plane):
                corner = (box[1].start + part[0].start, box[2].start + part[1].start)
                outlines[index] = hash((corner, plane[part].shape, np.packbits(plane[part]).tobytes()))
        return outlines


def _beginning(entry: Entry | None) -> object:
    """What the contour began as. One that began empty is like none at all."""
    return (entry.sources, len(entry.adopted)) if entry else ((), 0)


def _identity(entry: Entry) -> object:
    """A run may give a candidate's key to another lesion."""
    return entry.key, _beginning(entry)


def _differing(one: _Outlines, other: _Outlines) -> frozenset[int]:
    return frozenset(index for index in one.keys() | other.keys() if one.get(index, 0) != other.get(index, 0))


def _rounded(cm3: float) -> str:
    return f"{cm3:.0f}" if cm3 >= 10 else np.format_float_positional(cm3, 2, fractional=False, trim="-")
