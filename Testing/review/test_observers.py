import json

import numpy as np
import pytest
from exporting import export
from shapes import save
from standin.scripted_model import GRID, LARGE, SMALL, ball

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.analysis.observers import consensus, worst_disagreement_lps_mm
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.review.comparison import ReferenceUse, compare_review

DOCTORS = [Segment(name, ball(LARGE, radius_mm)) for name, radius_mm in (("A", 8), ("B", 10), ("C", 14))]
A, B, C = (doctor.mask for doctor in DOCTORS)
NODE = Segment("Node", ball(SMALL, 5))


@pytest.fixture
def reviewed(review):
    review.edit("Candidate_1", B)
    review.accept("Candidate_1")
    return review


@pytest.mark.parametrize("method", ["majority", "staple"])
def test_the_consensus_of_nested_contours_is_the_middle_one(method):
    assert same_voxels(consensus([A, C, B], method), B)
    assert same_voxels(consensus([B, B], method), B)


def test_the_worst_slice_is_where_most_is_disputed():
    bulge = ball(np.add(LARGE, (9, 0, 6)), 2.9)
    x, _, z = worst_disagreement_lps_mm([B, union([B, bulge], GRID)])
    assert (z, x > LARGE[0] + 7) == (LARGE[2] + 6, True)
    assert worst_disagreement_lps_mm([B, B]) is None


def test_observers_are_told_from_separate_lesions(reviewed):
    comparison = compare_review(reviewed.listing, DOCTORS)
    assert (comparison.reviewed.dice, comparison.consensus) == (pytest.approx(1), "majority")
    assert [score.reviewed.dice for score in comparison.references] == pytest.approx([dice(B, m) for m in (A, B, C)])
    assert comparison.observers[0].mean_dice == pytest.approx(np.mean([dice(A, B), dice(A, C), dice(B, C)]))

    reviewed.edit("Candidate_2", NODE.mask)
    reviewed.accept("Candidate_2")
    mixed = compare_review(reviewed.listing, [DOCTORS[0], NODE, *DOCTORS[1:]])
    assert [group.names for group in mixed.observers] == [("A", "B", "C")]
    assert [mixed.reviewed.dice, *(score.reviewed.dice for score in mixed.references[1:3])] == pytest.approx([1] * 3)
    assert compare_review(reviewed.listing, [DOCTORS[1], NODE]).consensus is None
    joined = compare_review(reviewed.listing, [*DOCTORS, NODE], ReferenceUse("lesions"))
    assert joined.reviewed.dice == pytest.approx(dice(union([B, NODE.mask], GRID), union([C, NODE.mask], GRID)))


def test_the_export_has_a_row_for_each_observer(reviewed, ct, tmp_path):
    folder, _ = export(
        reviewed, tmp_path, references=DOCTORS, acknowledged=None, reference_use=ReferenceUse("auto", "staple")
    )
    comparison = json.loads((folder / "review.json").read_text())["comparison"]
    assert [row["name"] for row in comparison["each_reference"]] == ["A", "B", "C"]
    assert comparison["consensus"] == "staple"
    mean = comparison["observers"][0]["mean_dice"]
    assert f"3 observers agree with each other at a mean Dice of {mean:.3f}" in (folder / "report.html").read_text(
        "utf-8"
    )


def test_the_command_takes_files_or_segments_as_observers_and_still_joins(tmp_path, capsys):
    def run(*arguments):
        assert main(["compare", *map(str, arguments), "--json"]) == 0
        output, errors = capsys.readouterr()
        return json.loads(output), errors

    whole = {doctor.name: resample(doctor.mask, GRID, "nearest").array.astype(np.uint8) for doctor in DOCTORS}
    files = [save(type(A)(array, GRID), tmp_path / f"{name}.nrrd") for name, array in whole.items()]
    write_seg_nrrd(tmp_path / "all.seg.nrrd", DOCTORS, GRID)
    by_files, errors = run(files[1], *files)
    assert (by_files["dice"], errors) == (pytest.approx(1), "")
    assert [(row["name"], row["dice"]) for row in by_files["observers"]][2] == ("C", pytest.approx(dice(B, C)))
    assert run(files[1], tmp_path / "all.seg.nrrd", *(f"--observer={name}" for name in "ABC"))[0] == by_files
    joined, errors = run(files[1], tmp_path / "all.seg.nrrd", "--segment", "A", "--segment", "C")
    assert (joined["dice"], "observers" in joined, "--observer" in errors) == (pytest.approx(dice(B, C)), False, True)
