"""The simulated radiologist, who picks the candidate that best fits the reference and gives up on poor ones."""

from LungCancerSegLib.cohort.scoring import CaseScore

MIN_DICE = 0.3
CAVEAT = (
    f"The simulated radiologist takes the candidate with the highest Dice and drops cases under {MIN_DICE}. "
    "It looks at the reference, so its figures are better than a user can expect."
)


def chosen_rank(score: CaseScore) -> int | None:
    """The rank of the candidate that the radiologist picks, or None if the case is dropped."""
    return score.true_rank if score.best_dice >= MIN_DICE else None
