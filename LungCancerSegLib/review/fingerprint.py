"""A hash that tells in a millisecond whether a volume still holds the scan that was reviewed."""

import hashlib
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import moved_mm, place_of
from LungCancerSegLib.imaging.volume import Volume

_SAMPLES_PER_AXIS = 48


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A hash of a sample of the voxels, and where they lie, in whatever order the axes are stored."""

    sample_sha256: str
    grid: Grid

    @classmethod
    def of(cls, ct: Volume) -> "Fingerprint":
        ct = ct.canonical()
        sample = ct.array[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in ct.array.shape)]
        return cls(hashlib.sha256(np.ascontiguousarray(sample, "<f4").data).hexdigest(), ct.grid)

    def matches(self, other: "Fingerprint") -> bool:
        """Whether both are of the same scan in the same place."""
        if (self.sample_sha256, self.grid.shape) != (other.sample_sha256, other.grid.shape):
            return False
        return not moved_mm(place_of(self.grid), place_of(other.grid))
