"""The model card: where a model came from, how well it does and where it fails."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean, median
from typing import get_args

from lungcancerseg_training.calibration import LARGE_CM3, POOR_DICE, Trial, cross_validated, fitted, volume_ratios
from lungcancerseg_training.data.cohort import Cohort
from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.scoring import ScoredScan
from LungCancerSegLib.analysis.candidates import Grade
from LungCancerSegLib.networks.manifest import Manifest
from LungCancerSegLib.pipeline.grading import expected_dice, grade

NO_FIGURES = (
    "This model has not been scored. Run `lungcancerseg batch` and `lungcancerseg evaluate` on unseen patients."
)

HAS_FOLDS = (
    "`folds/` holds models that were each trained without some of the patients, with their own cards. "
    "`lungcancerseg batch` segments each of those patients with a fold that never saw them."
)

_POOR_DICE = 0.5
_WORST_LISTED = 12
_FIGURES_HEADER = (
    "Data",
    "Scans (with tumour)",
    "Mean Dice",
    "Median Dice",
    "Found",
    "Tumour in top two",
    "Median volume ratio",
    "False candidates per scan",
    "Mean Dice, one click",
)
_COVER_HEADER = (
    "Outlined by",
    "Threshold (range in the folds)",
    "Mean Dice",
    "Mean coverage",
    f"Median volume ratio, under {LARGE_CM3:g} cm³",
    "The same, larger tumours",
    "Crumbs and pinholes per contour",
)
_GRADE_HEADER = (
    "Outlined by",
    "Grade",
    "Contours",
    "Mean expected Dice",
    "Mean Dice",
    f"With a Dice under {POOR_DICE}",
)
_GIVEN_LUNGS = "The lung masks came from each scan's own lung contours, so the model needs those for every scan."
_HOW_SCORED = (
    "The whole pipeline is scored, with all candidates together and misses counted as zero. A tumour is found if a "
    "candidate touches it. A click is at the tumour's deepest point. Figures on crops or slabs are not whole-scan "
    "figures: only whole chests show how many tumours are missed and how many false candidates arise."
)


def model_card(manifest: Manifest, sections: Mapping[str, Iterable[str]]) -> str:
    """The card as Markdown. `sections` holds the paragraphs under each heading."""
    licence = (
        f"{plain(manifest.licence)}.",
        "Weights that were trained on NSCLC-Radiomics are for non-commercial use, as that collection is.",
    )
    paragraphs = [f"# {plain(manifest.name)}", f"{plain(manifest.description)} Research use only."]
    for heading, body in {**sections, "Licence": licence}.items():
        paragraphs += [f"## {heading}", *body]
    return "\n\n".join(paragraphs) + "\n"


def unscored_card(manifest: Manifest, origin: Sequence[str]) -> str:
    return model_card(manifest, {"Figures": [NO_FIGURES], "Origin": origin, "Failures": failures_section([])})


def calibration_section(searches: Sequence[Trial], clicks: Sequence[Trial]) -> list[str]:
    """The figures of the thresholds and the grades. Each scan is scored with those that the other scans give."""
    cover_rows, grade_rows = [], []
    for name, trials in (("Search", searches), ("One click", clicks)):
        scored = cross_validated(trials)
        outcomes, thresholds = [outcome for outcome, _ in scored], [each.threshold for _, each in scored]
        cover_rows.append(
            [
                name,
                f"{fitted(trials).threshold:.2f} ({min(thresholds):.2f} to {max(thresholds):.2f})",
                f"{mean(each.dice for each in outcomes):.3f}",
                f"{mean(each.coverage for each in outcomes):.3f}",
                *(f"{ratio:.2f}" for ratio in volume_ratios(outcomes)),
                f"{mean(each.crumbs for each in outcomes):.2f}",
            ]
        )
        by_grade = defaultdict(list)
        for outcome, calibration in scored:
            if outcome.own_dice and calibration.grading:
                expected = expected_dice(calibration.grading, outcome.sureness)
                by_grade[grade(calibration.grading, expected)].append((expected, outcome.own_dice))
        for each in filter(by_grade.__contains__, get_args(Grade)):
            expectations, dice = zip(*by_grade[each], strict=True)
            means = (f"{mean(values):.2f}" for values in (expectations, dice))
            grade_rows.append([name, each, str(len(dice)), *means, str(sum(value < POOR_DICE for value in dice))])
    return [
        f"Each of the {len(searches)} scans is scored with the threshold and the grades that the others give. "
        "Coverage is the share of the reference that the candidates hold, and a miss counts as zero.",
        markdown_table(_COVER_HEADER, cover_rows),
        "The grades are those of each scan's candidate that fits the tumour best, if any touches it.",
        markdown_table(_GRADE_HEADER, grade_rows),
    ]


def data_section(cohort: Cohort) -> list[str]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for part, scans in cohort.used.items():
        for scan in scans:
            counts[_short(scan.source.dataset)][part] += 1
    for case, _ in cohort.left_out:
        counts[_short(case.dataset)]["left out"] += 1
    columns = (*cohort.used, "left out")
    rows = [(name, *(str(count[column]) for column in columns)) for name, count in counts.items()]
    return [
        markdown_table(("Scans in", *(column.capitalize() for column in columns)), rows),
        "The split is by patient. `manifest.json` lists the training and validation patients.",
        *([_GIVEN_LUNGS] if cohort.lungs == "given" else []),
    ]


def figures_section(scores: Mapping[str, Sequence[ScoredScan]]) -> list[str]:
    """The card's table of figures. `scores` are by part, such as 'test'."""
    groups = defaultdict(list)
    for part, own in scores.items():
        for score in own:
            groups[f"{part.capitalize()}: {_short(score.scan.source.dataset)} ({_extent(score.scan)})"].append(score)
    rows = [(name, *_figures(group)) for name, group in sorted(groups.items())]
    return [markdown_table(_FIGURES_HEADER, rows), _HOW_SCORED] if rows else [NO_FIGURES]


