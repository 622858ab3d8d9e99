"""The project as users install it: outside the checkout, and without torch."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from shapes import cut_out, save

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.slow
def test_the_wheel_holds_everything_and_segments_without_torch(phantom, tmp_path):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    files = [
        name for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines() if (ROOT / name).exists()
    ]
    for name in files:
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name)
    venv.create(tmp_path / "venv")
    programs = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    pip = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, tmp_path / "source"], check=True)
    shutil.rmtree(tmp_path / "source")

    (packages,) = {folder.resolve() for folder in (tmp_path / "venv").rglob("site-packages")}
    places = {"LungCancerSegLib": "LungCancerSegLib", "Resources": "LungCancerSegLib/Resources"}
    places["training"] = "."
    shipped = [
        packages / places[top] / rest for top, _, rest in (name.partition("/") for name in files) if top in places
    ]
    assert [file for file in shipped if not file.is_file()] == []
    assert not (packages / "torch").exists()

    def command(*arguments):
        return subprocess.run([programs / "lungcancerseg", *arguments], cwd=tmp_path, text=True, capture_output=True)

    assert command("segment", save(cut_out(phantom[0]), tmp_path / "ct.nii.gz"), "-o", "out").returncode == 0
    subprocess.run([*pip[:5], "uninstall", "--yes", "--quiet", "openvino"], check=True)
    assert command("segment", "ct.nii.gz", "-o", "out").returncode == 0
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (len(report["candidates"]), report["device"]) == (1, "CPU (ONNX Runtime)")
    assert "[train]" in command("train", "luca", "--data", ".", "-o", "model").stderr
