"""`lungcancerseg evaluate`: a cohort's contours against their references. Exits with 1 if any case failed."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungcancerseg_study.cli import options
from lungcancerseg_study.cli.options import MANY, bounded
from LungCancerSegLib.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "predictions", type=Path, nargs="+", metavar="PREDICTIONS", help="the output of 'batch', or masks; a run each"
    )
    options.add_contour_options(parser, needs_reference=False)
    parser.add_argument("--images", type=Path, metavar="INPUT", help="the CTs, for pictures and DICOM contours", **MANY)
    parser.add_argument("--groups", type=Path, metavar="CSV", help="a table with the columns 'case' and 'dataset'")
    parser.add_argument("--group-column", metavar="NAME", help="another column of that table to group by")
    parser.add_argument("--name", metavar="NAME", help="of each run; by default its folder's", **MANY)
    parser.add_argument(
        "--clicks", type=bounded(int, 1, 50), metavar="N", help="plot Dice against up to N simulated clicks"
    )
    parser.add_argument("--corrector", default="default", metavar="NAME|DIR", help="the model that answers the clicks")
    options.add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from lungcancerseg_study.evaluation.clicks import click_curves, click_tables, correcting_model
    from lungcancerseg_study.evaluation.commissioning import Commissioning
    from lungcancerseg_study.evaluation.groups import datasets_by_name, datasets_by_table
    from lungcancerseg_study.evaluation.report import evaluation_report
    from lungcancerseg_study.evaluation.runs import PLAIN, score_runs
    from lungcancerseg_study.evaluation.strata import strata_tables
    from lungcancerseg_study.evaluation.tables import evaluation_tables, whole_splits
    from lungcancerseg_study.execution import study_executor
    from lungcancerseg_study.wording import number

    folder = options.output_folder(arguments, "evaluate")
    names = arguments.name or _folder_names(arguments.predictions)
    if not len(set(names)) == len(names) == len(arguments.predictions):
        raise InputError("Each run needs a name of its own. Give each folder once, and as many names as folders.")
    if arguments.group_column and not arguments.groups:
        raise InputError("--group-column names a column of a table. Give that table with --groups.")
    corrector = correcting_model(arguments.corrector) if arguments.clicks else None
    cases, reviews = options.referenced_cases(arguments.reference or _reviewed(arguments.predictions), arguments)
    referenced = [case.name for case in cases if case.reference]
    if arguments.groups:
        datasets, origin = datasets_by_table(referenced, arguments.groups, arguments.group_column)
        print(origin)
    else:
        datasets, origin = datasets_by_name(referenced)
    cases = [replace(case, dataset=datasets.get(case.key, "")) for case in cases]
    predicted = [options.add_predictions(cases, [path], arguments) for path in arguments.predictions]
    with study_executor(arguments.jobs, arguments.scheduler) as executor:
        runs = score_runs(dict(zip(names, predicted, strict=True)), executor, folder.cache)
        curves = click_curves(runs, corrector, arguments.clicks, executor, folder.cache) if corrector else []
    settings = {"runs": names, "segments": arguments.segment, "corrector_sha256": corrector and corrector.sha256}
    commissioning = Commissioning(reviews, runs)
    tables = evaluation_tables(runs) | strata_tables(runs) | click_tables(curves) | commissioning.tables()
    folder.write(tables, evaluation_report(runs, curves, commissioning, origin), settings)
    for line in commissioning.lines():
        print(line)
    for one in runs:
        for group in whole_splits(one):
            dice = group.summary(PLAIN)
            print(f"{one.name}: mean Dice {number(dice.mean)} over {dice.cases} cases ({group.split}), misses as 0.")
        if misses := sum(scored.prediction.contours is None for scored in one.scored):
            print(f"{one.name}: 'batch' failed on {misses} cases, which count as misses.")
        if one.unmatched:
            print(f"{one.name}: {len(one.unmatched)} cases are unmatched or out of date; left_out.csv lists them.")
    uncorrected = [(curve.case, curve.failure) for curve in curves if curve.failure]
    return options.finish(folder, [failure for one in runs for failure in one.failed] + uncorrected)


def _reviewed(predictions: Sequence[Path]) -> list[Path]:
    from LungCancerSegLib.review.reviewed_batch import has_reviews

    reviewed = list(filter(has_reviews, predictions))
    if len(reviewed) != 1:
        raise InputError(f"{'Several' if reviewed else 'None'} of the folders hold saved reviews. Give --reference.")
    return reviewed


def _folder_names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    paths = [folder.resolve().parts for folder in folders]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return names
