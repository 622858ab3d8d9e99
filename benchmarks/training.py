"""Measurements of training that take too long for the tests. DATA is the folder of unpacked public scans.

python benchmarks/training.py learn DATA           each preset, at a small size, on real scans
python benchmarks/training.py nnunet CT PREDICT    an imported model against the program nnUNetv2_predict
python benchmarks/training.py card DATA            scores the default model and writes its card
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

from lungcancerseg_training import card
from lungcancerseg_training.data.prepared import PreparedScan, prepare
from lungcancerseg_training.data.sources import find_sources
from lungcancerseg_training.scoring import score, score_all
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main as lungcancerseg
from LungCancerSegLib.files.segmentations import joined_mask, read_segments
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

DEFAULT_ORIGIN = [
    "Trained from random weights on one NVIDIA H200 in bfloat16, in 15.5 minutes: first without a fifth of the "
    "patients, then with all. In the two runs the finder took 3,140 and 1,806 steps, the refiner 6,434 and 4,033, and "
    "the 2-D network 933 and 713.",
    '    DATA="--data crops/train chests/train slabs/train --patients slabs/patients.csv"\n'
    "    lungcancerseg train default $DATA -o first --minutes 9.5 \\\n"
    "        --set epochs=1000 batch_size=24 validation_share=0.2 tune=false\n"
    "    lungcancerseg train default $DATA -o default --minutes 6 --init first \\\n"
    "        --set epochs=1000 batch_size=24 validation_share=0 learning_rate=0.0015 seed=1",
    "The design, the augmentation, the thresholds, the boxes and the member weights were chosen on the first run's "
    "validation patients, and not on the test scans. With these settings the first run's networks score as follows on "
    "those patients, whom the choice flatters.",
    "| Validation scans | Mean Dice | Found | Other candidates a scan | Mean Dice, one click |\n"
    "| --- | --- | --- | --- | --- |\n"
    "| 56 crops | 0.773 | 55 | 0.1 | 0.797 |\n"
    "| 10 slabs | 0.779 | 10 | 0.1 | 0.811 |\n"
    "| 3 whole chests | 0.497 | 3 | 0.7 | 0.695 |",
    "Blended into those chests, 53 of the 56 crops' tumours are found. Mirroring at inference, the finder or a second, "
    "CPU-trained refiner in the average, and a second pass from an automatic click each changed the crops' mean Dice "
    "by less than 0.01, and are not used.",
]
DEFAULT_DATA = [
    "281 crops of 92 mm around the primary tumour (NSCLC-Radiomics, Aerts et al.; NSCLC-Radiogenomics, Bakr et al.; "
    "cut for the Owkin survival challenge), 43 slabs (Medical Segmentation Decathlon, Antonelli et al.) "
    "and 16 whole chests (LIDC-IDRI, Armato et al.; QIN LUNG CT; 4D-Lung; "
    "NSCLC-Radiomics; MIDRC-RICORD-1A; TCGA-THCA). The contours are the work of those collections; that the last two "
    "hold no mass is model-labelled. `manifest.json` lists the patients, and no test patient is among them.",
]
DEFAULT_FAILURES = [
    "- Only 16 whole chests taught it what is not tumour. Unfamiliar anatomy can give a false candidate that outranks "
    "the tumour.\n"
    "- It outlines consolidation and collapsed lung as it does tumour, and it can overrun a large tumour.\n"
    "- It can miss most of a pure ground-glass nodule; a click outlines more of it.\n"
    "- It was never taught lymph nodes.\n"
    "- A click on or beside a vessel can outline a speck of it: 7 of 45 random clicks in validation lungs did.\n"
    "- When it outlines nothing, it takes a second look at two faint places, and warns if it keeps one. On 13 "
    "tumour-free halves of validation scans that added one candidate, of 0.1 cm³.",
]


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
    sections = {
        "Figures": [*card.figures_section({"test": scores}), f"Run on {segmenter.device}."],
        "Data": DEFAULT_DATA,
        "Training": DEFAULT_ORIGIN,
        "Failures": [*DEFAULT_FAILURES, *card.failures_section(scores)],
    }
    (model.folder / CARD_FILE).write_text(card.model_card(model.manifest, sections), encoding="utf-8")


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
