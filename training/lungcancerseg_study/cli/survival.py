"""`lungcancerseg survival`: five-year survival from the features of manual and automatic contours."""

import argparse
from dataclasses import asdict
from pathlib import Path

from lungcancerseg_study.cli import options
from lungcancerseg_study.cli.options import MANY, bounded
from lungcancerseg_study.survival.clinical import FIVE_YEARS, Columns, read_patients
from LungCancerSegLib.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("features", type=Path, metavar="FEATURES", help="the output of 'features'")
    parser.add_argument("--clinical", type=Path, required=True, metavar="CSV", help="a table for each cohort", **MANY)
    options.add_run_options(parser)
    parser.add_argument("--preset", choices=["paper"], help="no search: a forest of 1000 trees with ccp_alpha 0.01")
    add_search_options(parser, "--folds")
    parser.add_argument("--seed", type=bounded(int, 0, 2**31), default=0, metavar="N")
    group = parser.add_argument_group("your own tables", "NSCLC-Radiomics' and NSCLC-Radiogenomics' need none of these")
    group.add_argument("--id-column", metavar="NAME", help="the case's name")
    group.add_argument("--time-column", metavar="NAME", help="the time to death or to the last follow-up")
    group.add_argument("--time-unit", choices=FIVE_YEARS)
    group.add_argument("--death-column", metavar="NAME", help="1, yes or dead if the patient died; 0, no or alive")
    group.add_argument("--cohort-column", metavar="NAME", help="if one table holds several cohorts")


def add_search_options(parser: argparse._ActionsContainer, folds_flag: str) -> None:
    parser.add_argument(folds_flag, dest="folds", type=bounded(int, 2, 100), default=10, metavar="N", help="default 10")
    parser.add_argument("--draws", type=bounded(int, 1, 1000), default=50, metavar="N", help="per classifier (50)")


def run(arguments: argparse.Namespace) -> int:
    from lungcancerseg_study.execution import study_executor
    from lungcancerseg_study.survival.populations import read_populations
    from lungcancerseg_study.survival.report import survival_report, survival_tables
    from lungcancerseg_study.survival.validation import Protocol, validate

    folder = options.output_folder(arguments, "survival")
    protocol = Protocol(arguments.folds, arguments.draws, arguments.seed, preset=bool(arguments.preset))
    members, populations = read_populations(arguments.features, read_patients(arguments.clinical, _columns(arguments)))
    too_small = [one for one in populations if one.smaller_class < protocol.fewest_of_each_outcome]
    if len(too_small) == len(populations):
        alive, dead = (sum(one.alive is outcome and not one.reason for one in members) for outcome in (True, False))
        raise InputError(
            f"{alive} patients were alive at five years and {dead} were not, and {protocol.fewest_of_each_outcome} of "
            "each are needed. Check --time-unit and --death-column, add patients or lower --folds."
        )
    with study_executor(arguments.jobs, arguments.scheduler) as executor:
        validations = [validate(one, protocol, executor, folder.cache) for one in populations if one not in too_small]
    page = survival_report(members, validations, too_small, protocol)
    folder.write(survival_tables(members, validations), page, asdict(protocol))
    left_out = sum(bool(member.reason) for member in members)
    print(f"{len(members) - left_out} patients analysed and {left_out} left out; patients.csv says why.")
    return options.finish(folder, [])


def _columns(arguments: argparse.Namespace) -> Columns | None:
    needed = (arguments.id_column, arguments.time_column, arguments.death_column, arguments.time_unit)
    if all(needed):
        return Columns(*needed, arguments.cohort_column)
    if any(needed) or arguments.cohort_column:
        raise InputError("--id-column, --time-column, --time-unit and --death-column go together. Give all four.")
    return None
