"""The agreement (ICC) of features between manual and automatic contours, for the groups that a report shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lungcancerseg_study.output import Row
from lungcancerseg_study.radiomics.families import family
from LungCancerSegLib.cohort.splits import TRAINED_ON, headline_splits

ANY_DICE = "any"
BANDS = ("poor (< 0.5)", "moderate (0.5 to < 0.75)", "good (0.75 to < 0.9)", "excellent (≥ 0.9)")
BAND_EDGES = (0.5, 0.75, 0.9)
MIN_CASES = 3

_DICE_EDGES = (0.3, 0.5, 0.7, 0.8, 0.9)
_DICE_RANGES = ("[0.3, 0.5)", "[0.5, 0.7)", "[0.7, 0.8)", "[0.8, 0.9)", "[0.9, 1]")


def icc(ratings: np.ndarray) -> np.ndarray:
    """ICC(2,1) of each feature, from [case, rater, feature], over the cases that have it. NaN where undefined."""
    raters = ratings.shape[1]
    complete = np.isfinite(ratings).all(axis=1, keepdims=True)
    cases = complete.sum(axis=(0, 1))
    varies = np.max(ratings, (0, 1), where=complete, initial=-np.inf) > np.min(
        ratings, (0, 1), where=complete, initial=np.inf
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.where(complete, ratings, 0).sum(axis=(0, 1)) / (cases * raters)
        centred = np.where(complete, ratings - mean, 0)
        case_squares = raters * np.square(centred.mean(axis=1)).sum(axis=0)
        rater_squares = np.square(centred.sum(axis=0)).sum(axis=0) / cases
        error_squares = np.square(centred).sum(axis=(0, 1)) - case_squares - rater_squares
        between_cases, between_raters = case_squares / (cases - 1), rater_squares / (raters - 1)
        error = error_squares / ((cases - 1) * (raters - 1))
        values = (between_cases - error) / (
            between_cases + (raters - 1) * error + raters * (between_raters - error) / cases
        )
    return np.where(varies & (cases >= MIN_CASES) & np.isfinite(values), values, np.nan)


def band_counts(values: np.ndarray) -> np.ndarray:
    """How many of the defined ICCs fall in each of BANDS."""
    return np.bincount(np.digitize(values[np.isfinite(values)], BAND_EDGES), minlength=len(BANDS))


def median_icc(values: np.ndarray) -> float:
    defined = values[np.isfinite(values)]
    return float(np.median(defined)) if defined.size else np.nan


def dice_ranges(dice: np.ndarray) -> dict[str, np.ndarray]:
    """Which cases lie in each range."""
    index = np.digitize(dice, _DICE_EDGES)
    return {name: index == number for number, name in enumerate(_DICE_RANGES, 1)}


@dataclass(frozen=True, eq=False)
class Agreement:
    """One ICC for each feature, over one group of cases."""

    split: str
    dice_range: str
    cases: int
    values: np.ndarray


def agreements(ratings: np.ndarray, dice: np.ndarray, splits: Sequence[str]) -> list[Agreement]:
    """Each group's ICCs, from [case, contour, feature]. The first is the headline. Training patients stay apart."""
    headline = sorted(headline_splits(splits))
    groups = [headline]
    if TRAINED_ON in splits and TRAINED_ON not in headline:
        groups.append([TRAINED_ON])
    return [
        Agreement(" or ".join(group), name, int(chosen.sum()), icc(ratings[chosen]))
        for group in groups
        for name, in_range in {ANY_DICE: np.ones(len(dice), bool), **dice_ranges(dice)}.items()
        for chosen in [in_range & np.isin(splits, group)]
    ]


def icc_rows(results: Sequence[Agreement], features: Sequence[str]) -> list[Row]:
    if not results:
        return []
    return [
        {"feature": name, "family": family(name)}
        | {f"{result.split}, Dice {result.dice_range}": result.values[column] for result in results}
        for column, name in enumerate(features)
    ]


def band_rows(results: Sequence[Agreement], kind: str, groups: Mapping[str, list[int]]) -> list[Row]:
    """The number of ICCs in each band, for each of the `groups` of columns. `kind` heads their names."""
    return [
        {"split": result.split, "dice_range": result.dice_range, "cases": result.cases, kind: name}
        | {"features": len(columns), "undefined": int(np.isnan(result.values[columns]).sum())}
        | dict(zip(BANDS, band_counts(result.values[columns]).tolist(), strict=True))
        | {"median_icc": median_icc(result.values[columns])}
        for result in results
        for name, columns in groups.items()
    ]
