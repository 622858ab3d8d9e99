"""Folds, and the scores of predictions."""

import numpy as np
from scipy import stats

ACCURACY, BALANCED_ACCURACY, AUC = METRICS = ("accuracy", "balanced_accuracy", "auc")


def stratified_folds(alive: np.ndarray, cohorts: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each patient's fold. Patients are dealt out in turn, so every fold has its share of each outcome and cohort."""
    order = np.lexsort((np.random.default_rng(seed).permutation(len(alive)), cohorts, alive))
    return np.argsort(order) % count


def scores(alive: np.ndarray, margins: np.ndarray) -> dict[str, float]:
    """Both outcomes must be present. A margin above 0 predicts survival."""
    right = (margins > 0) == alive
    survivors, others = int(alive.sum()), int((~alive).sum())
    return {
        ACCURACY: float(right.mean()),
        BALANCED_ACCURACY: float(right[alive].mean() + right[~alive].mean()) / 2,
        AUC: float(stats.rankdata(margins)[alive].mean() - (survivors + 1) / 2) / others,
    }
