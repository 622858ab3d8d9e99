"""`lungcancerseg batch`. Exits with 1 if any case failed."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from LungCancerSegLib.cautions import NO_NODE_SEARCH
from LungCancerSegLib.cli.options import add_lungs_option, add_model_options, add_scheduler_option, check_output_folder
from LungCancerSegLib.errors import InputError

_CASES_IN_FLIGHT = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="a folder of volumes, a DICOM tree or a CSV list")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a re-run resumes here")
    add_model_options(parser)
    add_lungs_option(parser, "as the model was trained")
    parser.add_argument("--no-folds", action="store_true", help="use the whole model, even on its training patients")
    add_scheduler_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from LungCancerSegLib.cohort.batch.batch_case import BatchJob, planned, segment_case, shared_segmenter
    from LungCancerSegLib.cohort.batch.batch_ledger import open_ledger
    from LungCancerSegLib.cohort.batch.batch_record import SUMMARY_FILE
    from LungCancerSegLib.cohort.execution import dask_cluster, run_cases
    from LungCancerSegLib.cohort.finding import find_cases
    from LungCancerSegLib.networks.catalogue import shipped_models
    from LungCancerSegLib.networks.model import load_folds, load_model
    from LungCancerSegLib.review.worklist import gather_reviews

    check_output_folder(arguments.output)
    model = load_model(arguments.model)
    where = arguments.model if arguments.model in shipped_models() else str(model.folder)
    if arguments.lungs:
        model.require_use_of_lungs()
    lungs = arguments.lungs or model.manifest.lungs
    job = BatchJob(arguments.output.absolute(), where, model.sha256, arguments.device, lungs)
    folds = [] if arguments.no_folds else load_folds(model)
    cases = find_cases(arguments.input)
    if lungs == "given" and not any(case.lungs for case in cases):
        raise InputError(
            "No case has lung contours. Give CTs with their RTSTRUCT or SEG files, a folder lungs/ beside images/, "
            "or a list with a 'lungs' column. To compute the lungs instead, add --lungs computed."
        )
    plans = planned(cases, job, model, folds)
    fold_by_fold = sorted(plans, key=lambda plan: plan.assignment.fold or 0)
    if not arguments.scheduler:
        print(f"Model: {model.name}. Device: {shared_segmenter(fold_by_fold[0].job).device}.", flush=True)
    if folds:
        held_out = sum(bool(plan.assignment.fold) for plan in plans)
        print(f"{held_out} of {len(plans)} cases get the fold that held them out.")
    with (
        open_ledger(arguments.output, arguments.input, plans, model) as ledger,
        dask_cluster(arguments.scheduler) if arguments.scheduler else ThreadPoolExecutor(_CASES_IN_FLIGHT) as executor,
        closing(run_cases(segment_case, fold_by_fold, executor)) as outcomes,
    ):
        ledger.follow_renamed()
        failures = [entry for entry in map(ledger.add, outcomes) if entry.status == "failed"]
    gather_reviews(arguments.output)
    for entry in failures:
        print(f"{'Left out' if entry.left_out else 'Failed'}: {entry.name}: {entry.reason}")
    if ledger.location_failure:
        print(f"Warning: {ledger.location_failure} Without it, the CTs cannot be opened from this batch.")
    print(f"{len(cases) - len(failures)} of {len(cases)} cases done, unreviewed. {NO_NODE_SEARCH} See {SUMMARY_FILE}.")
    return 1 if failures else 0
