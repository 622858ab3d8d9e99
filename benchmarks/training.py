"""Measurements of training that take too long for the tests. DATA is the folder of unpacked public scans.

python benchmarks/training.py learn DATA           each preset, at a small size, on real scans
python benchmarks/training.py nnunet CT PREDICT    an imported model against the program nnUNetv2_predict
python benchmarks/training.py card DATA            scores the default model and refreshes the figures in its card
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from statistics import mean

from card_blocks import rewrite_block

from lungcancerseg_training import card
from lungcancerseg_training.data.cohort import find_sources
from lungcancerseg_training.data.prepared import PreparedScan, prepare
from lungcancerseg_training.scoring import score, score_all
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main as lungcancerseg
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.networks.catalogue import CARD_FILE
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

FIXTURE = Path(__file__).parents[1] / "Testing" / "training" / "nnunet_fixture.zip"
SMALL_NNUNET = ["base_features=8", "halve_in_plane=true", "epochs=2", "batches_per_epoch=200"]
SMALL_3D = [*SMALL_NNUNET, "patch_voxels=32768", "batch_size=2"]
SMALL_PRESETS = {
    "2d": [*SMALL_NNUNET, "batch_size=16"],
    "3d_fullres": SMALL_3D,
    "3d_lowres": SMALL_3D,
    "cascade": [*SMALL_3D, "folds=all"],
    "default": ["width=0.5", "patch_scale=0.4", "batch_size=2", "epochs=2", "batches_per_epoch=150", "tune=false"],
}
ENSEMBLES = [("2d", "3d_fullres"), ("cascade", "3d_fullres")]


def learn(data: Path, work: Path, presets: list[str]) -> None:
    test = scans_in([data / "crops/test"], work)

    def report(name: str, began: float) -> None:
        segmenter = Segmenter(load_model(work / name), "cpu")
        minutes, values = (time.process_time() - began) / 60, [score(segmenter, scan).dice or 0 for scan in test]
        print(
            f"{name}: mean Dice {mean(values):.2f} on {len(values)} crops after {minutes:.1f} CPU minutes", flush=True
        )

    for preset in presets:
        began, folders = time.process_time(), [data / "crops/train", *[data / "chests/train"] * (preset == "default")]
        settings = [*SMALL_PRESETS[preset], "validation_share=0"]
        run("train", preset, "--data", *folders, "-o", work / preset, "--set", *settings)
        report(preset, began)
    for pair in ENSEMBLES:
        if set(pair) <= set(presets):
            run("ensemble", *(work / name for name in pair), "-o", work / "+".join(pair))
            report("+".join(pair), time.process_time())


def against_nnunet(ct: Path, predict: Path, work: Path) -> None:
    """From a NIfTI file to a mask on the disk, each in a new process, with the tests' small 3d_fullres model."""
    with zipfile.ZipFile(FIXTURE) as fixture:
        fixture.extractall(work)
    (work / "in").mkdir()
    shutil.copy(ct, work / "in/scan_0000.nii.gz")
    environment = os.environ | {f"nnUNet_{kind}": str(work / kind) for kind in ("raw", "preprocessed", "results")}
    for name, our_option, their_option in (("mirrored", [], []), ("plain", ["--no-mirroring"], ["--disable_tta"])):
        model, ours, theirs = (work / f"{name}-{part}" for part in ("model", "ours", "theirs"))
        run("import-nnunet", next(work.glob("results/*/*__3d_fullres")), "-o", model, *our_option)
        options = ["-d", "900", "-c", "3d_fullres", "-f", "all", "-device", "cpu", "-npp", "1", "-nps", "1"]
        segment = [sys.executable, "-m", "LungCancerSegLib.cli", "segment", ct, "--device", "cpu"]
        their_time = timed([predict, "-i", work / "in", "-o", theirs, *options, *their_option], environment)
        our_time = timed([*segment, "-o", ours, "--model", model], environment)
        masks = (joined_mask(read_segments(file)) for file in (ours / "candidates.seg.nrrd", theirs / "scan.nii.gz"))
        print(f"{name}: nnU-Net {their_time}, LungCancerSeg {our_time}, Dice {dice(*masks):.4f}", flush=True)


def write_default_card(data: Path, work: Path) -> None:
    model = load_model()
    scans = scans_in([data / name for name in ("crops/test", "slabs/test", "chests/test", "dicom/LUNG1-001")], work)
    segmenter = Segmenter(model, "cpu")
    scores = score_all(segmenter, scans, "Scoring")
    figures = [*card.figures_section({"test": scores}), f"Run on {segmenter.device}."]
    rewrite_block(model.folder / CARD_FILE, "figures", figures)
    rewrite_block(model.folder / CARD_FILE, "failures", card.failures_section(scores))


def scans_in(folders: list[Path], work: Path) -> list[PreparedScan]:
    return [prepare(source, work / "scans") for folder in folders for source in find_sources(folder)]


def run(*words: object) -> None:
    if status := lungcancerseg(list(map(str, words))):
        sys.exit(status)


def timed(command: list, environment: dict[str, str]) -> str:
    before = os.times()
    subprocess.run(command, check=True, env=environment, capture_output=True)
    after = os.times()
    return f"{after.elapsed - before.elapsed:.1f} s ({sum(after[2:4]) - sum(before[2:4]):.1f} s of CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("learn", "nnunet", "card"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--presets", nargs="+", choices=SMALL_PRESETS, default=list(SMALL_PRESETS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if arguments.what == "learn":
            learn(arguments.paths[0], Path(work), arguments.presets)
        elif arguments.what == "nnunet":
            against_nnunet(arguments.paths[0], arguments.paths[1], Path(work))
        else:
            write_default_card(arguments.paths[0], Path(work))


if __name__ == "__main__":
    main()
