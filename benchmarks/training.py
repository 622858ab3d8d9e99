"""Measurements of training that take too long for the tests. DATA is the folder of unpacked public scans.

python benchmarks/training.py learn DATA           each preset, at a small size, on real scans
python benchmarks/training.py batches DATA         how fast one core draws the default model's batches ahead
python benchmarks/training.py faded DATA CSV PNG   simulated faint tumours beside the real ones, whose textures CSV has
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
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from card_blocks import rewrite_block

from lungcancerseg_training import card
from lungcancerseg_training.budget import Limits
from lungcancerseg_training.compute import Compute, computing_on
from lungcancerseg_training.data.cohort import find_sources
from lungcancerseg_training.data.prepared import PreparedScan, prepare
from lungcancerseg_training.job import TrainingJob
from lungcancerseg_training.methods.corrector.lesions import guessed_lesions
from lungcancerseg_training.methods.corrector.task import CorrectorBatches
from lungcancerseg_training.methods.default import SAMPLING
from lungcancerseg_training.methods.default_batches import DefaultBatches
from lungcancerseg_training.methods.default_design import CORRECTOR, default_design
from lungcancerseg_training.methods.patches import (
    HU,
    IS_IGNORED,
    IS_INSIDE,
    IS_TUMOUR,
    Warp,
    cut,
    patch_sources,
    smoothed,
)
from lungcancerseg_training.methods.sampling_sites import SamplingSites, pointed_at_mm
from lungcancerseg_training.methods.subsolid import Fading, faded_into
from lungcancerseg_training.scoring import score, score_all
from lungcancerseg_training.settings import DefaultSettings
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main as lungcancerseg
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.tables import read_table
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
FAINT = ("ground-glass", "mixed")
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


def batch_rates(data: Path, work: Path, cpu: Compute) -> None:
    """What a worker does for each batch, in the CPU time of one thread."""
    torch.set_num_threads(1)
    rng, size, members = np.random.default_rng(0), DefaultSettings().batch_size, default_design().members

    def report(name: str, prepare_one: Callable[[np.random.Generator], object], count: int) -> None:
        began = time.process_time()
        for _ in range(count):
            prepare_one(rng)
        print(f"{name}: {count / (time.process_time() - began):.1f} batches of {size} a second", flush=True)

    sites = training_sites(data, work, cpu)
    for name, sampling in SAMPLING.items():
        batches = DefaultBatches(sites, members[name], sampling, size, cpu)
        ahead = batches.ahead(1)
        report(f"{name}, scans on the GPU", batches.plan, 200)
        report(f"{name}, scans on the disk", ahead.prepare, 8)
    job = TrainingJob([], [], cpu, work, Limits(), seed=0)
    lesions = guessed_lesions([block.source for block in sites.tumours], job)
    corrections = CorrectorBatches(lesions, members[CORRECTOR], size, cpu)
    for label in ("at the start", "later"):
        report(f"corrector, {label}", lambda rng: corrections.follow(corrections.draw(rng).tumour - 0.5), 30)


def faded_beside_real(data: Path, textures: Path, picture: Path, work: Path, cpu: Compute) -> None:
    """Draws the largest real faint training nodules above simulated ones, and prints the densities of all."""
    from matplotlib.figure import Figure

    torch.manual_seed(0)
    sites, rng, table = training_sites(data, work, cpu), np.random.default_rng(0), read_table(textures)
    texture_of = dict(zip(table.texts("case"), table.texts("texture"), strict=True))
    spacing_mm, shape = np.array([2.0, 1, 1]), (24, 64, 64)
    kinds = {f"{origin} {texture}": list[torch.Tensor]() for texture in FAINT for origin in ("real", "simulated")}
    for source in sorted(sites.sources, key=lambda source: -len(source.tumour_mm)):
        if (texture := texture_of.get(source.scan.source.name)) in FAINT:
            warp = Warp.of(shape, np.diag(spacing_mm), source.tumour_mm.mean(axis=0))
            kinds[f"real {texture}"].append(cut([(source, warp)], cpu)[0])
    for _ in range(400):
        source, (chest, place_mm) = sites.solid_tumour(rng), sites.lung_for_a_nodule(rng)
        warp = Warp.of(shape, np.diag(spacing_mm), point_mm := pointed_at_mm(source, rng))
        patch, host = cut([(source, warp), (chest, warp.shifted(place_mm - point_mm))], cpu)
        fading = Fading.drawn(source, np.array(shape) // 2, rng)
        kinds[f"simulated {FAINT[fading.core_radius_mm > 0]}"].append(faded_into(patch, fading, host, spacing_mm, cpu))
    figure = Figure(figsize=(20, 9), layout="tight")
    for row, (kind, patches) in zip(figure.subplots(len(kinds), 10), kinds.items(), strict=True):
        insides = [hu for hu in map(well_inside, patches) if len(hu) > 10]
        means, spreads = ([float(figure_of(hu)) for hu in insides] for figure_of in (torch.mean, torch.std))
        low, middle, high = np.percentile(means, (10, 50, 90))
        print(f"{len(insides)} {kind}: {middle:.0f} HU ({low:.0f} to {high:.0f}), spread {np.median(spreads):.0f} HU")
        for axes, patch in zip(row, patches, strict=False):
            axes.imshow(patch[HU].where(patch[IS_INSIDE] > 0, -1350)[shape[0] // 2], cmap="gray", vmin=-1350, vmax=150)
            axes.set(title=kind, xticks=[], yticks=[])
    figure.savefig(picture)


def well_inside(patch: torch.Tensor) -> torch.Tensor:
    """The HU of the tumour without its outermost millimetre."""
    inner = smoothed(patch[None, None, IS_TUMOUR], (1, 3, 3))[0, 0] > 0.9
    return patch[HU][inner & (patch[IS_INSIDE] > 0) & (patch[IS_IGNORED] < 0.5)]


def training_sites(data: Path, work: Path, cpu: Compute) -> SamplingSites:
    scans = scans_in([data / name / "train" for name in ("crops", "chests", "slabs", "nodules")], work)
    return SamplingSites(patch_sources(scans, cpu), cpu, np.random.default_rng(0))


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
    parser.add_argument("what", choices=("learn", "batches", "faded", "nnunet", "card"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--presets", nargs="+", choices=SMALL_PRESETS, default=list(SMALL_PRESETS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, computing_on("cpu") as cpu:
        if arguments.what == "learn":
            learn(arguments.paths[0], Path(work), arguments.presets)
        elif arguments.what == "batches":
            batch_rates(arguments.paths[0], Path(work), cpu)
        elif arguments.what == "faded":
            data, textures, picture = arguments.paths
            faded_beside_real(data, textures, picture, Path(work), cpu)
        elif arguments.what == "nnunet":
            against_nnunet(arguments.paths[0], arguments.paths[1], Path(work))
        else:
            write_default_card(arguments.paths[0], Path(work))


if __name__ == "__main__":
    main()
