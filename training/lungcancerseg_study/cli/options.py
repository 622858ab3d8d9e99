"""Options that the study commands share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from LungCancerSegLib.cli.options import MANY, add_scheduler_option, check_output_folder
from LungCancerSegLib.errors import InputError

if TYPE_CHECKING:
    from lungcancerseg_study.output import StudyFolder
    from LungCancerSegLib.cohort.cases import Case
    from LungCancerSegLib.review.reviewed_batch import CaseReview

NumberT = TypeVar("NumberT", int, float)

_DEFAULT_JOBS = 4


def bounded(kind: Callable[[str], NumberT], low: float, high: float = math.inf) -> Callable[[str], NumberT]:
    def number(text: str) -> NumberT:
        value = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low:g} and {high:g}")
        return value

    return number


def add_run_options(parser: argparse.ArgumentParser, scheduler: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a re-run resumes here")
    parser.add_argument(
        "--jobs", type=bounded(int, 1), default=_DEFAULT_JOBS, metavar="N", help="local processes, at most one a core"
    )
    if scheduler:
        add_scheduler_option(parser)


def add_contour_options(parser: argparse.ArgumentParser, needs_reference: bool = True) -> None:
    text = "manual contours: masks, a dataset, DICOM or a reviewed batch"
    parser.add_argument("--reference", type=Path, required=needs_reference, metavar="DIR", help=text, **MANY)
    parser.add_argument("--segment", metavar="NAME", help="the names that the references' tumour may have", **MANY)
    parser.add_argument("--prediction-segment", metavar="NAME", help="the same for a folder of masks", **MANY)
    parser.add_argument(
        "--model", metavar="NAME|DIR", help="the model that drew a folder of masks, to mark its training patients"
    )


def output_folder(arguments: argparse.Namespace, command: str) -> StudyFolder:
    from lungcancerseg_study.output import StudyFolder

    check_output_folder(arguments.output)
    folder = StudyFolder(arguments.output, command)
    folder.check_writable()
    return folder


def referenced_cases(references: Sequence[Path], arguments: argparse.Namespace) -> tuple[list[Case], list[CaseReview]]:
    """The cases with their references, and the reviews of those references that are reviewed batches."""
    from LungCancerSegLib.cohort.pairing import find_referenced_cases
    from LungCancerSegLib.review.reviewed_batch import case_reviews, has_reviews

    batches = dict.fromkeys(folder.resolve() for folder in references if has_reviews(folder))
    reviews = [review for batch in batches for review in case_reviews(batch)]
    reviewed = [review.as_case() for review in reviews if review.contours]
    others = [folder for folder in references if folder.resolve() not in batches]
    if not (others or reviewed):
        raise InputError(f"No review of the batch is complete. {reviews[0].case.name}: {reviews[0].error}")
    return find_referenced_cases(arguments.images, others, arguments.segment, reviewed), reviews


def add_predictions(cases: Sequence[Case], folders: Sequence[Path], arguments: argparse.Namespace) -> list[Case]:
    from LungCancerSegLib.cohort.pairing import with_predictions
    from LungCancerSegLib.networks.model import load_model

    model = load_model(arguments.model) if arguments.model else None
    return with_predictions(cases, folders, arguments.prediction_segment, model)


def finish(folder: StudyFolder, failures: Iterable[tuple[str, str]]) -> int:
    """Prints the (case, reason) pairs and the report's place, and gives the exit status."""
    from lungcancerseg_study.output import REPORT_FILE

    lines = [f"Failed: {case}: {reason}" for case, reason in failures]
    print(*lines, f"See {folder.path / REPORT_FILE}.", sep="\n")
    return 1 if lines else 0
