"""The report of `evaluate`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields

from lungcancerseg_study import radiologist
from lungcancerseg_study.evaluation.clicks import ClickCurve, add_click_section
from lungcancerseg_study.evaluation.commissioning import Commissioning
from lungcancerseg_study.evaluation.figures import dice_plot
from lungcancerseg_study.evaluation.runs import PLAIN, SIMULATED, ScoredRun
from lungcancerseg_study.evaluation.statistics import RESAMPLES, Summary, VolumeAgreement, summarise, volume_agreement
from lungcancerseg_study.evaluation.strata import add_examples, add_strata_sections
from lungcancerseg_study.evaluation.tables import DICE_LEVELS, Group, groups, listed, whole_splits
from lungcancerseg_study.wording import UNDEFINED, interval, list_left_out, number, p_value, share, with_spread
from LungCancerSegLib.analysis.metrics import Metrics
from LungCancerSegLib.cohort.splits import TRAINED_ON, UNKNOWN, headline_splits
from LungCancerSegLib.outputs.page import Page

HISTOGRAM_HEADING = "Dice histograms"

_DICE_HEADER = ("Cases", "Dice, misses as 0", "95 % interval", "Median", "Simulated radiologist", "Dropped")
_SPLIT_WARNINGS = {
    TRAINED_ON: "The model trained on these patients, so these figures are optimistic.",
    UNKNOWN: "It is not known whether the model trained on these patients. If it did, these figures are optimistic.",
}


def evaluation_report(
    runs: Sequence[ScoredRun], curves: Sequence[ClickCurve], commissioning: Commissioning, grouping: str
) -> Page:
    """The report's page. `grouping` says where the datasets come from."""
    page = Page("Automatic contours against their references")
    page.paragraph("Research use only. Unless a figure says otherwise, it is of all candidates together.")
    rows = [(run.name, _model(group), group.split, *_dice_cells(group)) for run in runs for group in whole_splits(run)]
    page.table(("Run", "Model", "Patients", *_DICE_HEADER), rows)
    page.paragraph(radiologist.CAVEAT)
    commissioning.add_sections(page)
    for run in runs:
        _run(page, run, grouping)
    if curves:
        add_click_section(page, curves)
    page.heading("Definitions")
    page.paragraph(
        f"Spreads are standard deviations. Intervals are 95 % percentile intervals of {RESAMPLES} seeded bootstrap "
        "resamples of the cases. Sizes are the reference's. A scan whose reference is empty counts towards false "
        "candidates alone. A false candidate does not touch the reference; it may be a lesion that nobody outlined. "
        "Other GTVs that lie apart from the tumour, and nnU-Net's 'ignore' label, count neither way."
    )
    page.table((), [(metric.metadata["label"], metric.metadata["definition"]) for metric in fields(Metrics)])
    return page


def _run(page: Page, run: ScoredRun, grouping: str) -> None:
    splits = whole_splits(run)
    shown = headline_splits(group.split for group in splits)
    for group in splits:
        if group.split not in shown:
            continue
        page.heading(f"{run.name}: {len(group.cases)} scans ({group.split})")
        if group.split in _SPLIT_WARNINGS:
            page.notice(_SPLIT_WARNINGS[group.split])
        if out_of_fold := sum(bool(scored.prediction.fold) for scored in group.cases):
            page.paragraph(f"{out_of_fold} of them were contoured by a fold of the model that did not train on them.")
        if len(group.cases) < len(run.scored):
            page.notice(f"{len(run.scored) - len(group.cases)} other scans are kept apart: see the table by group.")
        if run.failed or run.unmatched:
            page.notice(
                f"{len(run.failed) + len(run.unmatched)} cases are in no figure, not even as misses: see below."
            )
        if failures := sum(scored.prediction.contours is None for scored in group.cases):
            page.notice(f"The model gave no result for {failures} scans, which count as misses: see the warnings.")
        _detection(page, group)
        if any(scored.has_lesion for scored in group.cases):
            _metrics(page, group)
            _volumes(page, group)
            add_examples(page, group)
    page.heading(f"{run.name}: all {len(run.scored)} scans")
    add_strata_sections(page, run)
    page.heading("By group", 3)
    page.paragraph(grouping)
    rows = [(group.split, group.dataset, group.size, *_dice_cells(group)) for group in groups(run.scored)]
    page.table(("Patients", "Dataset", "Size", *_DICE_HEADER), rows)
    page.heading("Cases left out", 3)
    list_left_out(page, run.failed + run.unmatched)
    if warned := [(scored.case.name, warning) for scored in run.scored for warning in scored.warnings]:
        page.heading("Warnings", 3)
        list_left_out(page, warned)


