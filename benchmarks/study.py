"""Times the features of a small and a large real tumour, and the three study commands, first run and resumed.

    python benchmarks/study.py DATA [--predictions BATCH_OUTPUT --clinical CSV...]

DATA holds the unpacked `crops` and `dicom`. The commands run if the output of `batch` on `crops/test` is given.
ResNet-152 is timed with ResNet-50's blocks repeated to its depth, which costs the same as its own weights.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from safetensors.torch import load_file, save_file

from lungcancerseg_study.radiomics.deep import DeepSettings, deep_features, load_network
from lungcancerseg_study.radiomics.handcrafted import HandcraftedSettings, handcrafted_features
from lungcancerseg_study.radiomics.weights import IMAGENET_WEIGHTS, weights_file
from LungCancerSegLib.files.contours.read_segments import read_segments, reference_mask
from LungCancerSegLib.files.ct import read_ct

RESNET_152_BLOCKS = {2: 8, 3: 36}


def timed(name: str, job: Callable[[], object]) -> None:
    start = time.perf_counter()
    job()
    print(f"{name:<56}{time.perf_counter() - start:7.2f} s", flush=True)


def deepened(path: Path) -> str:
    weights = load_file(weights_file(IMAGENET_WEIGHTS[50]))
    for stage, blocks in RESNET_152_BLOCKS.items():
        model = {name: tensor for name, tensor in weights.items() if name.startswith(f"layer{stage}.1.")}
        for block in range(2, blocks):
            weights |= {name.replace(".1.", f".{block}.", 1): tensor.clone() for name, tensor in model.items()}
    save_file(weights, path)
    return str(path)


def time_features(data: Path, scratch: Path) -> None:
    crop, patient = data / "crops" / "test", data / "dicom" / "LUNG1-001"
    small = read_ct(crop / "images" / "LUNG1-089.nii.gz").ct
    nodule = reference_mask(read_segments(crop / "labels" / "LUNG1-089.nii.gz"))
    scan = read_ct(patient)
    tumour = reference_mask(read_segments(patient / "rtstruct", scan), ["GTV-1"])
    timed("hand-crafted, a nodule", partial(handcrafted_features, small, nodule, HandcraftedSettings()))
    timed("hand-crafted, 156 cm³", partial(handcrafted_features, scan.ct, tumour, HandcraftedSettings()))
    for name, settings in (
        ("ResNet-50, 64 x 64 x 42", DeepSettings(IMAGENET_WEIGHTS[50], "", (42, 64, 64))),
        ("ResNet-152, 224 x 224 x 152", DeepSettings(deepened(scratch / "152.safetensors"), "", (152, 224, 224))),
    ):
        load_network(settings, "cpu")
        timed(f"deep, {name}", partial(deep_features, scan.ct, tumour, settings, "cpu"))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


def time_commands(crops: Path, predictions: Path, clinical: list[Path], scratch: Path) -> None:
    images, reference = crops / "images", ("--reference", crops / "labels")
    commands: dict[str, tuple[object, ...]] = {
        "evaluate": (predictions, *reference, "--images", images),
        "features": (images, *reference, "--predictions", predictions, "--depth", 50, "--cut", 64, 64, 42),
    }
    if clinical:
        commands["survival"] = (scratch / "features", "--clinical", *clinical, "--folds", 5)
    for name, arguments in commands.items():
        line = [str(part) for part in (sys.executable, "-m", "LungCancerSegLib.cli", name, *arguments)]
        for state in ("first run", "resumed"):
            run = partial(subprocess.run, [*line, "-o", str(scratch / name)], check=True, capture_output=True)
            timed(f"{name} on crops/test, {state}", run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--predictions", type=Path)
    parser.add_argument("--clinical", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_features(arguments.data, Path(scratch))
        if arguments.predictions:
            time_commands(arguments.data / "crops" / "test", arguments.predictions, arguments.clinical, Path(scratch))


if __name__ == "__main__":
    main()
