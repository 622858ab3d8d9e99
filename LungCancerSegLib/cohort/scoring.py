"""Scoring one case's candidates against its reference, for model cards and studies alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume


@dataclass(frozen=True)
class CaseReference:
    """What a case is scored against. What is `ignored`, and not tumour, counts neither way.

    `tumour` is empty for a scan without one. `false_alarms` are the candidates that a reviewer rejected as no lesion.
    """

    tumour: Volume
    ignored: Volume
    tumour_names: tuple[str, ...] = ()
    ignored_names: tuple[str, ...] = ()
    false_alarms: tuple[Volume, ...] = ()

    def counted(self, masks: Sequence[Volume]) -> Volume:
        """The masks together, without what is ignored."""
        if not masks:
            return self.tumour.with_array(np.zeros_like(self.tumour.array))
        mask = union(masks, masks[0].grid)
        if not self.ignored.array.any():
            return mask
        return mask.with_array(mask.array & (_on(self.tumour, mask) | ~_on(self.ignored, mask)))


@dataclass(frozen=True)
class CaseScore:
    """How a case's candidates compare with its reference.

    `dice` and `volume_ratio` are of all candidates together: 0 for a miss, and None on a scan without tumour.
    `candidate_dice` is in order of rank. A false candidate touches neither the tumour nor anything that is ignored.
    """

    reference_cm3: float
    dice: float | None
    volume_ratio: float | None
    candidate_dice: tuple[float, ...]
    false_candidates: int

    @property
    def true_rank(self) -> int | None:
        """The rank, from 1, of the candidate that fits the tumour best. None if none touches it."""
        return self.candidate_dice.index(self.best_dice) + 1 if self.best_dice else None

    @property
    def best_dice(self) -> float:
        return max(self.candidate_dice, default=0.0)


def score_candidates(candidates: Sequence[Volume], reference: CaseReference) -> CaseScore:
    candidate_dice = tuple(dice(reference.counted([mask]), reference.tumour) for mask in candidates)
    elsewhere = [mask for mask, value in zip(candidates, candidate_dice, strict=True) if value == 0]
    false_candidates = sum(dice(mask, reference.ignored) == 0 for mask in elsewhere)
    reference_cm3, found = volume_cm3(reference.tumour), reference.counted(candidates)
    if not reference_cm3:
        return CaseScore(0.0, None, None, candidate_dice, false_candidates)
    ratio = volume_cm3(found) / reference_cm3
    return CaseScore(reference_cm3, dice(found, reference.tumour), ratio, candidate_dice, false_candidates)


def is_separate_lesion(other: Volume, tumour: Volume) -> bool:
    """Whether a contour is of another lesion, and not another observer's outline of the tumour or a margin round it."""
    shared = tumour.with_array(tumour.array & _on(other, tumour))
    return volume_cm3(shared) <= min(volume_cm3(other), volume_cm3(tumour)) / 2


def _on(mask: Volume, other: Volume) -> np.ndarray:
    return resample(mask, other.grid, "nearest").array
