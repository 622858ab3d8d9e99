"""Turning probabilities into candidates, ranked by volume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.cautions import Caution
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
    `confidence`, from 0 to 1, is the chance that it is a lesion if the model has a verifier, and otherwise the mean
    probability inside the mask. `doubts` are the warnings about this candidate alone.
    """

    rank: int
    mask: Volume
    percent: Volume
    confidence: float
    measurements: Measurements
    doubts: tuple[Caution, ...] = ()

    @property
    def name(self) -> str:
        return f"Candidate {self.rank}"

    def as_segment(self) -> Segment:
        colour = candidate_colour(self.rank)
        return Segment(self.name, self.mask, colour, "unreviewed", warnings=self.doubts, confidence=self.confidence)


def candidate_colour(rank: int) -> Colour:
    return _COLOURS[(rank - 1) % len(_COLOURS)]


def ranked(candidates: Sequence[Candidate], first_rank: int = 1) -> tuple[Candidate, ...]:
    """Largest first, each with its rank, and with its name in its doubts."""

    def order(candidate: Candidate) -> tuple[float, tuple[float, ...]]:
        return -round(candidate.measurements.volume_cm3, 6), candidate.measurements.centre_lps_mm or ()

    numbered = (replace(each, rank=rank) for rank, each in enumerate(sorted(candidates, key=order), first_rank))
    return tuple(
        replace(each, doubts=tuple(replace(warning, subject=each.name) for warning in each.doubts)) for each in numbered
    )


def mean_probability(mask: Volume, probability: Volume) -> float:
    """The mask must lie within the probabilities, on their lattice."""
    return float(probability.array[probability.grid.box_around(mask.grid)][mask.array].mean(dtype=float))
