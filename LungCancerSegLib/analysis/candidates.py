"""Turning probabilities into candidates, ranked by volume."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import Measurements, measure, volume_cm3
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

NO_CANDIDATE = "No candidate was found. This does not mean that there is no tumour: the model misses some."

_TOUCHING = np.ones((3, 3, 3), bool)
_COLOURS: tuple[Colour, ...] = (
    (1.0, 0.75, 0.1),
    (0.25, 0.75, 1.0),
    (0.95, 0.45, 0.85),
    (1.0, 0.5, 0.2),
    (0.65, 0.6, 1.0),
    (0.3, 0.9, 0.85),
)


@dataclass(frozen=True)
class Candidate:
    """`mask` and `probability` (float32, 0 to 1) are crops of the CT's own grid.

    The probabilities reach well beyond the mask, and neighbouring candidates may share them.
    `confidence` is their mean inside the mask; it is not calibrated.
    """

    rank: int
    mask: Volume
    probability: Volume
    confidence: float
    measurements: Measurements

    def as_segment(self) -> Segment:
        return Segment(f"Candidate {self.rank}", self.mask, candidate_colour(self.rank), "unreviewed")


def candidate_colour(rank: int) -> Colour:
    return _COLOURS[(rank - 1) % len(_COLOURS)]


def components(mask: Volume) -> Iterator[Volume]:
    """The cropped 3-D connected components. Voxels that touch at a face, an edge or a corner are connected."""
    occupied = nonzero_box(mask.array)
    if occupied is not None:
        mask = mask.crop(occupied)
        labels, _ = ndimage.label(mask.array, _TOUCHING)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            yield Volume(labels[box] == label, mask.grid.crop(box))


def rank_candidates(
    lesions: Sequence[tuple[Volume, Volume]], ct: Volume, midline_x_mm: float | None
) -> tuple[Candidate, ...]:
    """From (mask, probability) pairs, largest first."""
    measured = [(measure(mask, ct, midline_x_mm), mask, probability) for mask, probability in lesions]
    measured.sort(key=lambda lesion: (-round(volume_cm3(lesion[1]), 6), lesion[0].centre_lps_mm))
    return tuple(
        Candidate(rank, mask, probability, mean_probability(mask, probability), measurements)
        for rank, (measurements, mask, probability) in enumerate(measured, 1)
    )


def mean_probability(mask: Volume, probability: Volume) -> float:
    """The mask must lie within the probabilities, on their lattice."""
    return float(probability.array[probability.grid.box_around(mask.grid)][mask.array].mean(dtype=float))
