"""Turning probabilities into candidates, ranked by volume."""

from collections.abc import Sequence
from dataclasses import dataclass

from LungCancerSegLib.analysis.contours import kept_percent
from LungCancerSegLib.analysis.measurements import Measurements, measure, volume_cm3
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume

NO_CANDIDATE = "No candidate was found. This does not mean that there is no tumour: the model misses some."

_COLOURS: tuple[Colour, ...] = (
    (1.0, 0.75, 0.1),
    (0.25, 0.75, 1.0),
    (0.95, 0.45, 0.85),
    (1.0, 0.5, 0.2),
    (0.65, 0.6, 1.0),
    (0.3, 0.9, 0.85),
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """`mask` and `percent` are crops of the CT's own grid.

    `percent` (uint8) is the probability, as far out as the loosest contour that can be drawn from it.
    `confidence` is the mean probability inside the mask, from 0 to 1; it is not calibrated.
    """

    rank: int
    mask: Volume
    percent: Volume
    confidence: float
    measurements: Measurements

    @property
    def name(self) -> str:
        return f"Candidate {self.rank}"

    def as_segment(self) -> Segment:
        return Segment(self.name, self.mask, candidate_colour(self.rank), "unreviewed")


def candidate_colour(rank: int) -> Colour:
    return _COLOURS[(rank - 1) % len(_COLOURS)]


def rank_candidates(
    lesions: Sequence[tuple[Volume, Volume]], ct: Volume, midline_x_mm: float | None
) -> tuple[Candidate, ...]:
    """From (mask, probability) pairs, largest first."""
    measured = [(measure(mask, ct, midline_x_mm), mask, probability) for mask, probability in lesions]
    measured.sort(key=lambda lesion: (-round(volume_cm3(lesion[1]), 6), lesion[0].centre_lps_mm))
    return tuple(
        Candidate(rank, mask, kept_percent(probability, mask), mean_probability(mask, probability), measurements)
        for rank, (measurements, mask, probability) in enumerate(measured, 1)
    )


def mean_probability(mask: Volume, probability: Volume) -> float:
    """The mask must lie within the probabilities, on their lattice."""
    return float(probability.array[probability.grid.box_around(mask.grid)][mask.array].mean(dtype=float))
