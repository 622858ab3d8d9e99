import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from shapes import cut_out, from_itk, save, stored_as

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.outputs import case_folder

pytestmark = pytest.mark.slow


def run(*arguments):
    return main([str(argument) for argument in arguments])


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture
def a_crop(phantom, tmp_path):
    return save(cut_out(phantom[0]), tmp_path / "crop.nii.gz")


def test_a_real_patient_goes_from_dicom_to_metrics(lung1_001, tmp_path, capsys):
    assert run("segment", lung1_001, "-o", tmp_path) == 0
    report = report_in(tmp_path)
    labels = sitk.ReadImage(tmp_path / "candidates.seg.nrrd")
    volumes = np.bincount(sitk.GetArrayViewFromImage(labels).ravel())[1:] * np.prod(labels.GetSpacing()) / 1000
    assert labels.GetSize() == (512, 512, 134)
    assert labels.GetMetaData("Segment0_Name") == "Candidate 1"
    assert [row["volume_cm3"] for row in report["candidates"]] == pytest.approx(sorted(volumes, reverse=True))
    assert max(report["candidates"], key=lambda row: row["confidence"])["side"] == "left"
    assert report["device"] in capsys.readouterr().out

    (reference,) = (lung1_001 / "rtstruct").iterdir()
    compared = run(
        "compare", tmp_path / "candidates.seg.nrrd", reference, "--ct", lung1_001, "--segment", "GTV-1", "--json"
    )
    assert compared == 0
    assert json.loads(capsys.readouterr().out)["sensitivity"] > 0.7


@pytest.mark.parametrize("name", ["ct.nii.gz", "ct.nrrd", "ct.mha"])
def test_the_result_lies_on_the_grid_of_the_file(phantom, tmp_path, name):
    ct = stored_as(cut_out(phantom[0]), (1, 2, 0), (True, False, False))
    assert run("segment", save(ct, tmp_path / name), "-o", tmp_path / "out") == 0
    labels = from_itk(sitk.ReadImage(tmp_path / "out/candidates.seg.nrrd"))
    assert labels.grid.matches(ct.grid)
    assert labels.grid.to_lps(np.argwhere(labels.array == 1)).mean(0) == pytest.approx(TUMOUR_CENTRE_LPS_MM, abs=2)
    assert (255, 191, 26) in {colour for _, colour in Image.open(tmp_path / "out/overview.png").getcolors(10**6)}


def test_a_click_takes_negative_coordinates(a_crop, tmp_path):
    assert run("segment", a_crop, "-o", tmp_path, "--at", *TUMOUR_CENTRE_LPS_MM) == 0
    assert [row["volume_cm3"] for row in report_in(tmp_path)["candidates"]] == pytest.approx([13.2], rel=0.15)


def test_no_candidate_is_a_result_and_not_an_all_clear(phantom, tmp_path, capsys):
    assert run("segment", save(cut_out(phantom[0], (110, 10, 30)), tmp_path / "clear.nrrd"), "-o", tmp_path) == 0
    assert report_in(tmp_path)["candidates"] == []
    assert "does not mean that there is no tumour" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.nii.gz", "-o", "out"], "missing.nii.gz"),
        (["crop.nii.gz", "-o", "out", "--model", "nope"], "not a model"),
        (["crop.nii.gz", "-o", "out", "--at", "0", "0", "9000"], "outside the scan"),
        (["crop.nii.gz", "-o", "out", "--at", "nan", "0", "0"], "outside the scan"),
        (["crop.nii.gz", "-o", "out", "--device", "tpu"], "--device"),
        (["crop.nii.gz", "-o", "crop.nii.gz"], "is a file"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(a_crop, arguments, cause, monkeypatch, capsys):
    monkeypatch.chdir(a_crop.parent)
    assert run("segment", *arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list(a_crop.parent.iterdir()) == [a_crop]


def test_a_full_disk_leaves_the_last_result_whole(a_crop, tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(28, "No space left on device")

    run("segment", a_crop, "-o", tmp_path / "out")
    before = {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    monkeypatch.setattr(case_folder, "overview_picture", no_space)
    assert run("segment", a_crop, "-o", tmp_path / "out", "--replace", "--at", *TUMOUR_CENTRE_LPS_MM) == 2
    assert {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before


def test_contours_corrected_in_place_survive_another_run(a_crop, phantom, tmp_path):
    out = tmp_path / "out"
    run("segment", a_crop, "-o", out, "--at", *TUMOUR_CENTRE_LPS_MM)
    run("segment", a_crop, "-o", out)
    assert not list(out.glob("edited-*"))
    corrected = save(phantom[1], out / "candidates.seg.nrrd").read_bytes()
    run("segment", a_crop, "-o", out)
    assert [file.read_bytes() for file in out.glob("edited-*")] == [corrected]


def test_the_demo_finds_the_phantoms_tumour(tmp_path, capsys):
    assert run("demo", "-o", tmp_path) == 0
    assert "Dice: 0.9" in capsys.readouterr().out


def test_help_loads_no_numerical_library():
    program = "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules)); "
    program += "from LungCancerSegLib.cli.main import main; main(['segment', '--help'])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("False\n")
