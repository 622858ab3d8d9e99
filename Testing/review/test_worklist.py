"""Reviewing a batch. The model is scripted."""

import json
from pathlib import Path

import pydicom
import pytest
import synthetic_dicom as dicom
from exporting import export
from shapes import save
from standin.scripted_model import GRID, LARGE, ball, small_chest

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.review.effort import ActivityClock
from LungCancerSegLib.review.worklist import read_case, worklist_rows
from LungCancerSegLib.review.worklist_case import WorklistCase, start_review

pytestmark = pytest.mark.slow

ONE, TWO = "Candidate_1", "Candidate_2"


@pytest.fixture
def case(batch, ct):
    batch(p1=ct)
    return read_case("out", "p1")


def status():
    return worklist_rows("out")[0].status


def decide(started):
    started.review.accept(ONE)
    started.review.reject([TWO])
    started.saved.save(started.review)


def test_a_case_opens_with_its_candidates_and_each_step_survives_a_crash(case):
    store = codec.TextStore()
    started = start_review(codec.decode(codec.encode(case, store), WorklistCase, codec.TextStore(store.texts)), "Ann")
    started.saved.save(started.review)
    assert (status(), Path("out/p1/reviews").exists()) == ("to review", False)
    started.review.set_threshold(ONE, 70)
    started.saved.save(started.review)
    assert status() == "in progress"

    again = start_review(case, "Ann")
    assert same_voxels(again.review.listed(ONE).mask, started.review.listed(ONE).mask)
    decide(again)
    assert (status(), again.warnings) == ("reviewed", ())
    again.saved.note_export(again.saved.version)
    assert status() == "exported"
    again.review.history.undo()
    again.saved.save(again.review)
    assert status() == "in progress"


def test_two_reviewers_at_once_both_keep_their_work_until_one_is_chosen(case):
    ann, bob = start_review(case, "Ann"), start_review(case, "Bob")
    decide(ann)
    bob.review.edit(ONE, ball(LARGE, 7))
    bob.saved.save(bob.review)
    (conflicting,) = bob.saved.conflicting_versions()
    assert (status(), conflicting.reviewer) == ("conflict", "Ann")
    newest, anns = start_review(case), start_review(case, "Cy", version_key=conflicting.key)
    assert same_voxels(newest.review.listed(ONE).mask, ball(LARGE, 7))
    assert [version.reviewer for version in newest.saved.conflicting_versions()] == ["Ann"]
    anns.saved.prefer(anns.review, anns.saved.conflicting_versions())
    assert (status(), len(list(Path("out/p1/reviews").iterdir()))) == ("reviewed", 3)
    bob.review.accept(ONE)
    bob.saved.save(bob.review)
    assert status() == "conflict"


def test_time_is_saved_but_looking_makes_no_conflict(case):
    def spend(started, seconds):
        started.review.clock = ActivityClock(iter([0, seconds]).__next__)
        started.review.clock.tick()
        started.review.clock.tick()
        started.saved.save(started.review)

    ann, onlooker = start_review(case, "Ann"), start_review(case, "Bob")
    decide(ann)
    spend(ann, 20)
    spend(onlooker, 5)
    later = start_review(case, "Cy")
    later.review.rate("as_is")
    spend(later, 3)
    spend(ann, 1)
    assert (status(), start_review(case).review.listing.image.active_s) == ("reviewed", 23)


def test_a_stale_result_is_never_shown_and_running_again_loses_no_review(case, batch, ct):
    decide(start_review(case))
    batch("default")
    started = start_review(read_case("out", "p1"))
    assert (status(), started.review.listed(ONE).state) == ("reviewed", "accepted")
    assert started.newer_result.model_sha256 == load_model().sha256
    assert "another model" in started.warnings[0]

    save(small_chest([(LARGE, 9, 0.9)]), Path("in/p1.nrrd"))
    assert status() == "unavailable"
    with pytest.raises(InputError, match="CT has changed"):
        read_case("out", "p1")
    batch()
    started = start_review(read_case("out", "p1"))
    assert (status(), [entry.state for entry in started.review.listing.listed]) == ("to review", ["pending"])
    assert "another scan" in started.warnings[0]
    batch(p1=ct)
    assert status() == "reviewed"


def test_a_failed_case_can_be_drawn_by_hand(batch):
    batch(p1=small_chest([(LARGE, 10, 0.2)]))
    started = start_review(read_case("out", "p1"))
    assert (status(), "too little of the lungs" in started.warnings[0]) == ("failed", True)
    started.review.accept(started.review.add_drawn(mask=ball(LARGE, 7)))
    started.saved.save(started.review)
    assert status() == "reviewed"


@pytest.mark.parametrize("kept_bytes", [20, -20])
def test_a_damaged_review_is_named_and_is_not_passed_over(case, kept_bytes):
    decide(start_review(case))
    (file,) = Path("out/p1/reviews").iterdir()
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        start_review(case)


def test_an_export_extends_the_cases_own_set_and_leaves_no_name_in_the_batch(batch, ct):
    slices = dicom.ct_slices(ct)
    patient = dicom.save_all(slices, Path("in", "Müller", "ct")).parent
    theirs = dicom.structure_set(slices, {"Cord": [dicom.rectangle(GRID, 4, (10, 20), (20, 30))]})
    theirs.RTROIObservationsSequence = []
    dicom.save(theirs, patient / "rs" / "1.dcm")
    batch()
    case = read_case("out", worklist_rows("out")[0].name)
    started = start_review(case)
    decide(started)
    (found,) = case.contour_files
    folder, _ = export(started.review, case.export_folder, dicom_folder=case.dicom_folder, into=found.path)
    assert folder.parent == Path("out.exports", case.name).resolve()
    names = [roi.ROIName for roi in pydicom.dcmread(folder / "rtstruct.dcm").StructureSetROISequence]
    assert names == ["Cord", "GTVp"]
    assert json.loads((folder / "review.json").read_text())["dicom"][0]["is_extended"]
    assert not [file for file in Path("out").rglob("*") if file.is_file() and "üller".encode() in file.read_bytes()]

    theirs.SOPInstanceUID = pydicom.uid.generate_uid()
    dicom.save(theirs, patient / "2.dcm")
    case = read_case("out", case.name)
    assert len(case.contour_files) == 2


def test_a_batch_of_an_older_release_says_to_run_it_again():
    rows = worklist_rows(Path(__file__).parents[1] / "stored/format-1/batch")
    assert {row.status for row in rows} <= {"unavailable", "failed"}
    assert any("Run 'batch' again" in row.details for row in rows)
