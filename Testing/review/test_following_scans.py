"""A batch's results and reviews stay with their scan, and are never taken for another's. The model is scripted."""

import json
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import synthetic_dicom as dicom
from exporting import export
from killing import contents, killed_copies, visible
from shapes import save
from standin.scripted_model import GRID, LARGE, SMALL, ball, scripted_result, small_chest

from LungCancerSegLib import InputError, Scan, read_ct, write_result
from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.cohort.batch.batch_folder import batch_cases
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.motion.aligning import placed
from LungCancerSegLib.review.reviewed_batch import case_reviews
from LungCancerSegLib.review.worklist import gather_reviews, read_case, worklist_rows
from LungCancerSegLib.review.worklist_case import start_review

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored/release-0.4/batch"
OTHER, NOTHING = small_chest([(SMALL, 7, 0.9)]), small_chest([(LARGE, 10, 0.2)])


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("lungcancerseg_study.plots.png", lambda figure: b"")
    monkeypatch.setattr("lungcancerseg_study.evaluation.figures.surface_picture", lambda *_: b"")


def moved(volume, mm):
    shift = np.eye(4)
    shift[:3, 3] = mm / np.sqrt(3)
    return placed(volume, shift)


def finish(name, reviewer="Bob"):
    """Accepts a ball around the large lesion, and exports."""
    started = start_review(read_case("out", name), reviewer)
    started.review.reject([entry.key for entry in started.review.listing.listed])
    started.review.accept(started.review.add_drawn(mask=ball(LARGE, 9)))
    started.saved.save(started.review)
    started.saved.note_export(started.saved.version)
    return started


def accepted(name):
    return [entry.mask for entry in start_review(read_case("out", name)).review.listing.in_state("accepted")]


def statuses(folder="out"):
    return {row.name: row.status for row in worklist_rows(folder) if row.status != "unavailable"}


def references():
    return [review.case.name for review in case_reviews(Path("out")) if review.contours]


def evaluate(*arguments):
    return main(["evaluate", *arguments, "-o", "scores", "--jobs", "1"])


def dice():
    table = read_table(Path("scores/cases.csv"))
    return dict(zip(table.texts("case"), map(float, table.texts("dice")), strict=True))


def name_of(folder):
    uid = read_ct(folder).series.uid
    return next(case.name for case in find_cases(Path("in")) if case.series.uid == uid)


