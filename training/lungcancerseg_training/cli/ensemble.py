"""`lungcancerseg ensemble`: one model that averages several."""

import argparse
import math
from pathlib import Path

from LungCancerSegLib.cli.options import check_output_folder
from LungCancerSegLib.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="NAME|DIR", help="two or more shipped models or model folders")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="a new folder for the model")
    parser.add_argument("--weights", nargs="+", type=float, metavar="W", help="one for each model; default: equal")


def run(arguments: argparse.Namespace) -> int:
    from lungcancerseg_training.ensemble import write_ensemble
    from LungCancerSegLib.networks.model import load_model

    check_output_folder(arguments.output)
    weights = arguments.weights or [1.0] * len(arguments.models)
    if len(arguments.models) < 2:
        raise InputError("An ensemble needs at least two models. Name another.")
    if len(weights) != len(arguments.models) or not all(0 < weight < math.inf for weight in weights):
        raise InputError(f"--weights needs {len(arguments.models)} numbers above 0, one for each model.")
    write_ensemble([load_model(name) for name in arguments.models], weights, arguments.output)
    print(f"The model is in {arguments.output}.")
    return 0
