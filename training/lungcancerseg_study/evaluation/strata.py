"""The table and report sections by partition and size, as the LuCa paper has them, and the example cases."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import get_args

from PIL import Image

from lungcancerseg_study.evaluation.figures import case_picture, case_surfaces, volume_plot
from lungcancerseg_study.evaluation.groups import ALL, SIZES
from lungcancerseg_study.evaluation.runs import PLAIN, ScoredCase, ScoredRun
from lungcancerseg_study.evaluation.statistics import volume_agreement
from lungcancerseg_study.evaluation.tables import Group, groups
from lungcancerseg_study.output import Row
from lungcancerseg_study.wording import with_spread
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.splits import PatientPartition
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.outputs.page import Page

OVERALL = "overall"
OVERLAP_METRICS = ("dice", "iou", "sensitivity", "ppv")
OVERLAP_HEADING = "Overlap by partition and size"
VOLUMES_HEADING = "Volumes by partition and size"
SLICES_HEADING = "Example slices by partition and size"
SURFACES_HEADING = "Prediction and reference in 3-D"


def strata(run: ScoredRun) -> list[Group]:
    """The scans with a lesion, whole and by size, for each partition and for all of them together.

    A group's `split` is the partition here. Only OVERALL mixes training patients with others. No group is empty.
    """
    lesions = [scored for scored in run.scored if scored.has_lesion]
    partitions = {
        name: own
        for name in get_args(PatientPartition)
        if (own := [scored for scored in lesions if scored.prediction.partition == name])
    }
    if len(partitions) > 1:
        partitions[OVERALL] = lesions
    return [
        Group(name, ALL, size, chosen)
        for name, cases in partitions.items()
        for size in (ALL, *SIZES)
        if (chosen := [one for one in cases if size in (ALL, one.size)])
    ]


def strata_tables(runs: Sequence[ScoredRun]) -> dict[str, list[Row]]:
    return {"strata.csv": [_row(run, group) for run in runs for group in strata(run)]}


def _row(run: ScoredRun, group: Group) -> Row:
    row = {"run": run.name, "partition": group.split, "size": group.size, "cases": len(group.cases)}
    for metric in OVERLAP_METRICS:
        summary = group.summary(PLAIN, metric)
        row |= {f"{metric}_mean": summary.mean, f"{metric}_sd": summary.sd}
    agreement = volume_agreement(*group.volumes_cm3(PLAIN))
    return row | (asdict(agreement) if agreement else {})


def add_strata_sections(page: Page, run: ScoredRun) -> None:
    if partitions := strata(run):
        _overlap(page, partitions)
        _volumes(page, run, partitions)
        _slices(page, partitions)


def add_examples(page: Page, group: Group) -> None:
    """Shows the best, median and worst case of a group that has a scan with a lesion."""
    ordered = _by_dice(group)
    # With under three cases, one case would be shown twice.
    titles = {len(ordered) - 1: "Best", 0: "Worst"} | {len(ordered) // 2: "Median"}
    examples = [(titles[place], ordered[place]) for place in sorted(titles, reverse=True)]
    page.heading("Best, median and worst", 3)
    page.paragraph("The reference is green, and the candidates are yellow.")
    for title, scored in examples:
        _slice(page, title, scored)
    page.heading(SURFACES_HEADING, 3)
    page.paragraph(
        "The reference is blue, and the candidates that touch it are yellow. Together, the outer one is seen, or grey "
        "where they coincide. The first three views are from the front, with the head up."
    )
    for title, scored in examples:
        _picture(page, title, scored, case_surfaces)


def _overlap(page: Page, partitions: Sequence[Group]) -> None:
    page.heading(OVERLAP_HEADING, 3)
    rows = []
    for group in partitions:
        summaries = [group.summary(PLAIN, metric) for metric in OVERLAP_METRICS]
        rows.append((group.split, group.size, len(group.cases), *(with_spread(s.mean, s.sd) for s in summaries)))
    page.table(("Partition", "Size", "Cases", "Dice", "IoU", "Sensitivity", "PPV"), rows)
    page.paragraph(
        "Test patients are those that were held out. A miss counts as 0, except in PPV, where it is left out."
    )
    if partitions[-1].split == OVERALL:
        page.notice(f"'{OVERALL}' joins all the partitions. Only the test rows say how the model does on new patients.")


def _volumes(page: Page, run: ScoredRun, partitions: Sequence[Group]) -> None:
    titled = defaultdict(list)
    for group in partitions:
        titled[f"Partition: {group.split}"].append(group)
    for group in (group for group in groups(run.scored) if group.dataset != ALL):
        titled[f"Dataset {group.dataset} ({group.split})"].append(group)
    page.heading(VOLUMES_HEADING, 3)
    page.paragraph(
        "Above: all candidates' volume against the manual one, with Pearson's ρ, the fitted line (solid) and equality "
        "(dashed). Below: the Bland-Altman plot, with the mean difference and the limits of agreement. A miss counts "
        "as 0 cm³. A plot needs three cases."
    )
    for title, sizes in titled.items():
        distinct = sizes[1:] if len(sizes) == 2 else sizes  # If all are of one size, the whole would repeat it.
        if (plot := volume_plot(distinct)) is not None:
            page.picture(plot, f"{title}.")


def _slices(page: Page, partitions: Sequence[Group]) -> None:
    page.heading(SLICES_HEADING, 3)
    page.paragraph("The case with the median Dice in each. The reference is green, and the candidates are yellow.")
    for group in partitions:
        if group.size != ALL and group.split != OVERALL:
            _slice(page, f"{group.split.capitalize()}, {group.size}", _by_dice(group)[len(group.cases) // 2])


def _by_dice(group: Group) -> list[ScoredCase]:
    return sorted((scored for scored in group.cases if scored.has_lesion), key=lambda one: one.metrics.plain.dice)


def _slice(page: Page, title: str, scored: ScoredCase) -> None:
    if scored.case.has_ct:
        _picture(page, title, scored, case_picture)
    else:
        page.paragraph(f"{_caption(title, scored)} For a picture, give its CT with --images.")


def _picture(page: Page, title: str, scored: ScoredCase, draw: Callable[[Case], Image.Image]) -> None:
    try:
        page.picture(draw(scored.case), _caption(title, scored))
    except InputError as error:
        page.paragraph(f"{_caption(title, scored)} It could not be drawn: {error}")


def _caption(title: str, scored: ScoredCase) -> str:
    return f"{title}: {scored.case.name}, Dice {scored.metrics.plain.dice:.3f}."
