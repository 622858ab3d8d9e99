"""The paired t-test."""

import math

import numpy as np
from scipy import stats


def paired_t_p(differences: np.ndarray, test_to_train_ratio: float = 0.0) -> float:
    """Two-sided. A ratio above 0 gives Nadeau and Bengio's correction for folds whose training sets overlap."""
    count, mean = len(differences), float(differences.mean())
    error = math.sqrt((1 / count + test_to_train_ratio) * differences.var(ddof=1))
    if error == 0:
        return float(mean == 0)
    return float(2 * stats.t.sf(abs(mean) / error, count - 1))
