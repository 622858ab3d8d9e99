"""Choosing a classifier and its hyperparameters, from the training patients alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lungcancerseg_study.survival.models import Draw, FoldData
from lungcancerseg_study.survival.scoring import ACCURACY, AUC, scores, stratified_folds

INNER_FOLDS = 3

_SHARE_OF_FINALISTS = 0.2


@dataclass(frozen=True)
class TriedDraw:
    """One score for each inner fold that the draw was tried on: the mean of accuracy and AUC."""

    draw: Draw
    scores: list[float]


def search(
    features: np.ndarray, alive: np.ndarray, cohorts: np.ndarray, draws: Mapping[str, Sequence[Draw]], seed: int
) -> list[TriedDraw]:
    """The winner first. Every draw is tried on one inner fold, and the best fifth of each kind on all."""
    folds = stratified_folds(alive, cohorts, INNER_FOLDS, seed)
    tests = [folds == fold for fold in range(INNER_FOLDS)]
    splits = [FoldData.prepared(features[~test], alive[~test], features[test]) for test in tests]

    def score(draw: Draw, fold: int) -> float:
        # Accuracy alone would choose a majority guess where few survive, and AUC alone ignores the threshold.
        figures = scores(alive[tests[fold]], splits[fold].margins(draw, seed))
        return (figures[ACCURACY] + figures[AUC]) / 2

    trials = []
    for own in draws.values():
        first = sorted((TriedDraw(draw, [score(draw, 0)]) for draw in own), key=_merit, reverse=True)
        for trial in first[: math.ceil(_SHARE_OF_FINALISTS * len(own))]:
            trial.scores.extend(score(trial.draw, fold) for fold in range(1, INNER_FOLDS))
        trials += first
    return sorted(trials, key=_merit, reverse=True)


def _merit(trial: TriedDraw) -> tuple[int, float]:
    return len(trial.scores), sum(trial.scores)
