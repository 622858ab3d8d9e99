"""The extension as CMake installs it, against a stand-in for Slicer's build tree."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """What CMake printed, and the folder of scripted modules that it installed."""
    if not shutil.which("cmake"):
        (pytest.fail if os.environ.get("LUNGCANCERSEG_REQUIRE_DATA") else pytest.skip)("cmake is not installed.")
    folder = tmp_path_factory.mktemp("extension ü")
    no_compiler = [
        f"-DCMAKE_{language}_COMPILER{setting}"
        for language in ("C", "CXX")
        for setting in (f"={shutil.which('true')}", "_FORCED=ON", "_ID_RUN=ON")
    ]
    slicer_dir = f"-DSlicer_DIR={Path(__file__).with_name('slicer_build')}"
    printed = subprocess.check_output(
        ["cmake", "-S", ROOT, "-B", folder / "build", slicer_dir, *no_compiler], text=True
    )
    subprocess.check_output(["cmake", "--install", folder / "build", "--prefix", folder / "installed"])
    return printed, folder / "installed/lib/Slicer-5.12/qt-scripted-modules"


def files(folder, pattern):
    return {path.relative_to(folder) for path in folder.glob(pattern) if path.is_file()}


@pytest.mark.slow
def test_the_library_the_models_and_the_icon_are_installed_and_training_is_not(built):
    _, installed = built
    assert {path.name for path in installed.iterdir()} == {"LungCancerSeg.py", "LungCancerSegLib", "Resources"}
    for pattern in ("LungCancerSegLib/**/*.py", "Resources/Models/**/*"):
        assert files(installed, pattern) == files(ROOT, pattern) != set()
    assert (installed / "Resources/Icons/LungCancerSeg.png").is_file()


@pytest.mark.slow
def test_the_index_entry_agrees_with_cmake_and_the_self_test_is_registered(built):
    printed, _ = built
    entry = json.loads((ROOT / "LungCancerSeg.json").read_text())
    assert f"Included Slicer_EXTENSION_CPACK, depending on {';'.join(entry['build_dependencies']) or 'NA'}\n" in printed
    assert "Registered test: LungCancerSeg.py" in printed


@pytest.mark.slow
def test_the_panel_works_from_the_installed_layout(built):
    """The tests that depend on where files lie. Set $LUNGCANCERSEG_MODULE to run any others there."""
    _, installed = built
    chosen = "beside_the_module or reload_and_test or three_clicks or model_from_a_folder or only_what_slicer"
    environment = os.environ | {
        "LUNGCANCERSEG_MODULE": str(installed / "LungCancerSeg.py"),
        "PYTHONPATH": str(installed),
    }
    command = [
        sys.executable,
        "-P",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        ROOT / "Testing/panel",
        "-k",
        chosen,
    ]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "5 passed" in run.stdout


def test_every_translated_text_is_a_literal_that_slicers_tools_can_extract():
    sources = [ROOT / "LungCancerSeg/LungCancerSeg.py", *(ROOT / "LungCancerSegLib/slicer_ui").rglob("*.py")]
    calls = [node for file in sources for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Call)]
    texts = [call.args[0] for call in calls if isinstance(call.func, ast.Name) and call.func.id == "_"]
    assert len(texts) > 100
    assert all(isinstance(text, ast.Constant) for text in texts)
