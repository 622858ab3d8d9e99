"""Several people's contours of one lesion: their consensus, and how well they agree."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import connected_components

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume

ConsensusMethod = Literal["majority", "staple"]

_SAME_LESION_SHARE = 0.5
_STAPLE_MARGIN_MM = 10
_STAPLE_ROUNDS = 100


@dataclass(frozen=True)
class ObserverAgreement:
    """The Dice of each pair of observers, and the point where they differ most, if they differ."""

    names: tuple[str, ...]
    dice: tuple[tuple[float, ...], ...]
    worst_lps_mm: tuple[float, ...] | None

    @classmethod
    def of(cls, names: Sequence[str], masks: Sequence[Volume]) -> "ObserverAgreement":
        table = np.eye(len(masks))
        for one, other in itertools.combinations(range(len(masks)), 2):
            table[one, other] = table[other, one] = dice(masks[one], masks[other])
        return cls(tuple(names), tuple(map(tuple, table.tolist())), worst_disagreement_lps_mm(masks))

    @property
    def mean_dice(self) -> float:
        return float(np.mean([self.dice_with_others(index) for index in range(len(self.names))]))

    def dice_with_others(self, index: int) -> float:
        return float(np.delete(self.dice[index], index).mean())


def lesion_groups(masks: Sequence[Volume]) -> list[list[int]]:
    """The indices of each lesion's masks. Two are of one lesion if half of the smaller lies in the other."""
    volumes, linked = [volume_cm3(mask) for mask in masks], np.zeros((len(masks), len(masks)), bool)
    for one, other in itertools.combinations(range(len(masks)), 2):
        shared_cm3 = dice(masks[one], masks[other]) * (volumes[one] + volumes[other]) / 2
        linked[one, other] = shared_cm3 > 0 and shared_cm3 >= _SAME_LESION_SHARE * min(volumes[one], volumes[other])
    count, labels = connected_components(linked, directed=False) if masks else (0, [])
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def consensus(masks: Sequence[Volume], method: ConsensusMethod = "majority") -> Volume:
    """What more than half drew, or what STAPLE gives a probability above a half. The masks share one lattice."""
    anyone = union(masks, masks[0].grid)
    if len(masks) == 1 or not anyone.array.any():
        return anyone
    if method == "majority":
        return anyone.with_array(2 * _votes(masks, anyone) > len(masks)).trimmed()
    import SimpleITK as sitk

    # STAPLE depends on how much background it sees, so it sees the same margin whatever the scan's size.
    margins = np.ceil(_STAPLE_MARGIN_MM / anyone.grid.spacing_mm).astype(int).tolist()
    grid = anyone.grid.crop(tuple(slice(-m, size + m) for m, size in zip(margins, anyone.grid.shape, strict=True)))
    images = [sitk.GetImageFromArray(resample(mask, grid, "nearest").array.astype(np.uint8)) for mask in masks]
    probability = sitk.STAPLE(images, 1.0, 1.0, _STAPLE_ROUNDS)
    return Volume(sitk.GetArrayFromImage(probability) > 0.5, grid).trimmed()


def worst_disagreement_lps_mm(masks: Sequence[Volume]) -> tuple[float, ...] | None:
    """A point in the largest disputed patch of the axial slice where the masks differ most. None if they are equal."""
    anyone = union(masks, masks[0].grid).canonical()
    votes = _votes(masks, anyone)
    disputes = votes * (len(masks) - votes)
    if not disputes.any():
        return None
    worst = int(disputes.sum(axis=(1, 2)).argmax())
    plane = anyone.with_array(disputes > 0).crop((slice(worst, worst + 1), *(slice(0, n) for n in votes.shape[1:])))
    return tuple(inner_point_lps_mm(max(components(plane), key=volume_cm3)).round(2).tolist())


def _votes(masks: Sequence[Volume], anyone: Volume) -> np.ndarray:
    votes = np.zeros(anyone.grid.shape, np.int16)
    for mask in masks:
        votes += resample(mask, anyone.grid, "nearest").array
    return votes
