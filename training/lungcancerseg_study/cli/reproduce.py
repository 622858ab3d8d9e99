"""`lungcancerseg reproduce`: a paper repeated on public data. Exits with 1 if any case failed in any step."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from lungcancerseg_study.cli import features, options, survival
from lungcancerseg_study.cli.options import MANY, bounded
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.errors import InputError

if TYPE_CHECKING:
    from lungcancerseg_study.output import StudyFolder
    from lungcancerseg_study.reproduction.collections import Collection
    from lungcancerseg_study.reproduction.papers import RadiomicsRequest

_PAPERS = {"luca": "LuCa: its Table 1 and Figures 2 to 5", "nnunet": "the nnU-Net study, with radiomics and survival"}
_PACKAGES = ("torch", "monai", "safetensors", "onnx", "tensorboard", "sklearn", "matplotlib", "huggingface_hub", "zrad")
_NO_TEST_PATIENTS = re.compile(r"\s*test_share\s*=[\s0.]*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    papers = parser.add_subparsers(dest="paper", required=True, metavar="PAPER")
    for name, summary in _PAPERS.items():
        paper = papers.add_parser(name, help=summary, description=f"Repeat {summary}.")
        add = paper.add_argument
        add("--radiomics", type=Path, required=True, metavar="DIR", help="NSCLC-Radiomics, as it is downloaded")
        add("--radiogenomics", type=Path, metavar="DIR", help="NSCLC-Radiogenomics, as a further test set")
        add("--decathlon", type=Path, metavar="DIR", help="the Decathlon's Task06_Lung, as a further test set")
        options.add_run_options(paper, scheduler=False)
        add("--set", metavar="KEY=VALUE", help="change the settings of training", **MANY)
        add("--minutes", type=bounded(float, 0.001, 1e7), metavar="N", help="fit each model's training into this time")
        add("--device", default="auto", choices=("auto", "cpu", "cuda"), help="auto takes a CUDA GPU if there is one")
        add("--check", action="store_true", help="only check the inputs, and list the steps")
        if name == "nnunet":
            add("--clinical", type=Path, required=True, metavar="CSV", help="the collections' clinical tables", **MANY)
            features.add_deep_options(paper.add_argument_group("deep features"))
            survival.add_search_options(paper.add_argument_group("survival"), "--survival-folds")


def run(arguments: argparse.Namespace) -> int:
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise InputError(f"'reproduce' needs {missing[0]}. In the source folder, run: pip install '.[train,study]'")
    if any(map(_NO_TEST_PATIENTS.fullmatch, arguments.set)):
        raise InputError("The papers' figures are of test patients. Set test_share above 0.")
    import filelock

    arguments.output = arguments.output.resolve()
    folder = options.output_folder(arguments, f"reproduce {arguments.paper}")
    _check_device(arguments.device)
    collections = _collections(arguments)
    radiomics = _radiomics_request(arguments, collections) if arguments.paper == "nnunet" else None
    folder.cache.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder.path / ".lock").acquire(blocking=False):
            return _reproduce(arguments, folder, [each.fingerprinted(folder.cache) for each in collections], radiomics)
    except filelock.Timeout as error:
        raise InputError(f"Another run is writing to {folder.path}. Wait for it, or choose another -o.") from error


def _reproduce(
    arguments: argparse.Namespace,
    folder: StudyFolder,
    collections: Sequence[Collection],
    radiomics: RadiomicsRequest | None,
) -> int:
    from lungcancerseg_study.reproduction.index import write_index
    from lungcancerseg_study.reproduction.papers import PaperRequest, luca_plan, nnunet_plan
    from lungcancerseg_study.reproduction.steps import CASES_FAILED, require_own_folders, run_steps, state_of

    minutes = ("--minutes", f"{arguments.minutes:g}") if arguments.minutes else ()
    own, *external = collections
    request = PaperRequest(folder.path, own, external, arguments.set, minutes, arguments.device, arguments.jobs)
    plan = nnunet_plan(request, radiomics) if radiomics else luca_plan(request)
    require_own_folders(plan.steps)
    if arguments.check:
        print("The inputs are in order.", *(f"{step.name}: {state_of(step)}" for step in plan.steps), sep="\n")
        return 0
    run_steps(plan.steps, main, partial(write_index, folder, plan, collections))
    failed = [step for step in plan.steps if state_of(step) == CASES_FAILED]
    return options.finish(folder, [(step.name, "Some of its cases failed.") for step in failed])


def _check_device(device: str) -> None:
    import torch

    from LungCancerSegLib.networks.devices import choose_backend

    if device == "cuda" or (device == "auto" and torch.cuda.is_available()):
        choose_backend("cuda")
    else:
        print("This runs on the CPU, where training at full size takes weeks. --minutes shortens it.")


def _collections(arguments: argparse.Namespace) -> list[Collection]:
    """Finds and checks the collections that were named, NSCLC-Radiomics first."""
    from lungcancerseg_study.reproduction import collections as public
    from LungCancerSegLib.files.volumes.volume_files import require_existing

    named = {
        public.RADIOMICS: arguments.radiomics,
        public.RADIOGENOMICS: arguments.radiogenomics,
        public.DECATHLON: arguments.decathlon,
    }
    folders = {name: folder for name, folder in named.items() if folder}
    for name, folder in folders.items():
        require_existing(folder)
        if arguments.output.is_relative_to(folder.resolve()):
            raise InputError(f"The results would lie among the scans of {name}. Choose another -o.")
    collections = [public.find_collection(name, folder) for name, folder in folders.items()]
    public.require_apart(collections)
    for each in collections:
        print(
            f"{each.name}: {len(each.cases)} patients with contours, of {public.CONTOURED_PATIENTS[each.name]} in the "
            f"whole collection. {len(each.left_out)} other CTs are left out."
        )
    return collections


def _radiomics_request(arguments: argparse.Namespace, collections: Sequence[Collection]) -> RadiomicsRequest:
    """The request for radiomics and survival, checked now so that it cannot fail after the training."""
    from lungcancerseg_study.reproduction.collections import DECATHLON
    from lungcancerseg_study.reproduction.papers import RadiomicsRequest
    from lungcancerseg_study.survival.clinical import read_patients
    from lungcancerseg_study.survival.validation import Protocol

    patients, outcomes = read_patients(arguments.clinical), []
    for collection in (each for each in collections if each.name != DECATHLON):
        own = [patients[case.key].alive for case in collection.cases if case.key in patients]
        if not own:
            raise InputError(f"No clinical table lists the patients of {collection.name}. Add its table to --clinical.")
        outcomes += own
    needed = Protocol(arguments.folds).fewest_of_each_outcome
    if min(alive := outcomes.count(True), dead := outcomes.count(False)) < needed:
        raise InputError(
            f"{alive} patients were alive at five years and {dead} were not, and {needed} of each are needed. "
            "Add patients, or lower --survival-folds."
        )
    deep = features.deep_settings(arguments, "cpu")
    return RadiomicsRequest(
        ("--weights", deep.weights, "--cut", *map(str, arguments.cut)) if deep else ("--no-deep",),
        deep.weights_sha256 if deep else "",
        [path.resolve() for path in arguments.clinical],
        ("--folds", str(arguments.folds), "--draws", str(arguments.draws)),
    )
