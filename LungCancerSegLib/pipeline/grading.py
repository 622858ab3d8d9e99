"""How good a candidate's contour probably is, from how sure the outliners are inside it."""

import math
from dataclasses import replace

from LungCancerSegLib.analysis.candidates import Candidate, Grade
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.manifest import Grading

GOOD_DICE = 0.85


def sureness(candidate: Candidate) -> float:
    """The mean of the candidate's stored probabilities inside its contour, from 0 to 1."""
    percent = resample(candidate.percent, candidate.mask.grid, "nearest").array
    return float(percent[candidate.mask.array].mean()) / 100


def expected_dice(grading: Grading, sureness: float) -> float:
    return 0.5 + 0.5 * math.tanh((grading.bias + grading.weight * sureness) / 2)


def grade(grading: Grading, dice: float) -> Grade:
    return "poor" if dice < grading.poor_below else "fair" if dice < GOOD_DICE else "good"


def graded(candidate: Candidate, grading: Grading | None) -> Candidate:
    """The candidate with its expected Dice and its grade, if the model is calibrated for them."""
    if grading is None:
        return candidate
    dice = expected_dice(grading, sureness(candidate))
    return replace(candidate, expected_dice=dice, grade=grade(grading, dice))
