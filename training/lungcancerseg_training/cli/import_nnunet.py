"""`lungcancerseg import-nnunet`: a model folder from nnU-Net's results."""

import argparse
from itertools import permutations, product
from pathlib import Path

from LungCancerSegLib.cli.options import check_output_folder

_AXIS_CODES = ["".join(code) for sides in permutations(("LR", "PA", "SI")) for code in product(*sides)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the folder with plans.json, dataset.json and the fold_ folders")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="a new folder for the model")
    add("--folds", nargs="+", default=[], metavar="FOLD", help="default: every numbered fold, or else 'all'")
    add("--checkpoint", metavar="FILE", help="default: checkpoint_final.pth, or else checkpoint_best.pth")
    add("--label", action="append", default=[], metavar="NAME", help="the tumour's name or value, if there are several")
    add("--no-mirroring", action="store_true", help="as nnU-Net's --disable_tta: up to 8 times faster")
    add("--chest-only", action="store_true", help="search only the lungs' box: faster, but not nnU-Net's exact mask")
    add(
        "--orientation",
        default="LPS",
        type=str.upper,
        choices=_AXIS_CODES,
        metavar="CODE",
        help="the sides that the training files' axes ran to: LPS (default, as DICOM), LAS, RAS and so on",
    )
    add("--licence", help="for the model card")


def run(arguments: argparse.Namespace) -> int:
    from lungcancerseg_training.importing.results import Choices, import_nnunet
    from lungcancerseg_training.methods.nnunet import LUNG_MARGIN_MM

    check_output_folder(arguments.output)
    choices = Choices(
        folds=arguments.folds,
        checkpoint=arguments.checkpoint,
        labels=arguments.label,
        stored_axes=arguments.orientation,
        mirroring=not arguments.no_mirroring,
        lung_margin_mm=LUNG_MARGIN_MM if arguments.chest_only else None,
        licence=arguments.licence or Choices.licence,
    )
    manifest = import_nnunet(arguments.results, arguments.output, choices)
    print(f"{manifest.description} The model is in {arguments.output}.")
    return 0
