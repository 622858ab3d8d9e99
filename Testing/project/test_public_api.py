"""What users' programs may rely on."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from shapes import cut_out, save
from standin.scripted_model import scripted_result, small_chest

import LungCancerSegLib
from LungCancerSegLib import InputError, Scan, read_result, write_result
from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.review.review import Review

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/python.md").read_text("utf-8")


def test_importing_the_package_loads_nothing_slow():
    code = "import sys, LungCancerSegLib; print(sorted({'numpy', 'SimpleITK', 'pydicom'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("name", LungCancerSegLib.__all__)
def test_each_public_name_resolves_and_is_documented(name):
    assert getattr(LungCancerSegLib, name).__name__ == name
    assert re.search(rf"^\| `{name}\b", PAGE, re.MULTILINE)


@pytest.mark.slow
def test_the_documented_example_runs(phantom, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(cut_out(phantom[0]), tmp_path / "ct.nii.gz")
    save(phantom[1], tmp_path / "reference.nii.gz")
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
    assert len(read_result("result").candidates) == 1


@pytest.mark.slow
def test_the_example_of_release_0_2_still_runs(phantom, tmp_path):
    from LungCancerSegLib.files.ct import read_ct
    from LungCancerSegLib.networks.model import load_model
    from LungCancerSegLib.pipeline.segmenter import Segmenter

    ct = read_ct(save(cut_out(phantom[0]), tmp_path / "ct.nii.gz")).ct
    (candidate,) = Segmenter(load_model("default")).segment(ct).candidates
    assert (candidate.rank, candidate.measurements.volume_cm3 > 1) == (1, True)


def test_a_written_result_opens_as_a_review_with_a_working_slider(tmp_path):
    scan = Scan(small_chest())
    write_result(tmp_path, scan, scripted_result(scan))
    review = Review(scan.ct)
    key, _ = review.add_run(read_result(tmp_path))
    review.set_threshold(key, 80)
    assert same_voxels(review.listing.entry(key).mask, scan.ct.with_array(scan.ct.array > 320))


def test_a_result_is_not_written_onto_another_scan(tmp_path):
    with pytest.raises(InputError, match="another scan"):
        write_result(tmp_path, Scan(small_chest([])), scripted_result(Scan(small_chest())))


@pytest.mark.parametrize(("content", "cause"), [('{"format_version": 2}', "newer"), ('{"format', "damaged")])
def test_a_result_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    scan = Scan(small_chest())
    write_result(tmp_path, scan, scripted_result(scan))
    (tmp_path / "result.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_result(tmp_path)
