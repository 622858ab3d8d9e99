import os
import shutil
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import numpy as np
import pytest
from driving import dialogs, nodes
from driving.user import User
from standin.scripted_model import MISSED, small_chest

import LungCancerSegLib
from LungCancerSegLib.networks.catalogue import shipped_models
from LungCancerSegLib.slicer_ui.install import gpu_setup, packages
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic

pytestmark = pytest.mark.slow

TESTING = Path(__file__).resolve().parents[1]


def test_the_library_comes_from_beside_the_module():
    assert (
        Path(LungCancerSegLib.__file__).parents[1] in Path(sys.modules["LungCancerSeg"].__file__).resolve().parents[:2]
    )


def test_the_panel_opens_with_only_what_slicer_bundles(standin):
    script = f"""
import sys
sys.path.insert(0, {str(TESTING)!r})
absent = ("msgspec", "tqdm", "safetensors", "onnxruntime", "openvino", "torch", "monai", "matplotlib", "nibabel")
sys.modules.update(dict.fromkeys(absent))
from standin import application
app = application.start()
from driving import faults, user
app.pip.missing = set(absent)
app.open_module()
assert user.User(app).can_use("install") and not app.pip.installs and not faults.take()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_first_use_installs_only_when_asked_and_holds_slicers_packages(application, standin, order, ct_node):
    application.pip.missing = {"msgspec", "onnxruntime", "nibabel"}
    user = User.at_panel(application)
    application.pip.refusal = RuntimeError("declined")
    user.click("install")
    assert user.text("setupMessage") == "Nothing was installed."
    application.pip.refusal = subprocess.CalledProcessError(1, "pip")
    user.click("install")
    assert "installation failed" in user.text("setupMessage")
    assert not application.pip.installs

    application.pip.refusal = None
    user.click("install")
    ((wanted, constraints, _),) = application.pip.installs
    assert wanted == packages.REQUIRED
    assert f"numpy=={np.__version__}" in constraints.split()
    assert {"scipy", "SimpleITK", "pydicom"} < {line.partition("==")[0] for line in constraints.split()}
    user.click("run")
    assert len(user.rows()) == 2


def test_what_the_panel_installs_is_what_the_project_declares():
    project = tomllib.loads((TESTING.parent / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    assert set(packages.REQUIRED) <= set(project["dependencies"])
    assert extras["gpu"] == gpu_setup.PACKAGES
    assert extras["fast"] == packages.FAST_CPU


@pytest.fixture
def card(standin, order, ct_node, monkeypatch, tmp_path):
    """A computer with an NVIDIA card of this `capability`, on which no trial passes until it `works`."""
    card = types.SimpleNamespace(capability=tmp_path / "capability", works=False, builds=[])
    card.capability.write_text("8.6")
    program = tmp_path / "nvidia-smi"
    program.write_text(f"#!/bin/sh\ncat '{card.capability}'\n")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(LungCancerSegLogic, "try_gpu", lambda _self, on_outcome: on_outcome(card.works))

    class PyTorchUtilsLogic:
        def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
            assert askConfirmation or dialogs.questions
            assert not standin.pip.pip_check("torch"), "pip would keep the torch that is there"
            card.builds.append(forceComputationBackend)
            standin.pip.note_install([f"torch{torchVersionRequirement}"], "")
            return object()

    monkeypatch.setitem(sys.modules, "PyTorchUtils", types.SimpleNamespace(PyTorchUtilsLogic=PyTorchUtilsLogic))
    return card


def pretend_versions(monkeypatch, **versions):
    real = packages.installed_version
    monkeypatch.setattr(packages, "installed_version", lambda name: versions.get(name, real(name)))


@pytest.mark.parametrize(("capability", "build"), [("8.6", None), ("6.1", "cu126"), ("[N/A]", None)])
def test_the_first_run_offers_the_gpu_and_goes_ahead_on_the_cpu(standin, card, monkeypatch, capability, build):
    standin.pip.missing, card.works = {"torch", "monai"}, True
    card.capability.write_text(capability)
    pretend_versions(monkeypatch, torch="")
    user = User.at_panel(standin)
    assert not user.can_use("speedUp")
    user.click("run")
    assert len(user.rows()) == 2
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "PyTorchUtils", None)
        user.click("speedUp")
    assert "needs Slicer's PyTorch extension" in user.text("notice")

    old_worker = user.logic.worker_pid
    user.click("speedUp")
    assert [wanted for wanted, _, _ in standin.pip.installs] == [gpu_setup.PACKAGES[:1], gpu_setup.PACKAGES[1:2]]
    assert all(constraint.endswith("constraints.txt") for _, _, constraint in standin.pip.installs)
    assert card.builds == [build]
    assert not user.can_use("speedUp")
    assert user.logic.worker_pid not in (None, old_worker)


def test_a_torch_that_fails_the_trial_is_replaced_only_after_asking_and_stays_on_offer(standin, card):
    user = User.at_panel(standin)
    user.click("run")
    user.click("speedUp", False)
    assert (card.builds, user.text("notice")) == ([], "Nothing was installed.")
    user.click("speedUp", True)
    assert len(card.builds) == 1
    card.works = True
    user.click("speedUp", True)
    assert not user.can_use("speedUp")


def test_a_cpu_only_torch_is_replaced_at_the_first_try(standin, card, monkeypatch):
    standin.pip.missing, card.works = {"monai"}, True
    pretend_versions(monkeypatch, torch="2.9.0+cpu")
    user = User.at_panel(standin)
    user.click("run")
    user.click("speedUp", True)
    assert "2.9.0+cpu" in dialogs.questions[0]
    assert len(card.builds) == 1


def test_the_workers_trial_fails_where_there_is_no_card(user):
    if gpu_setup.has_nvidia_card():
        pytest.skip("needs a computer without an NVIDIA card")
    outcomes = []
    user.logic.try_gpu(outcomes.append)
    user.wait()
    assert outcomes == [False]


def test_a_declined_offer_stays_in_the_model_section(standin, card):
    standin.pip.missing = {"torch", "monai", "openvino"}
    user = User.at_panel(standin)
    user.click("run")
    user.click("notNow")
    assert not user.can_use("speedUp")
    user.click("cpuSetUp")
    assert [wanted for wanted, _, _ in standin.pip.installs] == [packages.FAST_CPU]
    assert (user.can_use("gpuSetUp"), user.can_use("cpuSetUp")) == (True, False)


@pytest.mark.parametrize(
    ("system", "unavailable", "with_openvino"),
    [("linux", set(), True), ("win32", set(), True), ("darwin", set(), False), ("linux", {"openvino"}, False)],
)
def test_openvino_comes_with_the_first_packages_where_it_can(standin, monkeypatch, system, unavailable, with_openvino):
    standin.pip.missing, standin.pip.unavailable = {"onnxruntime", "msgspec", "nibabel", "openvino"}, unavailable
    monkeypatch.setattr(packages, "sys", types.SimpleNamespace(platform=system))
    monkeypatch.setattr(packages.platform, "machine", lambda: "x86_64")
    packages.install_for_first_use()
    assert packages.are_installed(packages.REQUIRED)
    assert ("openvino" in standin.pip.present) == with_openvino
    assert bool(packages.fast_cpu()) == (system != "darwin")


def test_another_distribution_of_onnx_runtime_is_left_alone(standin, monkeypatch):
    standin.pip.missing = {"onnxruntime", "msgspec"}
    pretend_versions(monkeypatch, onnxruntime="")
    packages.install_for_first_use()
    assert standin.pip.present == {"msgspec"}
    assert packages.are_installed(packages.required())


def test_every_shipped_card_can_be_read_without_scrolling_sideways(user):
    for name in shipped_models():
        user.choose("model", name)
        assert "Mean Dice: 0." in user.widget("card").toPlainText()
        assert "<!--" not in user.widget("card").toPlainText()
        assert user.widget("card").horizontalScrollBar().maximum == 0


def test_a_model_from_a_folder_is_checked_remembered_and_used(user, application, tmp_path):
    user.click("addModel", tmp_path)
    assert "is not a model" in user.text("notice")

    folder = shutil.copytree(shipped_models()["default"], tmp_path / "mine")
    manifest = (folder / "manifest.json").read_text().replace('"name": "default"', '"name": "mine"', 1)
    (folder / "manifest.json").write_text(manifest)
    (folder / "README.md").write_text("# My card\n<img src='x'>")
    user.click("addModel", folder)
    user.choose("device", "CPU")
    assert user.widget("card").toPlainText().split("\n") == ["My card", "<img src='x'>"]
    assert user.text("deviceInUse") == "cpu (scripted)"

    application.close_module()
    user = User.at_panel(application)
    user.click("run")
    assert "mine model, cpu (scripted)" in user.text("origin")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda hu: (hu + 1000) / np.float32(1400), "normalised"),
        (lambda hu: hu + np.int16(1024), "offset by 1024"),
        (lambda hu: np.where(hu > 300, np.nan, hu).astype(np.float32), "NaN"),
    ],
)
def test_a_volume_that_is_not_in_hu_is_refused_with_the_cause(user, spoil, cause):
    ct = small_chest([(MISSED, 8, 0.9)])
    nodes.add_volume(ct.with_array(spoil(ct.array)), "Bad")
    user.choose("ct", "Bad")
    user.click("run")
    assert cause in user.text("notice")
    assert not user.opened.listing.runs
    assert user.can_use("run")
