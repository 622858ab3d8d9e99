"""Summaries of one metric over cases, agreement between volumes, and the paired t-test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import stats

RESAMPLES = 2000

_INTERVAL_PERCENTILES = (2.5, 97.5)
_LIMITS_OF_AGREEMENT_SD = 1.96


@dataclass(frozen=True)
class Summary:
    """A metric's statistics, with 95 % bootstrap intervals. `undefined` counts the cases without a value."""

    cases: int
    undefined: int
    mean: float = math.nan
    sd: float = math.nan
    mean_low: float = math.nan
    mean_high: float = math.nan
    median: float = math.nan
    median_low: float = math.nan
    median_high: float = math.nan


@dataclass(frozen=True)
class VolumeAgreement:
    """Bland-Altman figures of automatic minus manual volume, and the line that predicts automatic from manual."""

    cases: int
    bias_cm3: float
    lower_limit_cm3: float
    upper_limit_cm3: float
    paired_t_p: float
    pearson: float
    pearson_p: float
    slope: float
    intercept_cm3: float
    mean_ratio: float
    median_ratio: float


def summarise(values: Sequence[float | None]) -> Summary:
    ordered = np.sort([value for value in values if value is not None])
    count, undefined = ordered.size, len(values) - ordered.size
    if count < 2:
        only = float(ordered[0]) if count else math.nan
        return Summary(len(values), undefined, mean=only, median=only)
    resampled = ordered[_sorted_resamples(count)]
    medians = resampled[:, [(count - 1) // 2, count // 2]].mean(axis=1)
    mean_low, mean_high = np.percentile(resampled.mean(axis=1), _INTERVAL_PERCENTILES).tolist()
    median_low, median_high = np.percentile(medians, _INTERVAL_PERCENTILES).tolist()
    mean, sd, median = float(ordered.mean()), float(ordered.std(ddof=1)), float(np.median(ordered))
    return Summary(len(values), undefined, mean, sd, mean_low, mean_high, median, median_low, median_high)


def volume_agreement(automatic_cm3: np.ndarray, manual_cm3: np.ndarray) -> VolumeAgreement | None:
    """How well the volumes agree. None for under three cases, or if all manual volumes are equal."""
    if len(manual_cm3) < 3 or np.ptp(manual_cm3) == 0:
        return None
    differences, ratios = automatic_cm3 - manual_cm3, automatic_cm3 / manual_cm3
    bias, spread = float(differences.mean()), _LIMITS_OF_AGREEMENT_SD * float(differences.std(ddof=1))
    line, varies = stats.linregress(manual_cm3, automatic_cm3), np.ptp(automatic_cm3) > 0
    return VolumeAgreement(
        cases=len(manual_cm3),
        bias_cm3=bias,
        lower_limit_cm3=bias - spread,
        upper_limit_cm3=bias + spread,
        paired_t_p=paired_t_p(differences),
        pearson=float(line.rvalue) if varies else math.nan,
        pearson_p=float(line.pvalue) if varies else math.nan,
        slope=float(line.slope),
        intercept_cm3=float(line.intercept),
        mean_ratio=float(ratios.mean()),
        median_ratio=float(np.median(ratios)),
    )


@lru_cache(maxsize=1)
def _sorted_resamples(count: int) -> np.ndarray:
    """Indices into sorted values, so that each resample's median is its middle. All metrics of a group share them."""
    return np.sort(np.random.default_rng(0).integers(count, size=(RESAMPLES, count), dtype=np.int32))


def paired_t_p(differences: np.ndarray, test_to_train_ratio: float = 0.0) -> float:
    """The two-sided p. A ratio above 0 gives Nadeau and Bengio's correction for overlapping training sets."""
    count, mean = len(differences), float(differences.mean())
    error = math.sqrt((1 / count + test_to_train_ratio) * differences.var(ddof=1))
    if error == 0:
        return float(mean == 0)
    return float(2 * stats.t.sf(abs(mean) / error, count - 1))
