"""The scores and tests of a cross-validation, and the tables and the report that `survival` writes."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from lungcancerseg_study import plots, radiologist
from lungcancerseg_study.evaluation.statistics import paired_t_p
from lungcancerseg_study.output import Row
from lungcancerseg_study.survival.clinical import CENSORED
from lungcancerseg_study.survival.models import ACCURACY, AUC, FINAL_TREES, INNER_FOLDS, METRICS, SEARCH_TREES, scores
from lungcancerseg_study.survival.populations import AUTOMATIC, MANUAL, Participant, Population
from lungcancerseg_study.survival.validation import COHORT_ONLY, MAJORITY, Protocol, Validation, arm_name
from lungcancerseg_study.wording import list_left_out, listing, p_value, share, with_spread
from LungCancerSegLib.cohort.splits import HELD_OUT, TRAINED_ON, UNKNOWN
from LungCancerSegLib.outputs.page import Page

FoldScores = dict[str, dict[str, np.ndarray]]
"""By arm or baseline, then by metric: one score for each fold."""


_TITLES = dict(zip(METRICS, ("Accuracy", "Balanced accuracy", "AUC"), strict=True))
_ALPHA = 0.05
_CANNOT_TELL = (
    "these data cannot tell whether automatic contours predict survival as well as manual ones, since neither is more "
    "accurate than '{}'."
)
_DIFFER = "manual and automatic contours differ in accuracy."
_NO_DIFFERENCE_FOUND = (
    "no difference in accuracy was found between manual and automatic contours, which does not prove them equivalent."
)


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


def survival_report(
    members: Sequence[Participant],
    validations: Sequence[Validation],
    too_small: Sequence[Population],
    protocol: Protocol,
) -> Page:
    page = Page("Five-year survival from manual and automatic contours")
    page.paragraph("Research use only.")
    _patients(page, members)
    for population in too_small:
        page.notice(
            f"{population.name} is not analysed on its own: it has {population.smaller_class} patients with the rarer "
            f"outcome, and {protocol.fewest_of_each_outcome} are needed."
        )
    for validation in validations:
        _population(page, validation)
    page.heading("Cases left out")
    list_left_out(page, [(member.name, member.reason) for member in members if member.reason])
    _method(page, protocol)
    return page


def _patients(page: Page, members: Sequence[Participant]) -> None:
    page.heading("Patients")
    rows = []
    for cohort in sorted({member.cohort for member in members}):
        own = [member for member in members if member.cohort == cohort]
        included = [member for member in own if not member.reason]
        censored = sum(member.reason == CENSORED for member in own)
        alive = share(sum(bool(member.alive) for member in included), len(included))
        rows.append(
            (cohort or "No record", len(own), censored, len(own) - censored - len(included), len(included), alive)
        )
    page.table(("Cohort", "Cases", "Censored early", "Otherwise left out", "Analysed", "Alive at five years"), rows)


def _population(page: Page, validation: Validation) -> None:
    population, scores = validation.population, fold_scores(validation)
    page.heading(f"{population.name}: {len(population.members)} patients")
    compared = [name for name, contours in population.features.items() if AUTOMATIC in contours]
    if compared:
        _split_warnings(page, population)
    baseline = COHORT_ONLY if COHORT_ONLY in scores else MAJORITY
    if baseline == COHORT_ONLY:
        page.notice(
            "Features can tell cohorts apart by their scanners. Only what an arm gains over 'cohort only' says "
            "anything about the tumours."
        )
    page.paragraph(verdict(scores, list(validation.arms), compared, baseline))
    rows = [
        (arm, *(with_spread(values.mean(), values.std(ddof=1)) for values in metrics.values()))
        for arm, metrics in scores.items()
    ]
    page.table(("Arm or baseline", *_TITLES.values()), rows)
    page.picture(_fold_plot(scores, baseline), f"Each fold, and the mean. The dashed line is '{baseline}'.")
    page.heading("p-values of accuracy: plain above the diagonal, corrected below", 3)
    arms = [*validation.arms, baseline]

    def cell(row: str, column: str) -> str:
        plain, corrected = p_values(scores[row][ACCURACY], scores[column][ACCURACY])
        return p_value(corrected if arms.index(row) > arms.index(column) else plain)

    page.table(("", *arms), [(row, *("" if row == column else cell(row, column) for column in arms)) for row in arms])
    chosen = Counter(fit.chosen.kind for fit in validation.fits.values() if fit.trials)
    if chosen:
        page.paragraph(f"The searches chose: {', '.join(f'{kind} {n} times' for kind, n in chosen.most_common())}.")


def _split_warnings(page: Page, population: Population) -> None:
    splits = Counter(member.split for member in population.members)
    if splits[TRAINED_ON]:
        page.notice(
            f"The automatic contours are not out-of-fold: the model that drew them trained on {splits[TRAINED_ON]} of "
            "these patients, which brings them closer to the manual ones than on new patients."
        )
    if splits[HELD_OUT] == len(population.members):
        page.paragraph("Every automatic contour was drawn by networks that had not trained on its patient.")
    if splits[UNKNOWN]:
        page.notice(f"For {splits[UNKNOWN]} patients it is not known whether the segmentation model trained on them.")


def verdict(scores: FoldScores, arms: Sequence[str], compared: Sequence[str], baseline: str) -> str:
    """The conclusion for each of the `compared` feature sets. Arms that predict nothing agree on any contours."""

    def differs(first: str, second: str, metric: str) -> bool:
        return p_values(scores[first][metric], scores[second][metric])[1] < _ALPHA

    def above_baseline(metric: str) -> list[str]:
        higher = [arm for arm in arms if scores[arm][metric].mean() > scores[baseline][metric].mean()]
        return [arm for arm in higher if differs(arm, baseline, metric)]

    findings: dict[str, list[str]] = {}
    for name in compared:
        pair = arm_name(name, MANUAL), arm_name(name, AUTOMATIC)
        predicts = not set(pair).isdisjoint(above_baseline(ACCURACY))
        finding = _CANNOT_TELL if not predicts else _DIFFER if differs(*pair, ACCURACY) else _NO_DIFFERENCE_FOUND
        findings.setdefault(finding, []).append(name)
    sentences = [f"With {listing(names)} features, {text.format(baseline)}" for text, names in findings.items()]
    sentences += [
        f"{_TITLES[metric]} above '{baseline}': {'; '.join(above_baseline(metric)) or 'no arm'}."
        for metric in (ACCURACY, AUC)
    ]
    return " ".join([*sentences, f"These tests are at corrected p < {_ALPHA}, with no allowance for their number."])


def _fold_plot(scores: FoldScores, baseline: str) -> bytes:
    figure, row = plots.panels(len(METRICS), 1 + 0.32 * len(scores))
    for axes, metric in zip(row, METRICS, strict=True):
        for place, (arm, metrics) in enumerate(scores.items()):
            values = metrics[metric]
            colour = plots.BLUE if arm.endswith(MANUAL) else plots.ORANGE if arm.endswith(AUTOMATIC) else plots.GREY
            axes.scatter(values, place + np.linspace(-0.2, 0.2, len(values)), 12, colour, alpha=0.55, linewidths=0)
            axes.plot(values.mean(), place, "|", color="black", markersize=14, markeredgewidth=2)
        axes.axvline(scores[baseline][metric].mean(), color=plots.GREY, linestyle="--", linewidth=1)
        axes.set(xlabel=_TITLES[metric], xlim=(-0.03, 1.03), ylim=(len(scores) - 0.5, -0.5))
        axes.set_yticks(range(len(scores)), list(scores) if axes is row[0] else [""] * len(scores))
    return plots.png(figure)


def _method(page: Page, protocol: Protocol) -> None:
    page.heading("Method")
    page.paragraph(
        "The class is alive at five years or not. Patients censored earlier are left out, never taken as dead. "
        f"All arms share the patients and {protocol.folds} folds, stratified by outcome and cohort (seed "
        f"{protocol.seed}). Figures are means ± standard deviations over the folds. {radiologist.CAVEAT}"
    )
    page.paragraph(
        "The classifier is the paper's: a random forest of 1000 trees with ccp_alpha 0.01, on all features."
        if protocol.preset
        else f"Within each training fold, {protocol.draws} draws each of a random forest, an SVM and an MLP, with 5 to "
        f"80 features selected by ANOVA F, compete on the manual contours by the mean of accuracy and AUC. All are "
        f"tried on one of {INNER_FOLDS} inner folds, and the best fifth on the rest. The winner is then fitted on "
        f"manual and on automatic features; forests compete with {SEARCH_TREES} trees and are fitted with "
        f"{FINAL_TREES}. Imputation, scaling and selection see only training patients. search.csv logs every draw."
    )
    page.paragraph(
        "p-values are of two-sided paired t-tests over the folds. The plain test is too ready to find a difference, "
        "since training sets overlap; the corrected one is Nadeau and Bengio's. p_values.csv has all three metrics."
    )
