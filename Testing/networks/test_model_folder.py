import json
import shutil

import numpy as np
import pytest

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.catalogue import shipped_models
from LungCancerSegLib.networks.inputs import network_input
from LungCancerSegLib.networks.model import load_model


@pytest.fixture
def a_copy(tmp_path):
    return shutil.copytree(shipped_models()["default"], tmp_path / "Modèle 肺")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_copy_is_the_same_model(a_copy):
    assert load_model(a_copy).sha256 == load_model("default").sha256


def test_another_threshold_is_another_model(a_copy):
    edit(a_copy, lambda manifest: manifest.update(threshold=0.123))
    assert load_model(a_copy).sha256 != load_model("default").sha256


def test_a_manifest_saved_by_notepad_opens(a_copy):
    file = a_copy / "manifest.json"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_model(a_copy).manifest == load_model().manifest


@pytest.mark.parametrize("name", ["finder.safetensors", "refiner.onnx"])
def test_a_damaged_file_is_named(a_copy, name):
    (a_copy / name).write_bytes((a_copy / name).read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        load_model(a_copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format_version=99), "newer format 99"),
        (lambda manifest: manifest.update(threshold=2), "threshold"),
        (lambda manifest: manifest.update(treshold=0.5), "treshold"),
        (lambda manifest: manifest["members"].pop("finder"), "uses finder"),
        (lambda manifest: manifest["members"].update({"../up": manifest["members"]["finder"]}), "members"),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_cause(a_copy, change, cause):
    edit(a_copy, change)
    with pytest.raises(InputError, match=cause):
        load_model(a_copy)


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(InputError, match="one of: default"):
        load_model("best")


@pytest.mark.parametrize("name", ["default", "luca"])
def test_the_shipped_models_know_the_decathlons_own_names_for_their_scans(name):
    patients = set(load_model(name).manifest.training_patients)
    assert {"R01-003", "MSD-lung_003", "lung_003"} <= patients
    assert {f"MSD-{case}" for case in patients if case.startswith("lung_")} == {c for c in patients if "MSD-" in c}
    assert "lung_023" not in patients


def test_a_channel_that_nothing_fills_is_refused_and_not_left_at_zero():
    refiner, hu = load_model().manifest.members["refiner"], np.zeros((2, 2, 2))
    with pytest.raises(InputError, match="'click' channel"):
        network_input(refiner, hu, {})
