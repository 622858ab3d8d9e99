"""`lungcancerseg batch`. Exits with 1 if any case failed."""

import argparse
from functools import partial
from pathlib import Path

from LungCancerSegLib.cli.options import add_model_options, add_scheduler_option, check_output_folder

_CASES_IN_FLIGHT = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="a folder of volumes, a DICOM tree or a CSV list")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a re-run resumes here")
    add_model_options(parser)
    add_scheduler_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from LungCancerSegLib.cohort.batch import BatchJob, segment_case, shared_segmenter
    from LungCancerSegLib.cohort.cases import SUMMARY_FILE, find_cases
    from LungCancerSegLib.cohort.execution import run_cases
    from LungCancerSegLib.cohort.summary import write_summary
    from LungCancerSegLib.networks.catalogue import shipped_models
    from LungCancerSegLib.networks.model import load_model

    check_output_folder(arguments.output)
    model = load_model(arguments.model)
    where = arguments.model if arguments.model in shipped_models() else str(model.folder)
    job = BatchJob(arguments.output.absolute(), where, model.sha256, arguments.device)
    cases = find_cases(arguments.input)
    if not arguments.scheduler:
        print(f"Model: {model.name}. Device: {shared_segmenter(job).device}.", flush=True)
    summary, outcomes = arguments.output / SUMMARY_FILE, {}
    finished = run_cases(partial(segment_case, job), cases, arguments.scheduler, threads=_CASES_IN_FLIGHT)
    write_summary(summary, cases, {})
    try:
        for outcome in finished:
            outcomes[outcome.case.name] = outcome
    finally:
        write_summary(summary, cases, outcomes)
    failures = [outcome for outcome in outcomes.values() if outcome.failure]
    for outcome in failures:
        print(f"Failed: {outcome.case.name}: {outcome.case.without_dicom_paths(outcome.failure)}")
    print(f"{len(cases) - len(failures)} of {len(cases)} cases done, unreviewed. See {SUMMARY_FILE}.")
    return 1 if failures else 0
