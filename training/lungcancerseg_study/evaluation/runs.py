"""A run: one folder of predictions, scored against the references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lungcancerseg_study.contours import Contours, StudyCase, case_key
from lungcancerseg_study.evaluation.groups import size_of
from lungcancerseg_study.evaluation.scores import Score, score_case
from lungcancerseg_study.execution import Workers
from LungCancerSegLib.analysis.metrics import Metrics
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.errors import InputError

PLAIN, SIMULATED = "all candidates", "simulated radiologist"


@dataclass(frozen=True)
class Scored:
    case: StudyCase
    prediction: Contours
    dataset: str
    score: Score

    @property
    def split(self) -> str:
        return self.prediction.split

    @property
    def has_lesion(self) -> bool:
        return self.score.reference_cm3 > 0

    @property
    def size(self) -> str:
        return size_of(self.score.reference_cm3) if self.has_lesion else "no lesion"


@dataclass(frozen=True)
class Run:
    """`failed` and `unmatched` hold (case, reason) pairs."""

    name: str
    scored: list[Scored]
    failed: list[tuple[str, str]]
    unmatched: list[tuple[str, str]]


@dataclass(frozen=True)
class Evaluation:
    """What all runs share. The mappings are by case key."""

    references: Mapping[str, Contours]
    images: Mapping[str, Case]
    datasets: Mapping[str, str]

    def runs(self, predictions: Mapping[str, Mapping[str, Contours]], workers: Workers, cache: Path) -> list[Run]:
        """From each run's predictions by its name. Runs that share no case are on different test sets."""
        cases = {name: self._matched(name, own) for name, own in predictions.items()}
        runs = []
        for name, own in predictions.items():
            other_sets = {key for other in predictions.values() if own.keys().isdisjoint(other) for key in other}
            scored, failed = self._score(cases[name], workers, cache)
            expected = [one for key, one in self.references.items() if key not in own and key not in other_sets]
            unmatched = [(one.name, "No prediction.") for one in expected]
            unmatched += [(one.name, "No reference.") for key, one in own.items() if key not in self.references]
            runs.append(Run(name, scored, failed, unmatched))
        return runs

    def _matched(self, name: str, predictions: Mapping[str, Contours]) -> list[StudyCase]:
        cases = [
            StudyCase(reference.name, reference, predictions[key], self.images.get(key))
            for key, reference in sorted(self.references.items())
            if key in predictions
        ]
        if not cases:
            raise InputError(
                f"No prediction of '{name}' is named like a reference: compare '{min(predictions)}' with "
                f"'{min(self.references)}'. Give both one name."
            )
        return cases

    def _score(
        self, cases: list[StudyCase], workers: Workers, cache: Path
    ) -> tuple[list[Scored], list[tuple[str, str]]]:
        scored, failed = [], []
        for outcome in workers.run(partial(score_case, cache), cases, "Scores"):
            case = outcome.case
            if outcome.value is None:
                failed.append((case.name, case.without_dicom_paths(outcome.failure)))
            else:
                scored.append(Scored(case, case.prediction, self.datasets[case_key(case.name)], outcome.value))
        if not scored:
            raise InputError("No case could be scored. {}: {}".format(*failed[0]))
        return scored, failed


def metrics_of(cases: Sequence[Scored], contour: str) -> list[Metrics]:
    """Of the scans with a lesion: each for PLAIN, and those that are kept for SIMULATED."""
    scores = [scored.score for scored in cases if scored.has_lesion]
    return [score.plain for score in scores] if contour == PLAIN else [s.chosen for s in scores if s.chosen]
