"""The one command that trains the whole default model, at a tiny size."""

import json

import pytest

from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.methods.default_design import default_design
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

TINY = ["--set", "width=0.15", "patch_scale=0.2", "batch_size=1", "epochs=1", "batches_per_epoch=4"]


def train(*words):
    return main(["train", "default", *map(str, words), "--device", "cpu"])


def test_the_design_has_the_shipped_models_networks():
    assert default_design().members == load_model().manifest.members


@pytest.mark.slow
def test_one_command_trains_everything_in_pieces_and_only_scores_the_test_scans(
    crops, chests, unseen_crops, crop, tmp_path, monkeypatch
):
    model, read_early, mapped = tmp_path / "m", set(), PreparedScan._mapped

    def noting(scan, name):
        if not model.exists():
            read_early.add(scan.source.name)
        return mapped(scan, name)

    monkeypatch.setattr(PreparedScan, "_mapped", noting)
    monkeypatch.setattr("lungcancerseg_training.methods.default.FEWEST_SCANS", 1)
    monkeypatch.setattr("lungcancerseg_training.calibration.THRESHOLDS", (0.3, 0.4))
    words = ["--data", crops, chests, unseen_crops, "--test", unseen_crops, "-o", model, "--minutes", 35, *TINY]
    words += ["validation_share=0.5"]
    assert train(*words, "--pause-after", 1e-9) == 3
    assert train(*words, "workers=1") == 0
    manifest = load_model(model).manifest
    assert list(manifest.members) == ["finder", "refiner", "slicewise", "corrector"]
    assert read_early == set(manifest.training_patients) == {*(f"p{n}" for n in range(6)), "chest0", "chest1", "chest2"}
    assert len(manifest.validation_patients) == 5
    assert (manifest.threshold in (0.3, 0.4), manifest.core_threshold) == (True, 0.5)
    assert len(list(tmp_path.glob("m.training/trials/*/*"))) == 2  # the held-out chests
    assert Segmenter(load_model(model), "cpu").segment_at(crop(20)[0], (30, 30, 30)).model_name == "m"
    stages = {"setting up", *manifest.members, "guessing", "calibration", "verifier"}
    assert set(json.loads((tmp_path / "m.training/seconds.json").read_text())) == stages

    card = (model / "README.md").read_text(encoding="utf-8")
    for file in tmp_path.glob("m.training/scores/*/*"):
        file.unlink()
    assert train(*words, "--pause-after", 1e-9) == 3
    assert load_model(model).manifest == manifest
    assert len(list(tmp_path.glob("m.training/scores/*/*"))) == 1
    assert "| Test: " in card
    assert "fitted to the validation scans" in card


@pytest.mark.slow
def test_another_runs_checkpoints_are_refused(crops, tmp_path, capsys, monkeypatch):
    words = ["--data", crops, "-o", tmp_path / "m", *TINY]
    assert train(*words, "--pause-after", 1e-9) == 3
    assert train(*words, "seed=1") == 2
    assert "differs in: seed" in capsys.readouterr().err
    monkeypatch.setattr("lungcancerseg_training.trainer.__version__", "9.0")
    assert train(*words) == 2
    assert "Another release" in capsys.readouterr().err


@pytest.mark.slow
def test_minutes_that_leave_a_network_no_step_are_an_error(crops, tmp_path, capsys):
    assert train("--data", crops, "-o", tmp_path / "m", *TINY, "--minutes", 1e-9) == 2
    assert "Raise --minutes" in capsys.readouterr().err
    assert not (tmp_path / "m").exists()
