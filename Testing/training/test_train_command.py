"""Each preset from raw files to a model that the product runs. benchmarks/training.py does so on real scans."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from shapes import save

from lungcancerseg_training.scoring import score
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

pytestmark = pytest.mark.slow

TINY = ["--set", "base_features=4", "patch_voxels=4096", "batch_size=2", "epochs=1"]
TINY_DEFAULT = ["--set", "width=0.15", "patch_scale=0.2", "batch_size=1", "epochs=1", "batches_per_epoch=2"]


def train(*words):
    return main(["train", *map(str, words), "--device", "cpu"])


def dice_of(model, ct, labels):
    masks = [found.mask for found in Segmenter(load_model(model), "cpu").segment(ct).candidates]
    return dice(union(masks, ct.grid), labels.with_array(labels.array > 0))


@pytest.fixture(scope="module")
def fullres(crops, unseen_crops, tmp_path_factory):
    model = tmp_path_factory.mktemp("models") / "fullres"
    assert train("3d_fullres", "--data", crops, "--test", unseen_crops, "-o", model, *TINY, "batches_per_epoch=80") == 0
    return model


@pytest.fixture(scope="module")
def flat(crops, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "flat.toml").write_text('preset = "2d"\nbase_features = 4\nepochs = 1\nbatch_size = 4\n')
    assert train(folder / "flat.toml", "--data", crops, "-o", folder / "flat", "--set", "batches_per_epoch=200") == 0
    return folder / "flat"


def test_the_nnunet_presets_learn(fullres, flat, crop):
    assert dice_of(fullres, *crop(20)) > 0.8
    assert dice_of(flat, *crop(20)) > 0.8


def test_the_model_says_where_it_came_from_and_holds_no_scan(fullres):
    assert load_model(fullres).manifest.training_patients == tuple(f"p{seed}" for seed in range(6))
    card = (fullres / "README.md").read_text(encoding="utf-8")
    for words in ("lungcancerseg train 3d_fullres", "random weights", "CPU", "| 2 (2) |", "not whole-scan", "Licence"):
        assert words in card
    assert {file.suffix for file in fullres.iterdir()} == {".md", ".json", ".onnx", ".safetensors"}


def test_an_ensemble_averages_probabilities(fullres, flat, crop, tmp_path):
    assert main(["ensemble", str(fullres), str(flat), "--weights", "3", "1", "-o", str(tmp_path / "both")]) == 0
    ct = crop(20)[0]
    one, other, both = (
        Segmenter(load_model(model), "cpu").segment(ct).candidates[0] for model in (fullres, flat, tmp_path / "both")
    )
    one, other, both = (resample(found.percent, both.mask.grid, "nearest").array / 100 for found in (one, other, both))
    kept = (one > 0) & (other > 0)  # a candidate keeps no probabilities under 2 %
    assert kept.mean() > 0.3
    assert np.allclose(both[kept], (0.75 * one + 0.25 * other)[kept], atol=0.011)


def test_any_models_combine_even_ensembles(fullres, flat, crop, tmp_path):
    assert main(["ensemble", str(fullres), "default", "-o", str(tmp_path / "inner")]) == 0
    assert main(["ensemble", str(flat), str(tmp_path / "inner"), "-o", str(tmp_path / "outer")]) == 0
    manifest = load_model(tmp_path / "outer").manifest
    assert [part.weight for part in manifest.recipe.parts] == [1, 0.5, 0.5]
    assert {"p0", "LUNG1-002"} <= set(manifest.training_patients)
    assert manifest.click
    assert dice_of(tmp_path / "outer", *crop(20)) > 0.8


def test_fine_tuning_keeps_what_was_learnt_and_who_taught_it(fullres, unseen_crops, crop, tmp_path):
    short = ["--set", "epochs=1", "batches_per_epoch=1", "batch_size=2", "learning_rate=1e-4"]
    assert train("3d_fullres", "--data", unseen_crops, "--init", fullres, "-o", tmp_path / "m", *short) == 0
    assert dice_of(tmp_path / "m", *crop(22)) > 0.8
    assert {"p0", "p20"} <= set(load_model(tmp_path / "m").manifest.training_patients)


def test_a_patient_is_recorded_under_each_name(crops, tmp_path):
    (tmp_path / "names.csv").write_text("case,patient\np0,A-1\n")
    words = ["--patients", tmp_path / "names.csv", "-o", tmp_path / "m", *TINY, "batches_per_epoch=1"]
    assert train("2d", "--data", crops, *words) == 0
    assert {"p0", "A-1"} <= set(load_model(tmp_path / "m").manifest.training_patients)


@pytest.mark.long
def test_a_cascades_second_stage_learns_from_masks_that_owe_nothing_to_the_held_out_patients(crops, crop, tmp_path):
    settings = [*TINY, "folds=2", "epochs=2", "batches_per_epoch=18"]
    assert train("cascade", "--data", crops, "-o", tmp_path / "m", *settings) == 0
    recipe = load_model(tmp_path / "m").manifest.recipe
    assert (len(recipe.folds), len(recipe.earlier_folds)) == (2, 2)
    masks = {
        folder.name.partition("-")[0]: {file.name for file in folder.glob("*.npy")}
        for folder in tmp_path.glob("m.training/folds/*/earlier_masks/*")
    }
    halves = masks["3d_lowres_fold1_half1"], masks["3d_lowres_fold1_half2"]
    assert sorted(map(len, halves)) == [1, 2]
    assert halves[0] | halves[1] == masks["3d_lowres_fold2"]
    assert len(masks["3d_lowres_fold1"] | masks["3d_lowres_fold2"]) == 6
    assert dice_of(tmp_path / "m", *crop(20)) > 0.7


def test_luca_learns_on_chests_and_leaves_out_crops(chests, crops, prepared, tmp_path):
    small = ["size_pixels=32", "filters=[8,8,8]", "batch_size=4", "epochs=15", "test_share=0", "learning_rate=0.01"]
    assert train("luca", "--data", chests, crops, "-o", tmp_path / "m", "--set", *small) == 0
    model = load_model(tmp_path / "m")
    assert model.manifest.training_patients == ("chest0", "chest1", "chest2")
    assert score(Segmenter(model, "cpu"), prepared(chests)[0]).dice > 0.6
    assert "lung mask cuts off" in (tmp_path / "m/README.md").read_text(encoding="utf-8")


def test_blended_luca_learns_from_crops_too(chests, crops, prepared, tmp_path):
    small = ["size_pixels=32", "patch_pixels=16", "filters=[8,8,8]", "batch_size=6", "learning_rate=0.02"]
    words = ["--data", chests, crops, "-o", tmp_path / "m", "--set", *small, "epochs=3", "batches_per_epoch=25"]
    assert train("luca-blended", *words) == 0
    model = load_model(tmp_path / "m")
    assert {"chest0", "p0"} <= set(model.manifest.training_patients)
    assert score(Segmenter(model, "cpu"), prepared(chests)[0]).dice > 0.5


def test_a_slimmed_finder_still_finds(crops, crop, tmp_path, monkeypatch):
    monkeypatch.setattr("lungcancerseg_training.methods.slimming._PATCHES_TO_PRUNE_BY", 12)
    slim = ["slim_finder=[16,40,48,48]", 'train_members=["finder"]', "learning_rate=1e-5", "tune=false"]
    assert train("default", "--data", crops, "--init", "default", "-o", tmp_path / "m", *TINY_DEFAULT, *slim) == 0
    assert load_model(tmp_path / "m").manifest.members["finder"].architecture.options["filters"] == [16, 40, 48, 48]
    assert dice_of(tmp_path / "m", *crop(20)) > 0.8


@pytest.mark.long
def test_two_processes_train_one_model_on_different_patches(crops, tmp_path):
    words = ["3d_lowres", "--data", str(crops), *TINY, "batches_per_epoch=3"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launch, "-m", "LungCancerSegLib.cli", "train", *words, "--device", "cpu", "-o", tmp_path / "two"]
    subprocess.run(command, check=True, timeout=600)
    assert train(*words, "-o", tmp_path / "one") == 0
    assert "2 x " in (tmp_path / "two/README.md").read_text(encoding="utf-8")
    one, two = (load_file(tmp_path / name / "3d_lowres_all.safetensors") for name in ("one", "two"))
    assert all(torch.allclose(one[key], two[key], atol=0.1) for key in one)
    assert not all(torch.equal(one[key], two[key]) for key in one)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["lucca"], "neither a preset nor a file"),
        (["luca", "--set", "epoch=3"], "unknown field `epoch`"),
        (["luca", "--set", "epochs=0"], "epochs"),
        (["luca", "--minutes", "0"], "above 0"),
        (["luca", "--init", "default"], "Use the preset default"),
        (["luca"], "too little of the lungs"),
        (["2d", "--lungs", "given"], "Only LuCa"),
        (["default", "--set", "slim_finder=[8,8,8,8]"], "needs a model to start from"),
        (["default", "--init", "default", "--set", "slim_finder=[64,64,64,64]"], "only become narrower"),
        (["2d", "--label", "7"], "check --label"),
        (["2d", "--set", "folds=9"], "cannot fill 9 folds"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_model(words, message, crops, tmp_path, capsys):
    assert train(*words, "--data", crops, "-o", tmp_path / "m") == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "m").exists()


def test_a_folder_that_holds_something_is_not_written_over(crops, tmp_path, capsys):
    (tmp_path / "README.md").write_text("mine")
    assert train("2d", "--data", crops, "-o", tmp_path) == 2
    assert "is not empty" in capsys.readouterr().err
    assert (tmp_path / "README.md").read_text() == "mine"


def test_the_luca_preset_trains_the_papers_network_on_the_papers_split(chests, tmp_path):
    """Five encoder blocks on slices of 256 x 256, and a fifth of the patients each for testing and validation."""
    small = ["batch_size=1"]
    assert train("luca", "--data", chests, "-o", tmp_path / "m", "--set", *small, "--pause-after", "1e-9") == 3
    with (tmp_path / "m.training/patients.csv").open(encoding="utf-8") as file:
        assert sorted(row["status"] for row in csv.DictReader(file)) == ["test", "training", "validation"]
    [checkpoint] = (tmp_path / "m.training/checkpoints").glob("*.pt")
    weights = torch.load(checkpoint, weights_only=True)["network"]
    widths = {tensor.shape[0] for tensor in weights.values() if tensor.ndim == 4}
    assert widths == {1, 16, 32, 64, 128, 256}


def test_one_dataset_passes_through_train_batch_and_evaluate_without_renaming(write_crops, tmp_path):
    data = write_crops(tmp_path / "Dataset001", range(4), "imagesTr/p{}_0000.nii.gz", "labelsTr/p{}.nii.gz")
    write_crops(data, (20, 21), "imagesTs/p{}_0000.nii.gz", "labelsTs/p{}.nii.gz")
    (data / "dataset.json").write_text('{"labels": {"background": 0, "tumour": 1}}')
    model, auto, out = (str(tmp_path / name) for name in ("model", "auto", "out"))
    assert train("2d", "--data", data, "--test", data, "-o", model, *TINY, "batches_per_epoch=100") == 0
    assert main(["batch", str(data), "-o", auto, "--model", model, "--device", "cpu"]) == 0
    assert main(["evaluate", auto, "--reference", str(data), "-o", out, "--jobs", "1"]) == 0
    with (tmp_path / "out/runs.csv").open(encoding="utf-8") as file:
        runs = {row["split"]: row for row in csv.DictReader(file)}
    assert {split: row["scans"] for split, row in runs.items()} == {"held out": "2", "trained on": "4"}
    dice_mean = float(runs["held out"]["dice_mean"])
    assert dice_mean > 0.1
    assert f"| 2 (2) | {dice_mean:.3f} |" in (tmp_path / "model/README.md").read_text(encoding="utf-8")


def test_luca_takes_one_kind_of_lung_mask_records_it_and_reports_scans_without(chests, tmp_path, capsys):
    data = shutil.copytree(chests, tmp_path / "data")
    for name in ("chest0", "chest1"):
        ct = read_ct(data / f"images/{name}.nii.gz").ct
        lungs = resample(find_chest(ct.canonical()).lungs, ct.grid, "nearest")
        save(lungs.with_array(lungs.array.astype(np.uint8)), data / f"lungs/{name}.nii.gz")
    words = ["luca", "--data", data, "--set", "size_pixels=16", "filters=[2,2,2]", "epochs=1", "test_share=0"]
    assert train(*words, "-o", tmp_path / "m") == 2
    assert "Only 2 of 3 scans have a lung mask" in capsys.readouterr().err
    assert train(*words, "-o", tmp_path / "m", "--lungs", "given") == 0
    assert "refused" not in (tmp_path / "m/README.md").read_text(encoding="utf-8")
    assert "left out,It has no contours of the lungs." in (tmp_path / "m.training/patients.csv").read_text("utf-8")
    assert train(*words, "-o", tmp_path / "m", "--lungs", "computed") == 2
    assert "differs in: lungs" in capsys.readouterr().err
    assert train(*words, "-o", tmp_path / "tuned", "--init", tmp_path / "m") == 0
    assert [load_model(tmp_path / name).manifest.lungs for name in ("m", "tuned")] == ["given", "given"]
    assert main(["ensemble", str(tmp_path / "m"), "luca", "-o", str(tmp_path / "both")]) == 2