def _model(group: Group) -> str:
    return f"{listed(group.cases, 'model')} {listed(group.cases, 'model_sha256', 8)}".strip() or UNDEFINED


def _dice_cells(group: Group) -> tuple[object, ...]:
    plain, simulated = group.summary(PLAIN), group.summary(SIMULATED)
    bounds = interval(plain.mean_low, plain.mean_high)
    dropped = share(plain.cases - simulated.cases, plain.cases)
    return plain.cases, _mean(plain), bounds, number(plain.median), _mean(simulated), dropped


def _mean(summary: Summary, digits: int = 3) -> str:
    return with_spread(summary.mean, summary.sd, digits)


def _detection(page: Page, group: Group) -> None:
    page.heading("Detection", 3)
    lesions = [scored.score for scored in group.cases if scored.has_lesion]
    ranks = Counter(score.true_rank for score in lesions if score.true_rank)
    rows: list[tuple[str, object]] = [
        ("Scans with a lesion", len(lesions)),
        *((f"Dice > {level}", share(len(group.dice_above(level)), len(lesions))) for level in DICE_LEVELS),
        ("Mean Dice over Dice > 0 only", _mean(summarise(group.dice_above(0)))),
        *((f"True lesion at rank {rank}", share(count, len(lesions))) for rank, count in sorted(ranks.items())),
        ("True lesion missed", share(len(lesions) - ranks.total(), len(lesions))),
        ("False candidates per scan", number(group.false_candidates_per_scan, 2)),
    ]
    page.table((), rows)


def _metrics(page: Page, group: Group) -> None:
    page.heading(HISTOGRAM_HEADING, 3)
    page.picture(dice_plot(group), "Dice before and after the simulated radiologist, and against the tumour's size.")
    page.heading("Metrics", 3)
    rows = []
    for metric in fields(Metrics):
        label, unit = metric.metadata["label"], metric.metadata["unit"]
        plain, digits = group.summary(PLAIN, metric.name), 1 if unit else 3
        rows.append(
            (
                f"{label}, {unit}" if unit else label,
                _mean(plain, digits),
                interval(plain.mean_low, plain.mean_high, digits),
                number(plain.median, digits),
                interval(plain.median_low, plain.median_high, digits),
                plain.undefined,
                _mean(group.summary(SIMULATED, metric.name), digits),
            )
        )
    simulated = f"Simulated radiologist ({group.summary(PLAIN).cases - group.summary(SIMULATED).cases} dropped)"
    page.table(("Metric", "Mean", "95 % interval", "Median", "95 % interval", "Undefined", simulated), rows)


def _volumes(page: Page, group: Group) -> None:
    plain, simulated = (volume_agreement(*group.volumes_cm3(contour)) for contour in (PLAIN, SIMULATED))
    if plain is None:
        return
    page.heading("Volumes", 3)
    columns = {"All candidates, misses as 0 cm³": _volume_cells(plain)}
    if simulated:
        columns["Simulated radiologist"] = _volume_cells(simulated)
    labels = _volume_cells(plain)
    page.table(("", *columns), [(label, *(cells[label] for cells in columns.values())) for label in labels])


def _volume_cells(agreement: VolumeAgreement) -> dict[str, object]:
    return {
        "Cases": agreement.cases,
        "Mean difference, automatic − manual, cm³": number(agreement.bias_cm3, 1),
        "Limits of agreement, cm³": interval(agreement.lower_limit_cm3, agreement.upper_limit_cm3, 1),
        "Paired t-test, p": p_value(agreement.paired_t_p),
        "Pearson's ρ": number(agreement.pearson),
        "Pearson's p": p_value(agreement.pearson_p),
        "Slope": number(agreement.slope),
        "Intercept, cm³": number(agreement.intercept_cm3, 1),
        "Mean ratio, automatic / manual": number(agreement.mean_ratio, 2),
        "Median ratio": number(agreement.median_ratio, 2),
    }
