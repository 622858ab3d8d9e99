"""The page that names each of a paper's tables and figures, and leads to ours."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np

from lungcancerseg_study.output import REPORT_FILE, Row, StudyFolder
from lungcancerseg_study.reproduction.collections import CONTOURED_PATIENTS, Collection
from lungcancerseg_study.reproduction.papers import CONTOURS_HEADING, MODELS_HEADING, PaperFigure, Plan, split_file
from lungcancerseg_study.reproduction.steps import CASES_FAILED, TO_DO, state_of
from lungcancerseg_study.wording import list_left_out, listing, number, with_spread
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.outputs.page import Link, Page

_STATUSES = ("training", "validation", "test", "left out")
_CONTOUR_FIGURES = {
    "share_dice_above_0": "Share with Dice > 0",
    "share_dice_above_0.5": "> 0.5",
    "share_dice_above_0.8": "> 0.8",
    "mean_dice_above_0": "Mean Dice over Dice > 0",
    "simulated_dice_mean": "Simulated radiologist",
}


def write_index(folder: StudyFolder, plan: Plan, collections: Sequence[Collection]) -> None:
    """Writes the index page. Until every step is done, it shows only the progress."""
    states = {step.name: state_of(step) for step in plan.steps}
    page, contours = Page(f"{plan.title}, repeated on public data"), list[Row]()
    page.paragraph("Research use only. docs/papers.md lists how this differs from the paper.")
    left_out = [pair for collection in collections for pair in collection.left_out]
    if TO_DO in states.values():
        page.notice("This run is not finished. If it has stopped, run the command again.")
    else:
        if failed := [name for name, state in states.items() if state == CASES_FAILED]:
            page.notice(f"Some cases failed in {listing(failed)}. The reports list them, and say how they count.")
        page.heading("The paper's tables and figures")
        page.table(("In the paper", "It shows", "Ours", "As a table"), list(map(_cells, plan.figures)))
        left_out += _models(page, plan)
        contours = _contours(page, plan)
    page.heading("Collections")
    rows = [(each.name, len(each.cases), CONTOURED_PATIENTS[each.name], each.sha256[:12]) for each in collections]
    page.table(("Collection", "Patients with contours", "In the whole collection", "Checksum"), rows)
    page.heading("CTs left out", 3)
    list_left_out(page, left_out)
    page.heading("Steps")
    page.table(("Folder", "State", "Command"), [(step.name, states[step.name], step.command) for step in plan.steps])
    folder.write({"contours.csv": contours}, page, {"collections": {each.name: each.sha256 for each in collections}})


def _cells(figure: PaperFigure) -> list[str | Link]:
    folder = f"{figure.step.name}/" if figure.step else ""
    # Browsers scroll to the text of such a fragment, in which a hyphen has a meaning of its own.
    fragment = "#:~:text=" + quote(figure.heading).replace("-", "%2D")
    link = Link(f"{folder}{REPORT_FILE}: {figure.heading.rstrip(':')}", quote(folder + REPORT_FILE) + fragment)
    table = Link(figure.table, quote(folder + figure.table)) if figure.table else ""
    return [figure.name, figure.shows, link if folder else f"Below: {figure.heading}", table]


def _models(page: Page, plan: Plan) -> list[tuple[str, str]]:
    """Adds the table of models. Returns the (case, reason) pairs that training left out."""
    rows, left_out = [], dict[str, str]()
    for step in plan.trainings:
        table = read_table(split_file(step))
        counts = Counter(table.texts("status"))
        rows.append((step.output.name, *(counts[status] for status in _STATUSES)))
        cases = zip(*map(table.texts, ("case", "status", "reason")), strict=True)
        left_out |= {case: reason for case, status, reason in cases if status == _STATUSES[-1]}
    page.heading(MODELS_HEADING)
    page.table(("Model", *map(str.capitalize, _STATUSES)), rows)
    page.paragraph("These are patients of NSCLC-Radiomics. No model trained on another collection.")
    return list(left_out.items())


def _contours(page: Page, plan: Plan) -> list[Row]:
    rows: list[Row] = []
    shown: list[list[str | Link]] = []
    for collection, step in plan.evaluations.items():
        table = read_table(step.folder / "runs.csv")
        names = ("scans", "dice_mean", "dice_sd", *_CONTOUR_FIGURES, "simulated_dropped")
        columns = np.array([table.numbers(name) for name in names], float)
        for run, split, values in zip(table.texts("run"), table.texts("split"), columns.T.tolist(), strict=True):
            figures = dict(zip(names, values, strict=True))
            counts = {name: int(figures[name]) for name in ("scans", "simulated_dropped")}
            rows.append({"collection": collection, "model": run, "split": split} | figures | counts)
            shown.append(
                [
                    Link(collection, quote(f"{step.name}/{REPORT_FILE}")),
                    run,
                    f"{counts['scans']} {split}",
                    with_spread(figures["dice_mean"], figures["dice_sd"]),
                    *(number(figures[name], 2) for name in _CONTOUR_FIGURES),
                    str(counts["simulated_dropped"]),
                ]
            )
    page.heading(CONTOURS_HEADING)
    header = ("Report", "Model", "Patients", "Dice, misses as 0", *_CONTOUR_FIGURES.values(), "Dropped")
    page.table(header, shown)
    page.paragraph(plan.published)
    return rows
