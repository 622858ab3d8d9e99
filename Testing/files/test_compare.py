import json

import numpy as np
import pytest
from synthetic_dicom import GRID, ct_slices, phantom, rectangle, save, save_all, structure_set

from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume


def slab(first, stop):
    part = GRID.crop((slice(first, stop), slice(8, 20), slice(30, 50)))
    return Volume(np.ones(part.shape, bool), part)


@pytest.fixture(autouse=True)
def a_case(tmp_path, monkeypatch):
    """A GTV on slices 2 to 5. Two candidates cover slices 2 to 4 and slice 9."""
    monkeypatch.chdir(tmp_path)
    slices = ct_slices(phantom())
    save_all(slices, tmp_path / "ct")
    rois = {
        name: [rectangle(GRID, n, (8, 20), (30, 50)) for n in numbers]
        for name, numbers in {"GTV-1": range(2, 6), "Lung": range(12)}.items()
    }
    save(structure_set(slices, rois), tmp_path / "rs.dcm")
    candidates = [Segment("Candidate 1", slab(2, 5)), Segment("Candidate 2", slab(9, 10))]
    write_seg_nrrd(tmp_path / "candidates.seg.nrrd", candidates, GRID)
    write_seg_nrrd(tmp_path / "none.seg.nrrd", [], GRID)
    write_nifti_mask(tmp_path / "gtv.nii.gz", slab(2, 6), GRID.crop((slice(0, 12), slice(47, -1, -1), slice(0, 64))))


@pytest.fixture
def scores(command):
    def run(*arguments):
        status, output, _ = command("compare", *arguments, "--json")
        assert status == 0
        return json.loads(output)

    return run


@pytest.mark.parametrize("reference", [["gtv.nii.gz"], ["rs.dcm", "--ct", "ct", "--segment", "GTV-1"]])
def test_all_candidates_count_together_whatever_the_references_grid(scores, reference):
    result = scores("candidates.seg.nrrd", *reference)
    assert (result["dice"], result["hausdorff_mm"], result["hd95_mm"]) == pytest.approx((0.75, 12, 12))


def test_one_candidate_can_be_scored_alone(scores):
    assert scores("candidates.seg.nrrd", "gtv.nii.gz", "--prediction-segment", "Candidate 1")["dice"] == pytest.approx(
        6 / 7
    )


def test_no_candidate_scores_zero_with_undefined_distances(scores):
    result = scores("none.seg.nrrd", "gtv.nii.gz")
    assert (result["dice"], result["hd95_mm"]) == (0, None)
    assert result["reference_volume_cm3"] == pytest.approx(4 * 240 * GRID.voxel_volume_cm3)


def test_an_empty_reference_scores_zero_and_is_pointed_out(command):
    status, output, errors = command("compare", "gtv.nii.gz", "none.seg.nrrd")
    assert (status, errors) == (0, "Warning: The reference is empty.\n")
    assert output.split()[:2] == ["Dice", "0.000"]
    assert "undefined" in output


def test_files_that_cover_different_places_are_pointed_out(command):
    write_nifti_mask("far.nii", slab(40, 42), GRID.crop((slice(36, 48), slice(0, 48), slice(0, 64))))
    assert "wholly outside" in command("compare", "gtv.nii.gz", "far.nii")[2]
    assert command("compare", "gtv.nii.gz", "far.nii", "--ct", "ct")[0] == 2


def test_organs_in_a_structure_set_are_not_scored_as_tumour(scores):
    assert scores("rs.dcm", "rs.dcm", "--ct", "ct", "--segment", "GTV-1")["dice"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gtv.nii.gz", "rs.dcm"], "--ct"),
        (["gtv.nii.gz", "rs.dcm", "--ct", "ct"], "Reference: There are several segments: 'GTV-1', 'Lung'"),
        (["gtv.nii.gz", "rs.dcm", "--ct", "ct", "--segment", "gtv-1"], "The names are: 'GTV-1', 'Lung'"),
        (["rs.dcm", "gtv.nii.gz", "--ct", "ct"], "--prediction-segment"),
        (["absent.nii", "gtv.nii.gz"], "No such file"),
    ],
)
def test_a_bad_request_gets_one_line(command, arguments, message):
    status, output, errors = command("compare", *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
