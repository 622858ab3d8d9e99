"""`lungcancerseg features`: radiomic features and their agreement. Exits with 1 if any case failed."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from lungcancerseg_study.cli import options
from lungcancerseg_study.cli.options import MANY, bounded
from lungcancerseg_study.radiomics.weights import IMAGENET_WEIGHTS, PAPER_DEPTH, weights_file
from LungCancerSegLib.errors import InputError

if TYPE_CHECKING:
    from lungcancerseg_study.radiomics.deep import DeepSettings
    from lungcancerseg_study.radiomics.extraction import Extraction

_PAPER_CUT = (224, 224, 152)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="the CTs, as 'batch' takes them")
    parser.add_argument("--predictions", type=Path, metavar="DIR", help="the output of 'batch', or masks", **MANY)
    options.add_contour_options(parser)
    options.add_run_options(parser)
    group = parser.add_argument_group("hand-crafted features")
    group.add_argument("--pixel-mm", type=bounded(float, 0.25, 5), default=1.0, metavar="MM", help="default 1")
    group.add_argument("--bin-width", type=bounded(float, 5, 500), default=25.0, metavar="HU", help="default 25")
    group.add_argument(
        "--hu-range", type=bounded(float, -1024, 32767), nargs=2, metavar=("LOW", "HIGH"), help="ignore other voxels"
    )
    group = parser.add_argument_group("deep features")
    add_deep_options(group)
    group.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))


def add_deep_options(group: argparse._ArgumentGroup) -> None:
    network = group.add_mutually_exclusive_group()
    depth = f"of the ImageNet ResNet, downloaded once from Hugging Face (default {PAPER_DEPTH})"
    network.add_argument("--depth", type=int, choices=IMAGENET_WEIGHTS, help=depth)
    network.add_argument("--weights", metavar="NAME|DIR", help="a ResNet by Hugging Face name, or its folder")
    network.add_argument("--no-deep", action="store_true", help="hand-crafted features only; downloads nothing")
    cut = "in voxels of 1 x 1 x 1.5 mm (default 224 224 152)"
    group.add_argument("--cut", type=bounded(int, 16, 384), nargs=3, default=_PAPER_CUT, metavar=tuple("XYZ"), help=cut)


def run(arguments: argparse.Namespace) -> int:
    from lungcancerseg_study.execution import study_executor
    from lungcancerseg_study.radiomics.extraction import FAILED, extract_cohort
    from lungcancerseg_study.radiomics.report import features_report

    folder = options.output_folder(arguments, "features")
    cases, _ = options.referenced_cases(arguments.reference, arguments)
    cases = options.add_predictions(cases, arguments.predictions, arguments)
    extraction = _extraction(arguments, folder.cache)
    with study_executor(arguments.jobs, arguments.scheduler) as executor:
        cohort = extract_cohort(cases, extraction, executor)
    failures = [(entry.name, entry.reason) for entry in cohort.entries if entry.status == FAILED]
    if not cohort.features:
        raise InputError(f"No case gave features. {cohort.entries[0].name}: {cohort.entries[0].reason}")
    settings = {"handcrafted": asdict(extraction.handcrafted), "deep": extraction.deep and asdict(extraction.deep)}
    folder.write(cohort.tables(), features_report(cohort, extraction), settings)
    manual = sum(bool(entry.features.manual) for entry in cohort.entries)
    automatic = sum(bool(entry.features.automatic) for entry in cohort.entries)
    print(f"{len(cohort.features)} features of {manual} manual and {automatic} automatic contours.")
    return options.finish(folder, failures)


def deep_settings(arguments: argparse.Namespace, device: str) -> DeepSettings | None:
    """The deep features' settings. It loads the weights, so that an error in them shows before any work."""
    from lungcancerseg_study.radiomics.deep import DeepSettings, load_network
    from LungCancerSegLib.atomic import file_sha256

    if arguments.no_deep:
        return None
    weights = arguments.weights or IMAGENET_WEIGHTS[arguments.depth or PAPER_DEPTH]
    weights = str(Path(weights).absolute()) if Path(weights).exists() else weights
    deep = DeepSettings(weights, file_sha256(weights_file(weights)), tuple(arguments.cut[::-1]))
    load_network(deep, device)
    return deep


def _extraction(arguments: argparse.Namespace, cache: Path) -> Extraction:
    from lungcancerseg_study.radiomics.extraction import Extraction
    from lungcancerseg_study.radiomics.handcrafted import HandcraftedSettings

    hu_range = tuple(arguments.hu_range) if arguments.hu_range else None
    if hu_range and hu_range[0] >= hu_range[1]:
        raise InputError("--hu-range holds no value. Give its lower end first.")
    deep = deep_settings(arguments, "cpu" if arguments.scheduler else arguments.device)
    handcrafted = HandcraftedSettings(arguments.pixel_mm, arguments.bin_width, hu_range)
    return Extraction(handcrafted, deep, arguments.device, cache)