def failures_section(scores: Sequence[ScoredScan]) -> list[str]:
    poor = sorted(
        (score.dice, score.scan.source.name) for score in scores if score.dice is not None and score.dice < _POOR_DICE
    )
    listed = ", ".join(f"{plain(name)} ({value:.2f})" for value, name in poor[:_WORST_LISTED])
    with_tumour, refused = sum(score.dice is not None for score in scores), sum(score.refused for score in scores)
    lines = [f"Dice is under {_POOR_DICE} on {len(poor)} of {with_tumour} scored tumours."]
    if poor:
        lines.append(f"The worst: {listed}.")
    if refused:
        lines.append(f"The model refused {refused} scan(s), which count as misses.")
    warning = "Any tumour can be missed, and any candidate can be false or leak. Review every contour."
    return [" ".join(lines), warning] if scores else [warning]


def plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _figures(scores: Sequence[ScoredScan]) -> list[str]:
    def cell(summary: Callable[[list[float]], float], values: Iterable[float | None], style: str) -> str:
        present = [value for value in values if value is not None]
        return format(summary(present), style) if present else "–"

    tumours = [score for score in scores if score.dice is not None]
    return [
        f"{len(scores)} ({len(tumours)})",
        cell(mean, (score.dice for score in scores), ".3f"),
        cell(median, (score.dice for score in scores), ".3f"),
        cell(mean, (score.search.true_rank is not None for score in tumours), ".0%"),
        cell(mean, (score.search.true_rank in (1, 2) for score in tumours), ".0%"),
        cell(median, (score.search.volume_ratio for score in scores), ".2f"),
        cell(mean, (score.search.false_candidates for score in scores), ".1f"),
        cell(mean, (score.click_dice for score in scores), ".3f"),
    ]


def _extent(scan: PreparedScan) -> str:
    return "whole chests" if scan.chest and not scan.chest.lungs_are_cut_off else "crops or slabs"


def _short(dataset: str) -> str:
    return "/".join(Path(dataset).parts[1 if Path(dataset).is_absolute() else 0 :][-2:]) or "."


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(plain, row))} |" for row in (header, ["---"] * len(header), *rows))
