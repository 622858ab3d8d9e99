"""Dice against the number of clicks by which a simulated user corrects each case."""

import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from lungcancerseg_study import plots
from lungcancerseg_study.evaluation.runs import ScoredCase, ScoredRun, inputs_key, read_masks
from lungcancerseg_study.evaluation.statistics import summarise
from lungcancerseg_study.execution import cached
from lungcancerseg_study.output import Row
from lungcancerseg_study.wording import interval, list_left_out, number
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.execution import all_outcomes
from LungCancerSegLib.cohort.splits import HELD_OUT, TRAINED_ON, UNKNOWN, split_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.outputs.page import Page
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.pipeline.simulated_user import dice_by_clicks

_ONE_CASE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class ClickCurve:
    """One case's Dice before the first click and after each. After a `failure` it stays as it began."""

    run: str
    case: str
    split: str
    dice: list[float]
    failure: str


def correcting_model(name: str) -> Model:
    """The model that answers the clicks: the named one, or the default one if that has no corrector."""
    for model in map(load_model, (name, "default")):
        if model.manifest.corrector:
            return model
    raise InputError(f"The model '{name}' has no corrector. Name one that has with --corrector.")


def click_curves(
    runs: Sequence[ScoredRun], model: Model, clicks: int, executor: Executor, cache: Path
) -> list[ClickCurve]:
    return [curve for run in runs for curve in _curves_of(run, model, clicks, executor, cache)]


def _curves_of(run: ScoredRun, model: Model, clicks: int, executor: Executor, cache: Path) -> list[ClickCurve]:
    lesions = [scored for scored in run.scored if scored.has_lesion]
    simulate = partial(_simulate, model, clicks, cache)
    outcomes = all_outcomes(simulate, [scored.case for scored in lesions], executor, "Clicks")
    if outcomes and not any(outcome.value for outcome in outcomes):
        raise InputError(f"No case could be corrected. {outcomes[0].case.name}: {outcomes[0].failure}")
    return [
        ClickCurve(
            run.name,
            scored.case.name,
            _split(scored, model),
            outcome.value or [scored.metrics.plain.dice] * (clicks + 1),
            outcome.failure,
        )
        for scored, outcome in zip(lesions, outcomes, strict=True)
    ]


def click_tables(curves: Sequence[ClickCurve]) -> dict[str, list[Row]]:
    return {
        "clicks.csv": [
            {"run": run, "split": split, "clicks": clicks, "dice_p10": float(np.percentile(values, 10))}
            | {f"dice_{name}": value for name, value in asdict(summarise(values.tolist())).items()}
            for (run, split), dice in _grouped(curves).items()
            for clicks, values in enumerate(dice.T)
        ],
        "clicks_by_case.csv": [
            {"run": curve.run, "case": curve.case, "split": curve.split, "failure": curve.failure}
            | {f"dice_after_{clicks}": value for clicks, value in enumerate(curve.dice)}
            for curve in curves
        ],
    }


def add_click_section(page: Page, curves: Sequence[ClickCurve]) -> None:
    page.heading("Dice against the number of clicks")
    page.paragraph(
        "A simulated user starts from all candidates together, and each time clicks the deepest point of the largest "
        "error. It sees the reference, so a person may need more clicks. Patients are held out only if neither the "
        "model nor the corrector was trained on them."
    )
    groups = _grouped(curves)
    page.picture(_plot(groups), "Mean Dice (solid) and its tenth percentile (dashed).")
    for (run, split), dice in groups.items():
        page.heading(f"{run}: {len(dice)} scans ({split})", 3)
        rows = []
        for clicks, values in enumerate(dice.T):
            summary, tenth = summarise(values.tolist()), np.percentile(values, 10)
            rows.append((clicks, number(summary.mean), interval(summary.mean_low, summary.mean_high), number(tenth)))
        page.table(("Clicks", "Mean Dice", "95 % interval", "Tenth percentile"), rows)
    if failures := [(curve.case, curve.failure) for curve in curves if curve.failure]:
        page.notice("These cases could not be corrected, and count with their uncorrected Dice.")
        list_left_out(page, failures)


def _simulate(model: Model, clicks: int, cache: Path, case: Case) -> list[float]:
    if not case.has_ct:
        raise InputError("Clicks need the CT. Give it with --images.")

    def simulate() -> list[float]:
        scan = case.read()
        reference, candidates = read_masks(case, scan)
        with _ONE_CASE_AT_A_TIME:
            segmenter = _segmenter(model.folder)
            return dice_by_clicks(segmenter, scan, reference.counted(candidates), reference.tumour, clicks)

    return cached(cache, inputs_key(case, True, ("clicks", clicks, model.sha256)), list[float], simulate)


@lru_cache(maxsize=1)
def _segmenter(folder: Path) -> Segmenter:
    return Segmenter(load_model(folder), "cpu")


def _split(scored: ScoredCase, corrector: Model) -> str:
    splits = {scored.split, split_of(scored.case, corrector.manifest)}
    return next(split for split in (TRAINED_ON, UNKNOWN, HELD_OUT) if split in splits)


def _grouped(curves: Sequence[ClickCurve]) -> dict[tuple[str, str], np.ndarray]:
    """The Dice values [case, clicks], by run and split."""
    keys = sorted({(curve.run, curve.split) for curve in curves})
    return {key: np.array([curve.dice for curve in curves if (curve.run, curve.split) == key]) for key in keys}


def _plot(groups: dict[tuple[str, str], np.ndarray]) -> bytes:
    figure, (axes,) = plots.panels(1)
    lines = []
    for dice in groups.values():
        lines += axes.plot(dice.mean(axis=0), marker="o")
        axes.plot(np.percentile(dice, 10, axis=0), linestyle="--", color=lines[-1].get_color())
    axes.set(xlabel="Clicks", ylabel="Dice", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend = axes.legend(lines, [f"{run} ({split})" for run, split in groups], frameon=False, loc="lower right")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return plots.png(figure)
