"""`lungcancerseg measure`, on each kind of contour file."""

import json

import numpy as np
import pytest
from shapes import save as save_volume
from synthetic_dicom import GRID, phantom, write_ct
from synthetic_pet import hot_spot, write_pet

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.dicom_export import export_on_series
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.pet import read_pet
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.measuring import measure_contours

FRAME = "1.2.3.4"
CENTRE = GRID.to_lps((5, 30, 40))
SUV = hot_spot(Grid.axial((9, 9, 9), (4, 4, 4), CENTRE - 16), CENTRE, 6, peak=12.5, background=1)
BOX = (slice(4, 7), slice(26, 35), slice(35, 46))
MASK = Volume(np.ones((3, 9, 11), bool), GRID.crop(BOX))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    scan, segments = read_ct(write_ct(folder / "ct", FrameOfReferenceUID=FRAME)), [Segment("GTVp", MASK)]
    write_pet(folder / "pet", SUV, FrameOfReferenceUID=FRAME)
    write_seg_nrrd(folder / "contours.seg.nrrd", segments, scan)
    save_volume(MASK, folder / "contours.nii.gz")
    for kind in ("rtstruct", "seg"):
        export_on_series(segments, scan.series, folder / f"{kind}.dcm", kind)
    return folder


@pytest.fixture
def measure(study, capfd, monkeypatch):
    monkeypatch.chdir(study)
    return lambda *arguments: (main(["measure", *map(str, arguments)]), *capfd.readouterr())


@pytest.mark.slow
@pytest.mark.parametrize("file", ["contours.seg.nrrd", "contours.nii.gz", "rtstruct.dcm", "seg.dcm"])
def test_each_kind_of_file_gives_the_same_figures(measure, file):
    status, output, errors = measure(file, "--ct", "ct", "--pet", "pet", "--json")
    (segment,) = json.loads(output)["segments"]
    assert (status, errors) == (0, "")
    assert segment["volume_cm3"] == pytest.approx(3 * 9 * 11 * GRID.voxel_volume_cm3)
    assert segment["mean_hu"] == pytest.approx(phantom().array[BOX].mean())
    assert (segment["suv_max"], segment["suv_mean"]) == pytest.approx((12.5, SUV.array[3:6, 3:6, 3:6].mean()), 1e-4)


@pytest.mark.slow
def test_what_is_shown_follows_what_was_given(measure):
    assert "suv_max" not in json.loads(measure("seg.dcm", "--json")[1])["segments"][0]
    _, output, errors = measure("contours.seg.nrrd", "--pet", "pet")
    assert [line.split()[-2] for line in output.splitlines()[:2]] == ["SUVmax", "12.50"]
    assert "Check both" in errors
    assert "with --ct" in measure("rtstruct.dcm", "--pet", "pet")[2]


@pytest.mark.slow
@pytest.mark.parametrize("given", [("contours.nii.gz", "--ct", "ct"), ("seg.dcm",)])
@pytest.mark.parametrize(
    ("attributes", "cause"),
    [({}, "another frame of reference"), ({"FrameOfReferenceUID": FRAME, "PatientID": "P-18"}, "another patient")],
)
def test_a_pet_of_another_frame_or_patient_is_refused(measure, tmp_path, given, attributes, cause):
    status, output, errors = measure(*given, "--pet", write_pet(tmp_path, SUV, **attributes))
    assert (status, output, cause in errors) == (2, "", True)


@pytest.mark.slow
def test_a_volume_file_needs_the_word_that_it_holds_suv(measure, tmp_path):
    arguments = ("contours.nii.gz", "--pet", save_volume(SUV, tmp_path / "pet.nii.gz"))
    assert "say so with --pet-is-suv" in measure(*arguments)[2]
    assert "12.50" in measure(*arguments, "--pet-is-suv")[1]


@pytest.mark.slow
def test_a_real_pet_ct(real_data):
    folder = real_data("pet/*") / "pet/STS_001"
    pet = read_pet(folder / "PT")
    assert pet.suv.array.max() == pytest.approx(25.41, abs=0.005)  # in the top slice, 52 mm above the contour
    for ct in (read_ct(folder / "CT"), None):
        (tumour,) = measure_contours(folder / "CT-RTSTRUCT", ct, pet).segments
        assert (tumour.volume_cm3, tumour.suv_max, tumour.suv_mean) == pytest.approx((365.3, 7.91, 2.55), rel=0.002)


@pytest.mark.parametrize(("shift_voxels", "kinds"), [(0.02, []), (0.5, ["other_voxels"])])
def test_a_plain_mask_on_other_voxels_than_the_cts_gets_a_warning(study, tmp_path, shift_voxels, kinds):
    affine = MASK.grid.affine.copy()
    affine[:3, 3] = MASK.grid.to_lps((0, shift_voxels, 0))
    file = save_volume(Volume(MASK.array, Grid(MASK.grid.shape, affine)), tmp_path / "mask.nii")
    assert [each.kind for each in measure_contours(file, read_ct(study / "ct")).warnings] == kinds


@pytest.mark.slow
def test_the_figures_behind_the_suv_are_shown(measure):
    arguments = ("contours.seg.nrrd", "--pet", "pet")
    assert "weight 70 kg, dose 368.1 MBq, uptake time 60 min, half-life 109.8 min" in measure(*arguments)[1]
    figures = {"weight_kg": 70, "dose_mbq": 368.08, "uptake_time_min": 60, "half_life_min": 109.77}
    assert json.loads(measure(*arguments, "--json")[1])["suv_basis"] == pytest.approx(figures)
    assert measure_contours("contours.seg.nrrd", pet=read_pet("pet")).suv_basis.weight_kg == 70
