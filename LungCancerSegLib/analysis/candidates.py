"""Turning probabilities into candidates, ranked by volume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.identity import Place
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume

NO_CANDIDATE = "No candidate was found. This does not mean that there is no tumour: the model misses some."

Grade = Literal["good", "fair", "poor"]

_COLOURS: tuple[Colour, ...] = (
    (1.0, 0.75, 0.1),
    (0.25, 0.75, 1.0),
    (1.0, 0.5, 0.2),
    (0.3, 0.9, 0.85),
    (1.0, 0.7, 0.7),
    (0.9, 0.95, 0.4),
)
"""None is violet, which marks an unsure border."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A possible tumour that a model has outlined.

    Attributes:
        rank: Its place by volume, from 1.
        mask: Its voxels, as a boolean crop of the CT's grid.
        percent: The probability in percent (uint8), as far out as the loosest contour that can be drawn from it.
        confidence: From 0 to 1: the chance of being a lesion if the model has a verifier, else the mean probability.
        measurements: Its volume in cm³, its lengths and centre in mm, its side and its mean HU.
        doubts: The warnings about this candidate alone.
        expected_dice: The Dice that its contour probably has against an expert's, if it is a lesion. None unless the
            model is calibrated for that.
        grade: `expected_dice` as "good", "fair" or "poor", or None.

    Example:
        >>> volumes_cm3 = [candidate.measurements.volume_cm3 for candidate in result.candidates]
    """

    rank: int
    mask: Volume
    percent: Volume
    confidence: float
    measurements: Measurements
    doubts: tuple[Caution, ...] = ()
    scan_sha256: str = ""
    scan_place_mm: Place = ()
    expected_dice: float | None = None
    grade: Grade | None = None

    @property
    def name(self) -> str:
        return f"Candidate {self.rank}"

    def as_segment(self) -> Segment:
        """The candidate as an unreviewed contour, with its name, colour, confidence and warnings."""
        colour = candidate_colour(self.rank)
        segment = Segment(self.name, self.mask, colour, "unreviewed", warnings=self.doubts, confidence=self.confidence)
        return replace(segment, scan_sha256=self.scan_sha256, scan_place_mm=self.scan_place_mm)


def candidate_colour(rank: int) -> Colour:
    return _COLOURS[(rank - 1) % len(_COLOURS)]


def ranked(candidates: Sequence[Candidate], first_rank: int = 1) -> tuple[Candidate, ...]:
    """The candidates, largest first, each with its rank, and named in its warnings."""

    def order(candidate: Candidate) -> tuple[float, tuple[float, ...]]:
        return -round(candidate.measurements.volume_cm3, 6), candidate.measurements.centre_lps_mm or ()

    numbered = (replace(each, rank=rank) for rank, each in enumerate(sorted(candidates, key=order), first_rank))
    return tuple(
        replace(each, doubts=tuple(replace(warning, subject=each.name) for warning in each.doubts)) for each in numbered
    )


def mean_probability(mask: Volume, probability: Volume) -> float:
    """The mean probability in a mask, which must be a crop of the probability map's grid."""
    return float(probability.array[probability.grid.box_around(mask.grid)][mask.array].mean(dtype=float))
