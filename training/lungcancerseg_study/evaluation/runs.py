"""A run: one folder of predictions, scored against the references."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lungcancerseg_study.evaluation.groups import size_of
from lungcancerseg_study.evaluation.scores import CaseMetrics, measure_case
from LungCancerSegLib.analysis.metrics import Metrics
from LungCancerSegLib.cohort.cases import Case, Prediction
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.scoring import CaseScore
from LungCancerSegLib.errors import InputError

PLAIN, SIMULATED = "all candidates", "simulated radiologist"


@dataclass(frozen=True)
class ScoredCase:
    case: Case
    prediction: Prediction
    metrics: CaseMetrics

    @property
    def score(self) -> CaseScore:
        return self.metrics.score

    @property
    def split(self) -> str:
        return self.prediction.split

    @property
    def partition(self) -> str:
        return self.prediction.partition

    @property
    def dataset(self) -> str:
        return self.case.dataset

    @property
    def warnings(self) -> list[str]:
        return [*self.prediction.warnings, *self.metrics.warnings]

    @property
    def has_lesion(self) -> bool:
        return self.score.reference_cm3 > 0

    @property
    def size(self) -> str:
        return size_of(self.score.reference_cm3) if self.has_lesion else "no lesion"


@dataclass(frozen=True)
class ScoredRun:
    """A run's scored cases. `failed` and `unmatched` hold (case, reason) pairs."""

    name: str
    scored: list[ScoredCase]
    failed: list[tuple[str, str]]
    unmatched: list[tuple[str, str]]


def score_runs(runs: Mapping[str, Sequence[Case]], executor: Executor, cache: Path) -> list[ScoredRun]:
    """Scores each run's cases, given by its name. Runs that share no prediction are on different test sets."""
    matched = {name: _matched(name, cases) for name, cases in runs.items()}
    predicted = {name: {case.key for case in cases if case.prediction} for name, cases in runs.items()}
    results = []
    for name, cases in runs.items():
        other_sets = {key for keys in predicted.values() if keys.isdisjoint(predicted[name]) for key in keys}
        unmatched = list(_unmatched([case for case in cases if case.key not in other_sets]))
        results.append(ScoredRun(name, *_score(matched[name], executor, cache), unmatched))
    return results


def metrics_of(cases: Sequence[ScoredCase], contour: str) -> list[Metrics]:
    """The metrics of the scans with a lesion: all for PLAIN, and those that are kept for SIMULATED."""
    every = [scored.metrics for scored in cases if scored.has_lesion]
    return [one.plain for one in every] if contour == PLAIN else [one.chosen for one in every if one.chosen]


def _matched(name: str, cases: Sequence[Case]) -> list[Case]:
    both = [case for case in cases if case.reference and case.prediction]
    if not both:
        prediction = next((case.name for case in cases if case.prediction), "")
        reference = next(case.name for case in cases if case.reference)
        raise InputError(
            f"No prediction of '{name}' is named like a reference: compare '{prediction}' with '{reference}'. "
            "Give both one name, or give the CTs with --images."
        )
    usable = [case for case in both if case.prediction and not case.prediction.unusable]
    if not usable:
        raise InputError("No case could be scored. {}: {}".format(*next(_unmatched(both))))
    return usable


def _unmatched(cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    for case in cases:
        if case.prediction is None:
            if case.reference:
                yield case.name, "No prediction."
        elif case.prediction.unusable or case.reference is None:
            yield case.name, case.prediction.unusable or "No reference."


def _score(cases: list[Case], executor: Executor, cache: Path) -> tuple[list[ScoredCase], list[tuple[str, str]]]:
    scored, failed = [], []
    for outcome in all_outcomes(partial(measure_case, cache), cases, executor, "Scores"):
        if outcome.value and outcome.case.prediction:
            scored.append(ScoredCase(outcome.case, outcome.case.prediction, outcome.value))
        else:
            failed.append((outcome.case.name, outcome.failure))
    if not scored:
        raise InputError("No case could be scored. {}: {}".format(*failed[0]))
    return scored, failed
