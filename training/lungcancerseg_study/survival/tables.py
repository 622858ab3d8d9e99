"""The scores and tests of a cross-validation, and the tables that `survival` writes."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from lungcancerseg_study.evaluation.statistics import paired_t_p
from lungcancerseg_study.output import Row
from lungcancerseg_study.survival.models import METRICS, scores
from lungcancerseg_study.survival.populations import Participant
from lungcancerseg_study.survival.validation import Validation

FoldScores = dict[str, dict[str, np.ndarray]]
"""By arm or baseline, then by metric: one score for each fold."""


def fold_scores(validation: Validation) -> FoldScores:
    alive, tests = validation.population.alive, [validation.folds == fold for fold in np.unique(validation.folds)]
    result = {}
    for arm, margins in (validation.arms | validation.baselines).items():
        each = [scores(alive[test], margins[test]) for test in tests]
        result[arm] = {metric: np.array([fold[metric] for fold in each]) for metric in METRICS}
    return result


def p_values(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The paired t-test's p over folds: plain, and corrected for their overlapping training sets."""
    differences = np.round(first - second, 12)
    return paired_t_p(differences), paired_t_p(differences, test_to_train_ratio=1 / (len(first) - 1))


def survival_tables(members: Sequence[Participant], validations: Sequence[Validation]) -> dict[str, list[Row]]:
    makers = {
        "arms.csv": _arm_rows,
        "folds.csv": _fold_rows,
        "p_values.csv": _p_rows,
        "predictions.csv": _prediction_rows,
        "search.csv": _search_rows,
    }
    columns = ("case", "cohort", "alive_at_five_years", "split", "left_out")
    patients: list[Row] = [dict(zip(columns, astuple(member), strict=True)) for member in members]
    return {"patients.csv": patients} | {
        name: [{"population": one.population.name, **row} for one in validations for row in rows(one)]
        for name, rows in makers.items()
    }


def _arm_rows(validation: Validation) -> Iterator[Row]:
    for arm, metrics in fold_scores(validation).items():
        row: dict[str, object] = {"arm": arm, "patients": len(validation.folds)}
        for metric, values in metrics.items():
            row |= {metric: values.mean(), f"{metric}_sd": values.std(ddof=1)}
        yield row


def _fold_rows(validation: Validation) -> Iterator[Row]:
    for arm, metrics in fold_scores(validation).items():
        for fold in np.unique(validation.folds).tolist():
            yield {"arm": arm, "fold": fold + 1} | {metric: values[fold] for metric, values in metrics.items()}


def _p_rows(validation: Validation) -> Iterator[Row]:
    arms = fold_scores(validation)
    for metric, (arm, other) in itertools.product(METRICS, itertools.combinations(arms, 2)):
        first, second = arms[arm][metric], arms[other][metric]
        plain, corrected = p_values(first, second)
        difference = round(first.mean() - second.mean(), 12)
        compared = {"metric": metric, "arm": arm, "other": other}
        yield compared | {"difference": difference, "p": plain, "corrected_p": corrected}


def _prediction_rows(validation: Validation) -> Iterator[Row]:
    for index, member in enumerate(validation.population.members):
        patient = {"case": member.name, "fold": int(validation.folds[index]) + 1, "alive_at_five_years": member.alive}
        yield patient | {arm: margins[index] for arm, margins in validation.arms.items()}


def _search_rows(validation: Validation) -> Iterator[Row]:
    for (feature_set, fold), fit in validation.fits.items():
        for place, trial in enumerate(fit.trials):
            yield {
                "set": feature_set,
                "fold": fold + 1,
                "chosen": place == 0,
                "classifier": trial.draw.kind,
                "features": trial.draw.features,
                "parameters": json.dumps(trial.draw.parameters),
                "inner_folds": len(trial.scores),
                "inner_score": float(np.mean(trial.scores)),
            }
