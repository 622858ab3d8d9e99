"""`lungcancerseg train`: a model from a site's own contours."""

import argparse
import math
import os
import shlex
import time
from pathlib import Path
from typing import Any

from lungcancerseg_training.budget import Limits, Paused
from lungcancerseg_training.data.cohort import Datasets
from lungcancerseg_training.settings import PRESETS, as_preset, read_settings
from LungCancerSegLib.cli.options import MANY, NAMES, add_lungs_option, check_output_folder
from LungCancerSegLib.networks.catalogue import DEVICES
from LungCancerSegLib.networks.model import load_model

PAUSED = 3
"""The exit status of a run that --pause-after stopped."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    folders: dict[str, Any] = MANY | {"type": Path, "metavar": "DIR"}
    add = parser.add_argument
    add("config", metavar="CONFIG|PRESET", help=f"a TOML file, or one of: {', '.join(PRESETS)}")
    add("--data", required=True, help="images/ and labels/, nnU-Net data, DICOM, a list or a reviewed batch", **folders)
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model's folder; repeat to resume")
    add("--test", help="data that is only scored; its patients are kept out of training", **folders)
    add("--exclude", type=Path, metavar="FILE", help="patients never to train on, one a line or as a table")
    tables: dict[str, Any] = {"type": Path, "action": "append", "default": [], "metavar": "CSV"}
    add("--patients", help="the columns 'case' and 'patient', where the two differ; may be repeated", **tables)
    add("--label", help="the tumour's name or value (DICOM: GTV-1)", **NAMES)
    add_lungs_option(parser, "as in --init, or given if the scans have lung masks")
    add("--init", metavar="NAME|DIR", help="fine-tune this model")
    add("--set", metavar="KEY=VALUE", help="change settings of the preset", **MANY)
    add("--minutes", type=_minutes, default=math.inf, metavar="N", help="fit the whole schedule into this time")
    add("--pause-after", type=_minutes, default=math.inf, metavar="N", help="minutes after which this call stops")
    add("--device", default="auto", choices=DEVICES, help="auto takes a CUDA GPU if there is one")


def run(arguments: argparse.Namespace) -> int:
    pause_at = time.monotonic() + 60 * arguments.pause_after
    check_output_folder(arguments.output)
    settings = read_settings(arguments.config, arguments.set)
    initial = load_model(arguments.init) if arguments.init else None
    # torch takes seconds to import, and a mistake in the options should not wait for it.
    from lungcancerseg_training.compute import computing_on
    from lungcancerseg_training.trainer import TrainingRequest, train

    datasets = Datasets(
        arguments.data, arguments.test, arguments.exclude, arguments.patients, arguments.label, arguments.lungs
    )
    limits = Limits(60 * arguments.minutes, pause_at)
    with computing_on(arguments.device) as compute:
        try:
            train(TrainingRequest(settings, datasets, arguments.output, initial, limits, _command(arguments)), compute)
        except Paused:
            message, status = "Paused. Run the same command to go on.", PAUSED
        else:
            message, status = f"The model is in {arguments.output}.", 0
        if compute.is_first:
            print(message)
    return 0 if "TORCHELASTIC_RUN_ID" in os.environ else status  # torchrun takes any other status for a crash


def _minutes(text: str) -> float:
    if not 0 < (minutes := float(text)) < math.inf:
        raise argparse.ArgumentTypeError("it must be a number of minutes above 0")
    return minutes


def _command(arguments: argparse.Namespace) -> str:
    """The command for the model card. A file's settings are spelt out, since the card travels without it."""
    words = ["lungcancerseg", "train", *as_preset(arguments.config, arguments.set), "-o", str(arguments.output)]
    for option in ("data", "test", "exclude", "lungs", "init"):
        if value := getattr(arguments, option):
            words += [f"--{option}", *map(str, value if isinstance(value, list) else [value])]
    words += [word for table in arguments.patients for word in ("--patients", str(table))]
    words += [word for label in arguments.label for word in ("--label", label)]
    if math.isfinite(arguments.minutes):
        words += ["--minutes", f"{arguments.minutes:g}"]
    return shlex.join(words)
