"""`lungcancerseg batch`. Exits with 1 if any case failed."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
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
    from LungCancerSegLib.cohort.batch_ledger import open_ledger
    from LungCancerSegLib.cohort.batch_record import SUMMARY_FILE
    from LungCancerSegLib.cohort.execution import dask_cluster, run_cases
    from LungCancerSegLib.cohort.finding import find_cases
    from LungCancerSegLib.networks.catalogue import shipped_models
    from LungCancerSegLib.networks.model import load_model

    check_output_folder(arguments.output)
    model = load_model(arguments.model)
    where = arguments.model if arguments.model in shipped_models() else str(model.folder)
    job = BatchJob(arguments.output.absolute(), where, model.sha256, arguments.device)
    cases = find_cases(arguments.input)
    if not arguments.scheduler:
        print(f"Model: {model.name}. Device: {shared_segmenter(job).device}.", flush=True)
    failures = []
    with (
        open_ledger(arguments.output, arguments.input, cases, model) as ledger,
        dask_cluster(arguments.scheduler) if arguments.scheduler else ThreadPoolExecutor(_CASES_IN_FLIGHT) as executor,
        closing(run_cases(partial(segment_case, job), cases, executor)) as outcomes,
    ):
        for outcome in outcomes:
            ledger.add(outcome)
            if outcome.value is None:
                failures.append(outcome)
    for outcome in failures:
        print(f"Failed: {outcome.case.name}: {outcome.failure}")
    if ledger.location_failure:
        print(f"Warning: {ledger.location_failure} Without it, the CTs cannot be opened from this batch.")
    print(f"{len(cases) - len(failures)} of {len(cases)} cases done, unreviewed. See {SUMMARY_FILE}.")
    return 1 if failures else 0