class TestNames:
    def test_a_second_ct_comes_and_goes(self, batch, ct):
        dicom.write_ct(Path("in/first"), ct)
        batch()
        finish("P-17")
        Path("out/P-17/notes.txt").write_text("mine")
        before = contents(Path("out/P-17"))
        dicom.write_ct(Path("in/second"), OTHER)
        assert batch() == 0
        first = name_of("in/first")
        assert (references(), contents(Path("out", first))) == ([first], before)
        assert statuses() == {first: "exported", name_of("in/second"): "to review"}
        assert f"now the case '{first}'" in worklist_rows("out")[0].details
        shutil.rmtree("in/second")
        batch()
        assert (statuses(), contents(Path("out/P-17"))) == ({"P-17": "exported"}, before)

    def test_two_scans_that_were_reviewed_under_one_name_each_take_their_review(self, batch, ct):
        dicom.write_ct(Path("in/first"), ct)
        batch()
        finish("P-17", "Ann")
        Path("in/first").rename("away")
        dicom.write_ct(Path("in/second"), OTHER)
        batch()
        finish("P-17", "Bob")
        Path("away").rename("in/first")
        batch()
        reviewers = {review.case.name: review.reviewer for review in case_reviews(Path("out")) if review.contours}
        assert reviewers == {name_of("in/first"): "Ann", name_of("in/second"): "Bob"}

    @pytest.mark.parametrize("scan", [small_chest(), NOTHING], ids=["done", "failed"])
    @pytest.mark.parametrize("how", ["renamed", "in capitals", "converted", "swapped", "for another model"])
    def test_a_review_follows_its_scan(self, batch, scan, how):
        batch(p1=scan, p2=OTHER)
        finish("p1")
        Path("in/p1.nrrd").unlink()
        name = {"swapped": "p2", "in capitals": "P1"}.get(how, "p3")
        save(scan, Path("in", f"{name}.nii" if how == "converted" else f"{name}.nrrd"))
        batch("default" if how == "for another model" else "luca", **({"p1": OTHER} if how == "swapped" else {}))
        assert references() == [name]
        assert sorted(statuses().values()) == ["exported", "to review"]
        assert same_voxels(*accepted(name), ball(LARGE, 9))

    def test_a_review_follows_when_the_input_moves_as_well(self, batch, ct):
        batch(p1=ct)
        finish("p1")
        Path("in").rename("moved")
        Path("moved/p1.nrrd").rename("moved/p2.nrrd")
        assert main(["batch", "moved", "-o", "out", "--model", "luca"]) == 0
        assert statuses() == {"p2": "exported"}

    def test_copies_of_one_scan_keep_their_own_reviews(self, batch, ct):
        batch(p1=ct, p2=ct)
        finish("p1")
        batch()
        assert statuses() == {"p1": "exported", "p2": "to review"}

    def test_a_renamed_training_patient_is_marked_as_one(self, batch, ct):
        batch("default", stranger=ct)
        Path("in/stranger.nrrd").rename("in/LUNG1-002.nrrd")
        batch("default")
        assert json.loads(Path("out/LUNG1-002/report.json").read_text())["in_training_set"]

    def test_work_that_goes_on_while_its_case_is_renamed_follows_too(self, batch, ct):
        batch(p1=ct)
        started = finish("p1")
        Path("in/p1.nrrd").rename("in/p2.nrrd")
        batch()
        started.review.rate("as_is")
        started.saved.save(started.review)
        assert statuses() == {"p2": "reviewed"}
        assert start_review(read_case("out", "p2")).review.listing.image.rating == "as_is"

    def test_a_kill_while_reviews_move_loses_none(self, batch, ct, tmp_path, monkeypatch):
        batch(p1=ct, p2=OTHER)
        for name in ("p1", "p1", "p2"):
            finish(name)
        with monkeypatch.context() as patch:
            patch.setattr("LungCancerSegLib.review.worklist.gather_reviews", lambda _: None)
            batch(p1=OTHER, p2=ct)
        out = tmp_path / "out"
        copies = killed_copies(out, lambda: gather_reviews(out), tmp_path / "killed")
        assert len(copies) > 5
        for folder in copies:
            assert (statuses(folder), visible(folder)) == ({"p1": "exported", "p2": "exported"}, visible(out))


@pytest.fixture(params=["now", "release 0.4"])
def reviewed(request, batch, ct):
    """p1 is exported, with a ball of 9 mm accepted. The stored batch lacks its picture and the folder beside it."""
    if request.param == "now":
        batch(p1=ct)
        finish("p1")
    else:
        shutil.copytree(STORED, "out")
        Path("out/p1/overview.png").touch()
        assert (statuses(), references()) == ({"p1": "exported"}, ["p1"])
        assert len(batch_cases("out")[0].read_result().candidates) == 2
        record = json.loads(Path("out/batch.json").read_text())
        record["cases"][0]["cohort"] = cohort_of(batch, ct)  # it is a hash of the input's path
        Path("out/batch.json").write_text(json.dumps(record))
    assert evaluate("out") == 0
    return dice()


def cohort_of(batch, ct):
    batch(output="elsewhere", p1=ct)
    return batch_cases("elsewhere")[0].entry.cohort


class TestPlaces:
    def test_a_review_is_not_used_on_a_copy_that_lies_elsewhere(self, reviewed, batch, ct, capsys):
        reviews = contents(Path("out/p1/reviews"))
        batch(output="new", p1=moved(ct, 15))
        assert evaluate("new", "--reference", "out") == 2
        assert "different scans" in capsys.readouterr().err
        with pytest.raises(InputError, match="changed or moved"):
            case_reviews(Path("out"))[0].contours.reference(Scan(moved(ct, 15)), print)
        batch()
        started = start_review(read_case("out", "p1"))
        assert (statuses(), references(), accepted("p1")) == ({"p1": "to review"}, [], [])
        assert "another scan or position" in started.warnings[0]
        assert contents(Path("out/p1/reviews")) == reviews
        finish("p1")
        batch(p1=ct)
        assert statuses() == {"p1": "exported"}
        assert same_voxels(*accepted("p1"), ball(LARGE, 9))

    def test_a_review_goes_on_after_its_position_was_rounded(self, reviewed, batch, ct):
        batch(p1=moved(ct, 0.1))
        assert statuses() == {"p1": "exported"}
        assert (evaluate("out"), dice()) == (0, pytest.approx(reviewed))
        case = read_case("out", "p1")
        started = start_review(case)
        started.saved.save(started.review)
        assert statuses() == {"p1": "exported"}
        assert same_voxels(*accepted("p1"), moved(ball(LARGE, 9), 0.1))
        folder, _ = export(started.review, "exports", Scan(case.ct), acknowledged=None)
        assert (folder / "accepted.seg.nrrd").is_file()

    def test_a_review_follows_a_new_name(self, reviewed, batch):
        Path("in/p1.nrrd").unlink()
        save(small_chest(), Path("in/p2.mha"))
        batch()
        assert statuses() == {"p2": "exported"}

    def test_a_case_that_now_fails_on_another_scan_does_not_count_as_reviewed(self, reviewed, batch):
        batch(p1=NOTHING)
        assert (statuses(), references()) == ({"p1": "failed"}, [])


