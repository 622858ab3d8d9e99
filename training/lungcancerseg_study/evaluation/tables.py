"""The tables that `evaluate` writes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np

from lungcancerseg_study.evaluation.groups import ALL, SIZES
from lungcancerseg_study.evaluation.runs import PLAIN, SIMULATED, ScoredCase, ScoredRun, metrics_of
from lungcancerseg_study.evaluation.statistics import Summary, summarise, volume_agreement
from lungcancerseg_study.output import Row
from LungCancerSegLib.analysis.metrics import Metrics

DICE_LEVELS = (0, 0.5, 0.8)


@dataclass(frozen=True)
class Group:
    """The cases of one table row. `split` is never ALL, so that training patients are not mixed with others."""

    split: str
    dataset: str
    size: str
    cases: list[ScoredCase]

    def summary(self, contour: str, metric: str = "dice") -> Summary:
        return summarise([getattr(metrics, metric) for metrics in metrics_of(self.cases, contour)])

    def dice_above(self, level: float) -> list[float]:
        return [metrics.dice for metrics in metrics_of(self.cases, PLAIN) if metrics.dice > level]

    @property
    def false_candidates_per_scan(self) -> float:
        return float(np.mean([scored.score.false_candidates for scored in self.cases]))

    def volumes_cm3(self, contour: str) -> np.ndarray:
        """The volumes [automatic or manual, case]."""
        pairs = [(one.prediction_volume_cm3, one.reference_volume_cm3) for one in metrics_of(self.cases, contour)]
        return np.reshape(pairs, (-1, 2)).T


def groups(cases: Sequence[ScoredCase]) -> Iterator[Group]:
    """The groups of each split: whole, by size, by dataset, and by both."""
    for split in sorted({scored.split for scored in cases}):
        members = [scored for scored in cases if scored.split == split]
        datasets = sorted({scored.case.dataset for scored in members})
        for dataset, size in itertools.product([None, *datasets] if len(datasets) > 1 else [None], [None, *SIZES]):
            chosen = [one for one in members if dataset in (None, one.case.dataset) and size in (None, one.size)]
            if chosen:
                yield Group(split, dataset or ALL, size or ALL, chosen)


def whole_splits(run: ScoredRun) -> list[Group]:
    splits = sorted({scored.split for scored in run.scored})
    return [Group(split, ALL, ALL, [one for one in run.scored if one.split == split]) for split in splits]


def evaluation_tables(runs: Sequence[ScoredRun]) -> dict[str, list[Row]]:
    grouped = [(run, group) for run in runs for group in groups(run.scored)]
    return {
        "cases.csv": [_case_row(run, scored) for run in runs for scored in run.scored],
        "runs.csv": [_run_row(run, group) for run in runs for group in whole_splits(run)],
        "summary.csv": [row for run, group in grouped for row in _summary_rows(run, group)],
        "detection.csv": [_labels(run, group) | _detection(group) for run, group in grouped],
        "volumes.csv": [row for run, group in grouped for row in _volume_rows(run, group)],
        "left_out.csv": [
            {"run": run.name, "case": case, "reason": why} for run in runs for case, why in run.failed + run.unmatched
        ],
    }


def listed(cases: Sequence[ScoredCase], attribute: str, length: int | None = None) -> str:
    """The different values of an attribute of the predictions."""
    return ", ".join(sorted({getattr(scored.prediction, attribute)[:length] for scored in cases} - {""}))


def _labels(run: ScoredRun, group: Group) -> dict[str, object]:
    return {"run": run.name, "split": group.split, "dataset": group.dataset, "size": group.size}


def _case_row(run: ScoredRun, scored: ScoredCase) -> Row:
    score, metrics = scored.score, scored.metrics
    plain = asdict(metrics.plain)
    if not scored.has_lesion:
        plain = {name: plain[name] if name.endswith("_cm3") else None for name in plain}
    return {
        "run": run.name,
        "case": scored.case.name,
        "split": scored.split,
        "partition": scored.prediction.partition,
        "fold": scored.prediction.fold,
        "dataset": scored.case.dataset,
        "size": scored.size,
        "candidates": len(score.candidate_dice),
        "false_candidates": score.false_candidates,
        "true_rank": score.true_rank,
        **plain,
        "simulated_dropped": metrics.chosen is None if scored.has_lesion else None,
        **{f"simulated_{name}": metrics.chosen and getattr(metrics.chosen, name) for name in plain},
        "reference_segments": ", ".join(metrics.tumour_names),
        "ignored_segments": ", ".join(metrics.ignored_names),
        "warnings": " ".join(scored.warnings),
    }


def _run_row(run: ScoredRun, group: Group) -> Row:
    return {
        "run": run.name,
        "model": listed(group.cases, "model"),
        "model_sha256": listed(group.cases, "model_sha256"),
        "split": group.split,
        "datasets": ", ".join(sorted({scored.case.dataset for scored in group.cases})),
        **_detection(group),
        **{
            f"{prefix}dice_{name}": value
            for prefix, contour in (("", PLAIN), ("simulated_", SIMULATED))
            for name, value in asdict(group.summary(contour)).items()
            if name not in ("cases", "undefined")
        },
    }


def _detection(group: Group) -> dict[str, object]:
    lesions, found = len(metrics_of(group.cases, PLAIN)), group.dice_above(0)
    return {
        "scans": len(group.cases),
        "scans_with_lesion": lesions,
        **{
            f"share_dice_above_{level}": len(group.dice_above(level)) / lesions if lesions else None
            for level in DICE_LEVELS
        },
        "mean_dice_above_0": float(np.mean(found)) if found else None,
        "true_lesion_first": sum(scored.score.true_rank == 1 for scored in group.cases),
        "false_candidates_per_scan": group.false_candidates_per_scan,
        "simulated_dropped": lesions - len(metrics_of(group.cases, SIMULATED)),
    }


def _summary_rows(run: ScoredRun, group: Group) -> Iterator[Row]:
    for contour, metric in itertools.product((PLAIN, SIMULATED), fields(Metrics)):
        summary = asdict(group.summary(contour, metric.name))
        yield _labels(run, group) | {"contour": contour, "metric": metric.name} | summary


def _volume_rows(run: ScoredRun, group: Group) -> Iterator[Row]:
    for contour in (PLAIN, SIMULATED):
        if agreement := volume_agreement(*group.volumes_cm3(contour)):
            yield _labels(run, group) | {"contour": contour} | asdict(agreement)
