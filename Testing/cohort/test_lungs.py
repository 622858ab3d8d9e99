"""Lung masks from the user's own contours, in `segment` and `batch`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import synthetic_dicom as dicom
from hypothesis import given
from hypothesis import strategies as st
from shapes import save

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.cohort.batch.batch_folder import batch_cases
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.cohort.lungs import NoUsableLungs, case_lungs, given_lungs, is_lung_name
from LungCancerSegLib.cohort.pairing import with_predictions
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.catalogue import shipped_models

GRID = Grid.axial((10, 40, 60), (12, 6, 6))
RIGHT, LEFT, BODY = ((10, 30), (8, 24)), ((10, 30), (36, 52)), ((4, 36), (3, 57))


def filled(*boxes):
    array = np.zeros(GRID.shape, bool)
    for rows, columns in boxes:
        array[1:9, slice(*rows), slice(*columns)] = True
    return array


CT = Volume(np.select([filled(RIGHT, LEFT), filled(BODY)], [-800, 30], -1000).astype(np.int16), GRID)


def patient(name, rois, folder="in"):
    slices = dicom.ct_slices(CT, PatientID=name)
    dicom.save_all(slices, Path(folder, name, "ct"))
    outlines = {
        roi: [dicom.rectangle(GRID, number, *box) for number in range(1, 9) for box in boxes]
        for roi, boxes in rois.items()
    }
    return dicom.save(dicom.structure_set(slices, outlines), Path(folder, name, "RS.dcm"))


def lungs_of(source):
    (case,) = find_cases(Path(source))
    return resample(case_lungs(case.lungs, case.read()), GRID, "nearest").array


def batch(source, model, *options):
    return main(["batch", source, "-o", "out", "--model", model, "--device", "cpu", *options])


def warnings(folder):
    return " ".join(json.loads(Path(folder, "report.json").read_text(encoding="utf-8"))["warnings"])


@pytest.fixture(autouse=True)
def in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def needs_lungs():
    """A model that was trained with given lungs."""
    file = Path(shutil.copytree(shipped_models()["luca"], "model"), "manifest.json")
    manifest = json.loads(file.read_text())
    manifest["recipe"]["lungs"] = "given"
    file.write_text(json.dumps(manifest))
    return "model"


@given(
    st.sampled_from(["Lung Left", "Lungs Total", "Lung R", "L Lung", "Both lungs", "Lung #2", "lung upper lobe left"]),
    st.sampled_from(["-", "_", " ", ""]),
    st.sampled_from([str.upper, str.lower, str]),
    st.sampled_from(["GTV", "PTV", "tumour", "opt", "nodule"]),
)
def test_lungs_are_known_by_name_and_what_is_derived_from_them_is_not(name, separator, case, other):
    assert is_lung_name(case(name.replace(" ", separator)))
    assert not is_lung_name(case(f"{name} {other}".replace(" ", separator)))
    assert not is_lung_name(case(f"{other} {name}".replace(" ", separator)))


def test_every_layout_gives_the_same_lungs_and_nothing_else():
    file = patient("A1", {"BODY": [BODY], "Lung-Left": [LEFT], "Lung-Right": [RIGHT], "PTV_lung": [BODY]})
    lungs = lungs_of("in")
    assert lungs[filled(RIGHT, LEFT)].all()
    assert not lungs[:, :, 28:32].any()
    Path("list.csv").write_text("ct,reference\nin/A1/ct,in/A1/RS.dcm\n")
    patient("A2", {"Lungs-Total": [LEFT, RIGHT], "BODY": [BODY]}, "total")
    save(CT, Path("plain/images/a.nrrd"))
    save(CT.with_array((filled(LEFT) + 2 * filled(RIGHT)).astype(np.uint8)), Path("plain/lungs/a.nrrd"))
    Path("masks.csv").write_text("ct,lungs\nplain/images/a.nrrd,plain/lungs/a.nrrd\n")
    for source in ("list.csv", "total", "plain", "masks.csv"):
        assert np.array_equal(lungs_of(source), lungs), source
    assert main(["export", str(file), "--ct", "in/A1/ct", "--format", "seg", "-o", "in/A1/SEG.dcm"]) == 0
    file.unlink()
    assert np.array_equal(lungs_of("in"), lungs)


@pytest.mark.parametrize(
    ("rois", "reason"), [({"GTV-1": [LEFT]}, "No contour is named as a lung"), ({"Lung-Left": [LEFT]}, "leave out 50%")]
)
def test_absent_or_incomplete_lungs_are_never_used(rois, reason):
    patient("A1", rois)
    with pytest.raises(NoUsableLungs, match=reason):
        lungs_of("in")


@pytest.mark.slow
def test_the_tumour_that_planning_contours_of_the_lungs_leave_out_is_taken_back_in(lung1_001):
    scan, file = read_ct(lung1_001 / "ct"), lung1_001 / "rtstruct/1-1.dcm"
    masks = {segment.name: segment.mask for segment in read_segments(file, scan)}

    def share_kept(lungs):
        return resample(lungs, masks["GTV-1"].grid, "nearest").array[masks["GTV-1"].array].mean()

    assert share_kept(masks["Lung-Left"]) + share_kept(masks["Lung-Right"]) < 0.12
    assert share_kept(given_lungs(file, scan, pytest.fail)) > 0.999


@pytest.mark.slow
def test_batch_takes_the_lungs_that_the_model_was_trained_with_and_never_mixes_them(needs_lungs, capsys):
    patient("A1", {"Lungs-Total": [LEFT, RIGHT]})
    patient("A2", {"GTV-1": [LEFT]})
    assert batch("in", needs_lungs) == 1
    assert "Left out: A2: No contour is named as a lung" in capsys.readouterr().out
    done, left_out = (case.prediction for case in with_predictions([], [Path("out")], [], None))
    assert (done.given_lungs, done.unusable) == (True, "")
    assert "named as a lung" in left_out.unusable
    assert "computed" not in warnings("out/A1")

    assert batch("in", needs_lungs, "--lungs", "computed") == 0
    assert [(case.state()[0], case.entry.given_lungs) for case in batch_cases("out")] == [("done", False)] * 2
    assert "trained with given lung contours" in warnings("out/A1")

    assert batch("in/A1", needs_lungs) == 2
    assert "segmented with computed lungs" in capsys.readouterr().err


@pytest.mark.slow
def test_a_changed_lung_mask_is_segmented_again(needs_lungs):
    save(CT, Path("in/images/a.nrrd"))
    fingerprints = []
    for boxes in ([LEFT, RIGHT], [LEFT, RIGHT], [BODY]):
        save(CT.with_array(filled(*boxes).astype(np.uint8)), Path("in/lungs/a.nrrd"))
        assert batch("in", needs_lungs) == 0
        fingerprints.append(batch_cases("out")[0].report().fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_a_cohort_without_lung_contours_is_refused_at_once(needs_lungs, capsys):
    save(CT, Path("in/a.nrrd"))
    assert batch("in", needs_lungs) == 2
    assert "No case has lung contours" in capsys.readouterr().err
    assert batch("in", "default", "--lungs", "given") == 2
    assert "uses no lung mask" in capsys.readouterr().err


@pytest.mark.slow
def test_segment_takes_the_lungs_of_a_structure_set_and_warns_of_a_missing_one(needs_lungs):
    file = patient("A1", {"BODY": [BODY], "Lung_L": [LEFT]})
    assert main(["segment", "in/A1/ct", "-o", "out", "--model", needs_lungs, "--lungs", str(file)]) == 0
    assert "leave out 50% of the lungs" in warnings("out")
    assert main(["segment", "in/A1/ct", "-o", "out", "--model", needs_lungs]) == 0
    assert "trained with given lung contours" in warnings("out")
