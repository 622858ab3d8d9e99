import shutil
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import numpy as np
import pytest
from standin import nodes
from standin.application import MODULE_FILE
from standin.scripted_model import MISSED, small_chest
from standin.user import User

import LungCancerSegLib
from LungCancerSegLib.networks.catalogue import shipped_models
from LungCancerSegLib.slicer_ui import packages

TESTING = Path(__file__).resolve().parents[1]


def opened(application):
    application.open_module()
    user = User(application)
    user.wait()
    return user


def test_the_library_comes_from_beside_the_module():
    assert Path(LungCancerSegLib.__file__).parents[1] in MODULE_FILE.parents[:2]


def test_the_panel_opens_with_only_what_slicer_bundles():
    script = f"""
import sys
sys.path.insert(0, {str(TESTING)!r})
absent = ("msgspec", "tqdm", "safetensors", "onnxruntime", "openvino", "torch", "monai", "matplotlib", "nibabel")
sys.modules.update(dict.fromkeys(absent))
from standin import application, faults, user
app = application.start()
app.pip.missing = set(absent)
app.open_module()
assert user.User(app).can_use("install") and not app.pip.installs and not faults.take()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_first_use_installs_only_when_asked_and_holds_slicers_packages(application, order, ct_node):
    application.pip.missing = {"msgspec", "onnxruntime", "nibabel"}
    user = opened(application)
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
    assert extras["gpu"] == packages.GPU
    assert extras["fast"] == packages.FAST_CPU


def test_the_first_run_offers_the_gpu_and_goes_ahead_on_the_cpu(application, order, ct_node, monkeypatch):
    class PyTorchUtilsLogic:
        def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
            assert askConfirmation
            application.pip.note_install([f"torch{torchVersionRequirement}"], "")
            return object()

    application.pip.missing = {"torch", "monai"}
    monkeypatch.setattr(packages, "has_nvidia_card", lambda: True)
    user = opened(application)
    assert not user.can_use("speedUp")
    user.click("run")
    assert len(user.rows()) == 2
    user.click("speedUp")
    assert "Install the PyTorch extension" in user.text("notice")

    monkeypatch.setitem(sys.modules, "PyTorchUtils", types.SimpleNamespace(PyTorchUtilsLogic=PyTorchUtilsLogic))
    old_worker = user.logic.work.client.pid
    user.click("speedUp")
    assert [wanted for wanted, _, _ in application.pip.installs] == [packages.GPU[:1], packages.GPU[1:2]]
    assert all(constraint.endswith("constraints.txt") for _, _, constraint in application.pip.installs)
    assert not user.can_use("speedUp")
    assert user.logic.work.client.pid not in (None, old_worker)


def test_a_declined_offer_stays_in_the_model_section(application, order, ct_node, monkeypatch):
    application.pip.missing = {"torch", "monai", "openvino"}
    monkeypatch.setattr(packages, "has_nvidia_card", lambda: True)
    user = opened(application)
    user.click("run")
    user.click("notNow")
    assert not user.can_use("speedUp")
    user.unfold("models")
    user.click("cpuSetUp")
    assert [wanted for wanted, _, _ in application.pip.installs] == [packages.FAST_CPU]
    assert (user.can_use("gpuSetUp"), user.can_use("cpuSetUp")) == (True, False)


def test_a_model_from_a_folder_is_checked_remembered_and_used(user, application, tmp_path):
    user.unfold("models")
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
    user = opened(application)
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
    assert not user.case.listing.runs
    assert user.can_use("run")
