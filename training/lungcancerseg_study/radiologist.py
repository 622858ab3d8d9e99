"""The simulated radiologist, who picks the candidate that best fits the reference and gives up on poor ones."""

from collections.abc import Sequence

MIN_DICE = 0.3
CAVEAT = (
    f"The simulated radiologist takes the candidate with the highest Dice and drops cases under {MIN_DICE}. "
    "It looks at the reference, so its figures are better than a user can expect."
)


def best_rank(candidate_dice: Sequence[float]) -> int | None:
    """The rank of the true lesion, from 1. None if no candidate touches the reference."""
    best = max(candidate_dice, default=0.0)
    return candidate_dice.index(best) + 1 if best > 0 else None


def chosen_rank(candidate_dice: Sequence[float]) -> int | None:
    """None if the case is dropped."""
    return best_rank(candidate_dice) if max(candidate_dice, default=0.0) >= MIN_DICE else None
