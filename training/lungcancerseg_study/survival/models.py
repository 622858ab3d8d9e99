"""The classifiers, their scores, and the search that chooses one from the training patients alone."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ParameterSampler
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

FOREST, SVM, MLP = "random forest", "SVM", "MLP"
SEARCH_TREES, FINAL_TREES = 30, 500

_CLASSIFIERS = {FOREST: RandomForestClassifier, SVM: SVC, MLP: MLPClassifier}
_FEATURE_COUNTS = [5, 10, 20, 40, 80]
_SPACES: dict[str, dict[str, Any]] = {
    FOREST: {
        "n_estimators": [SEARCH_TREES],
        "ccp_alpha": stats.loguniform(0.001, 0.05),
        "min_samples_leaf": [1, 2, 4, 8],
        "max_features": ["sqrt", "log2", 0.3],
        "class_weight": [None, "balanced"],
    },
    SVM: {
        "kernel": ["rbf"],
        "C": stats.loguniform(0.1, 100),
        "gamma": stats.loguniform(0.0003, 0.3),
        "class_weight": [None, "balanced"],
    },
    MLP: {
        "solver": ["lbfgs"],
        "max_iter": [60],
        "hidden_layer_sizes": [[8], [16], [32], [16, 8]],
        "activation": ["relu", "tanh"],
        "alpha": stats.loguniform(0.01, 30),
    },
}
ACCURACY, BALANCED_ACCURACY, AUC = METRICS = ("accuracy", "balanced_accuracy", "auc")
INNER_FOLDS = 3
_SHARE_OF_FINALISTS = 0.2


@dataclass(frozen=True)
class Draw:
    """A classifier with random hyperparameters. It sees the best-ranked so many `features`, or with None all."""

    kind: str
    features: int | None
    parameters: dict[str, Any]

    def in_full(self) -> "Draw":
        """The draw at its final size. More trees only steady a forest, so the search compares small ones."""
        if self.kind != FOREST:
            return self
        return replace(self, parameters=self.parameters | {"n_estimators": FINAL_TREES})


PAPER_PRESET = Draw(FOREST, None, {"n_estimators": 1000, "ccp_alpha": 0.01})


class FoldData:
    """Features as [patient, feature], filled in, scaled and ranked from the training patients alone."""

    def __init__(self, train: np.ndarray, train_alive: np.ndarray, test: np.ndarray) -> None:
        imputer, scaler = SimpleImputer(keep_empty_features=True), StandardScaler()
        train = scaler.fit_transform(imputer.fit_transform(train))
        # On standardised features, the gap between the classes' means ranks them as the ANOVA F-test does.
        gaps = np.abs(train[train_alive].mean(axis=0) - train[~train_alive].mean(axis=0))
        order = np.argsort(-gaps, kind="stable")
        self.train, self.train_alive = train[:, order], train_alive
        self.test = scaler.transform(imputer.transform(test))[:, order]

    def margins(self, draw: Draw, seed: int) -> np.ndarray:
        """Fits the classifier, and gives each test patient's margin. Above 0 means alive."""
        classifier = _CLASSIFIERS[draw.kind](**draw.parameters, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.fit(self.train[:, : draw.features], self.train_alive)
        test = self.test[:, : draw.features]
        return classifier.decision_function(test) if draw.kind == SVM else classifier.predict_proba(test)[:, 1] - 0.5


def random_draws(count: int, seed: int) -> dict[str, list[Draw]]:
    """So many draws for each kind of classifier."""
    return {
        kind: [
            Draw(kind, drawn.pop("features"), {name: _plain(value) for name, value in drawn.items()})
            for drawn in ParameterSampler(space | {"features": _FEATURE_COUNTS}, count, random_state=seed)
        ]
        for kind, space in _SPACES.items()
    }


def _plain(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def stratified_folds(alive: np.ndarray, cohorts: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each patient's fold. Patients are dealt out in turn, so every fold has its share of each outcome and cohort."""
    order = np.lexsort((np.random.default_rng(seed).permutation(len(alive)), cohorts, alive))
    return np.argsort(order) % count


def scores(alive: np.ndarray, margins: np.ndarray) -> dict[str, float]:
    """Accuracy, balanced accuracy and AUC. Both outcomes must be present. A margin above 0 predicts survival."""
    right = (margins > 0) == alive
    survivors, others = int(alive.sum()), int((~alive).sum())
    return {
        ACCURACY: float(right.mean()),
        BALANCED_ACCURACY: float(right[alive].mean() + right[~alive].mean()) / 2,
        AUC: float(stats.rankdata(margins)[alive].mean() - (survivors + 1) / 2) / others,
    }


@dataclass(frozen=True)
class TriedDraw:
    """A draw with its score on each inner fold that it was tried on: the mean of accuracy and AUC."""

    draw: Draw
    scores: list[float]


def search(
    features: np.ndarray, alive: np.ndarray, cohorts: np.ndarray, draws: Mapping[str, Sequence[Draw]], seed: int
) -> list[TriedDraw]:
    """Ranks the draws, the winner first. Each is tried on one inner fold, and the best fifth of a kind on all."""
    folds = stratified_folds(alive, cohorts, INNER_FOLDS, seed)
    tests = [folds == fold for fold in range(INNER_FOLDS)]
    splits = [FoldData(features[~test], alive[~test], features[test]) for test in tests]

    def score(draw: Draw, fold: int) -> float:
        # Accuracy alone would choose a majority guess where few survive, and AUC alone ignores the threshold.
        figures = scores(alive[tests[fold]], splits[fold].margins(draw, seed))
        return (figures[ACCURACY] + figures[AUC]) / 2

    trials = []
    for own in draws.values():
        first = sorted((TriedDraw(draw, [score(draw, 0)]) for draw in own), key=_sort_key, reverse=True)
        for trial in first[: math.ceil(_SHARE_OF_FINALISTS * len(own))]:
            trial.scores.extend(score(trial.draw, fold) for fold in range(1, INNER_FOLDS))
        trials += first
    return sorted(trials, key=_sort_key, reverse=True)


def _sort_key(trial: TriedDraw) -> tuple[int, float]:
    return len(trial.scores), sum(trial.scores)
