"""Cross-validating every arm of a population on the same folds."""

import hashlib
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import sklearn

from lungcancerseg_study.execution import cached
from lungcancerseg_study.survival.models import (
    INNER_FOLDS,
    PAPER_PRESET,
    Draw,
    FoldData,
    TriedDraw,
    random_draws,
    search,
    stratified_folds,
)
from lungcancerseg_study.survival.populations import MANUAL, Population
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.errors import InputError

MAJORITY, COHORT_ONLY = "majority class", "cohort only"


@dataclass(frozen=True)
class Protocol:
    """How to cross-validate. With `preset`, the paper's forest replaces the search among `draws` of each kind."""

    folds: int = 10
    draws: int = 50
    seed: int = 0
    preset: bool = False

    @property
    def fewest_of_each_outcome(self) -> int:
        return max(self.folds, 2 * INNER_FOLDS)


@dataclass(frozen=True, eq=False)
class FoldTask:
    """One feature set in one outer fold. `features` is by contour, and `test` marks the fold's patients."""

    feature_set: str
    fold: int
    features: dict[str, np.ndarray]
    alive: np.ndarray
    cohorts: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Fit:
    """One fold's chosen classifier, its search, and the test patients' `margins` by contour."""

    chosen: Draw
    trials: list[TriedDraw]
    margins: dict[str, list[float]]


@dataclass(frozen=True, eq=False)
class Validation:
    """Each patient's fold, and out-of-fold margin by arm and by baseline. `fits` is by feature set and fold."""

    population: Population
    folds: np.ndarray
    arms: dict[str, np.ndarray]
    baselines: dict[str, np.ndarray]
    fits: dict[tuple[str, int], Fit]


def arm_name(feature_set: str, contour: str) -> str:
    return f"{feature_set}, {contour}"


def validate(population: Population, protocol: Protocol, executor: Executor, cache: Path) -> Validation:
    alive, cohorts = population.alive, population.cohorts
    folds = stratified_folds(alive, cohorts, protocol.folds, protocol.seed)
    tasks = [
        FoldTask(name, fold, features, alive, cohorts, folds == fold)
        for name, features in population.features.items()
        for fold in range(protocol.folds)
    ]
    arms: dict[str, np.ndarray] = {}
    fits = {}
    for outcome in all_outcomes(partial(fit_fold, protocol, cache), tasks, executor, population.name):
        task, fit = outcome.case, outcome.value
        if fit is None:
            raise InputError(f"Fold {task.fold + 1} failed ({outcome.failure}). The others are kept; run it again.")
        fits[task.feature_set, task.fold] = fit
        for contour, margins in fit.margins.items():
            arms.setdefault(arm_name(task.feature_set, contour), np.empty(len(alive)))[task.test] = margins
    baselines = {MAJORITY: _baseline(alive, np.zeros(len(alive)), folds)}
    if len(set(cohorts)) > 1:
        baselines[COHORT_ONLY] = _baseline(alive, cohorts, folds)
    return Validation(population, folds, arms, baselines, fits)


def fit_fold(protocol: Protocol, cache: Path, task: FoldTask) -> Fit:
    """Chooses a classifier on the training patients' manual contours, then trains and tests it on each contour."""
    draws = {} if protocol.preset else random_draws(protocol.draws, protocol.seed)
    train, alive = ~task.test, task.alive[~task.test]

    def fit() -> Fit:
        trials = search(task.features[MANUAL][train], alive, task.cohorts[train], draws, protocol.seed) if draws else []
        chosen = trials[0].draw.in_full() if trials else PAPER_PRESET
        margins = {
            contour: FoldData(values[train], alive, values[task.test]).margins(chosen, protocol.seed).tolist()
            for contour, values in task.features.items()
        }
        return Fit(chosen, trials, margins)

    arrays = [*task.features.values(), task.alive, task.cohorts, task.test]
    data = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
    key = fingerprint([], (data, protocol, draws, sklearn.__version__))
    return cached(cache, key, Fit, fit)


def _baseline(alive: np.ndarray, groups: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Margins from the share that survived among the training patients of the same group."""
    margins = np.empty(len(alive))
    for fold in np.unique(folds):
        for group in np.unique(groups):
            train, same = folds != fold, groups == group
            margins[~train & same] = alive[train & same if (train & same).any() else train].mean() - 0.5
    return margins