class TestResults:
    def test_every_upgrade_keeps_the_result_before_it(self, batch, ct):
        batch(p1=ct)
        results = [contents(Path("out/p1"))]
        for model, scan in (("default", ct), ("luca", ct), ("luca", moved(ct, 15)), ("luca", NOTHING)):
            batch(model, p1=scan)
            results.append({name: data for name, data in contents(Path("out/p1")).items() if "/" not in name})
        batch()
        kept = [contents(Path("out/p1", name)) for name in ("outdated-1", "outdated-2", "outdated-3", "outdated")]
        assert [*kept, {}] == results

    @pytest.mark.parametrize("name", ["p1", "failed"])
    def test_only_batch_writes_into_its_cases(self, batch, ct, name, capsys):
        batch(p1=ct, failed=NOTHING)
        before = contents(Path("out"))
        with pytest.raises(InputError, match="is a case of a batch"):
            write_result(Path("out", name), Scan(OTHER), scripted_result(Scan(OTHER)), replace=True)
        assert main(["itv", "in", "-o", f"out/{name}"]) == 2
        assert "is a case of a batch" in capsys.readouterr().err
        assert contents(Path("out")) == before

    @pytest.mark.parametrize("is_shared_copy", [False, True])
    @pytest.mark.parametrize("writer", ["segment", "batch"])
    def test_a_result_that_was_put_into_another_case_is_not_taken_for_it(self, batch, ct, writer, is_shared_copy):
        batch(p1=ct, p2=OTHER)
        write_result("alone", Scan(OTHER), scripted_result(Scan(OTHER)))
        shutil.copytree("alone" if writer == "segment" else "out/p2", "out/p1", dirs_exist_ok=True)
        if is_shared_copy:
            shutil.rmtree("out.local")
        for name in ("p1", "p2"):
            save(ball(SMALL, 7), Path(f"labels/{name}.nrrd"))
        assert (evaluate("out", "--reference", "labels"), list(dice())) == (0, ["p2"])
        assert statuses() == {"p2": "to review"}
        batch()
        assert read_case("out", "p1").result.scan.sha256 == ct.sha256()

    def test_evaluate_checks_a_result_against_a_ct_that_only_shares_its_name(self, batch, ct, capsys):
        batch(p1=ct, p2=ct, p3=ct)
        for name, scan in (("p1", ct), ("p2", OTHER), ("p3", moved(ct, 15))):
            save(scan, Path(f"images/{name}.nii"))
            save(ball(LARGE, 9), Path(f"labels/{name}.nii"))
        assert (evaluate("out", "--reference", "labels", "--images", "images"), list(dice())) == (1, ["p1"])


@pytest.mark.parametrize("names_its_series", [True, False])
def test_contours_are_paired_only_with_their_own_patients_ct(tmp_path, ct, names_its_series):
    """Some anonymisers give every patient the same UIDs."""
    for patient in ("P-1", "P-2", "P-3"):
        slices = dicom.ct_slices(ct, PatientID=patient, FrameOfReferenceUID="1.2.3", SeriesInstanceUID="1.2.4")
        dicom.save_all(slices, tmp_path / patient)
        contours = dicom.structure_set(slices, {"GTV-1": [dicom.rectangle(GRID, 4, (10, 20), (20, 30))]})
        if not names_its_series:
            contours.walk(
                lambda dataset, element: element.keyword == "RTReferencedStudySequence" and dataset.pop(element.tag)
            )
        if patient != "P-3":
            dicom.save(contours, tmp_path / patient / "rs.dcm")
    found = {case.name: case.reference for case in find_cases(tmp_path)}
    assert [pydicom.dcmread(found[name].file).PatientID for name in ("P-1", "P-2")] == ["P-1", "P-2"]
    assert found["P-3"] is None or "another patient ID" in found["P-3"].error
