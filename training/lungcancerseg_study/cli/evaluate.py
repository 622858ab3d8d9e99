"""`lungcancerseg evaluate`. Exits with 1 if any case failed."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from lungcancerseg_study.cli import options
from lungcancerseg_study.cli.options import MANY
from LungCancerSegLib.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "predictions", type=Path, nargs="+", metavar="PREDICTIONS", help="the output of 'batch', or masks; a run each"
    )
    options.add_contour_options(parser)
    parser.add_argument("--images", type=Path, metavar="INPUT", help="the CTs, for pictures and DICOM contours", **MANY)
    parser.add_argument("--groups", type=Path, metavar="CSV", help="a table with the columns 'case' and 'dataset'")
    parser.add_argument("--name", metavar="NAME", help="of each run; by default its folder's", **MANY)
    options.add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from lungcancerseg_study.contours import find_contours, find_images
    from lungcancerseg_study.evaluation.groups import datasets_by_name, datasets_by_table
    from lungcancerseg_study.evaluation.report import evaluation_report
    from lungcancerseg_study.evaluation.runs import PLAIN, Evaluation
    from lungcancerseg_study.evaluation.tables import evaluation_tables, whole_splits
    from lungcancerseg_study.execution import Workers
    from lungcancerseg_study.wording import number

    folder = options.output_folder(arguments, "evaluate")
    names = arguments.name or _folder_names(arguments.predictions)
    if not len(set(names)) == len(names) == len(arguments.predictions):
        raise InputError("Each run needs a name of its own. Give each folder once, and as many names as folders.")
    images = find_images(arguments.images)
    references = find_contours(arguments.reference, images.values(), arguments.segment)
    cases = [reference.name for reference in references.values()]
    datasets = datasets_by_table(cases, arguments.groups) if arguments.groups else datasets_by_name(cases)
    evaluation, workers = Evaluation(references, images, datasets), Workers(arguments.jobs, arguments.scheduler)
    predictions = [options.find_predictions([path], images, arguments) for path in arguments.predictions]
    runs = evaluation.runs(dict(zip(names, predictions, strict=True)), workers, folder.cache)
    folder.write(evaluation_tables(runs), evaluation_report(runs), {"runs": names, "segments": arguments.segment})
    for one in runs:
        for group in whole_splits(one):
            dice = group.summary(PLAIN)
            print(f"{one.name}: mean Dice {number(dice.mean)} over {dice.cases} cases ({group.split}), misses as 0.")
        if one.unmatched:
            print(f"{one.name}: {len(one.unmatched)} cases are unmatched; left_out.csv lists them.")
    return options.finish(folder, [failure for one in runs for failure in one.failed])


def _folder_names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    paths = [folder.resolve().parts for folder in folders]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return names
