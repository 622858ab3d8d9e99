"""Working down a batch."""

import errno
import gc
import json
import shutil
import weakref

import pydicom
import pytest
import slicer
from driving import dialogs, nodes
from scripted_batch import add_case, write_patient
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib import Grid, Volume, read_ct, read_segments
from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.cohort.batch.batch_record import BatchEntry, write_record
from LungCancerSegLib.outputs.case_folder import set_aside
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.review.worklist import read_case, worklist_rows
from LungCancerSegLib.review.worklist_case import start_review

pytestmark = pytest.mark.slow

LESIONS = {
    "p1": [(LARGE, 10, 0.9), (SMALL, 6, 0.75), (MISSED, 5, 0.4)],
    "p2": [(LARGE, 9, 0.9)],
    "p3": [(SMALL, 7, 0.8)],
}


@pytest.fixture
def batch(tmp_path):
    for name, lesions in LESIONS.items():
        names = ("Cord", "GTVp" if name == "p2" else "GTV-1")
        write_patient(tmp_path / "in" / name, small_chest(lesions), names)
        add_case(tmp_path / "out", name, tmp_path / "in" / name / "ct")
    return tmp_path / "out"


@pytest.fixture
def doctor(user, batch):
    """At the batch's first patient, with the second read ahead."""
    user.click("openBatch", batch)
    user.wait_until(lambda: not user.logic.worklist.is_reading)
    return user


def statuses(batch):
    return [row.status for row in worklist_rows(batch)]


def saved(batch, name="p1", reviewer=""):
    return start_review(read_case(batch, name), reviewer)


def saved_states(batch, name="p1"):
    return [entry.state for entry in saved(batch, name).review.listing.listed]


def scene_contents():
    return sorted(node.GetClassName() for node in slicer.mrmlScene.GetNodes() if not node.GetSingletonTag())


def test_a_batch_goes_to_extended_structure_sets_without_another_dialog(doctor, batch, tmp_path, order):
    order.write_text("fail")  # no model may run
    originals = {file: file.read_bytes() for file in tmp_path.glob("in/*/RS.dcm")}
    assert doctor.text("patient").endswith("ID ID-p1")
    assert not doctor.can_use("previousCase")
    doctor.click("accept")
    doctor.click("reject")
    doctor.click("export")
    assert doctor.widget("cases").currentText == "1/3 exported: p1"
    doctor.click("nextCase")
    assert (doctor.text("patient")[-5:], nodes.in_axial_view().GetName()) == ("ID-p2", "p2")
    doctor.click("accept")
    doctor.click("export")
    assert "already has 'GTVp'" in doctor.text("notice")
    doctor.click("nextCase")
    doctor.click("noTumour")
    assert doctor.text("summary") == "No tumour"
    assert not doctor.can_use("nextCase")

    assert statuses(batch) == ["exported", "exported", "reviewed"]
    written = map(pydicom.dcmread, sorted(tmp_path.glob("out.exports/*/*/rtstruct.dcm")))
    assert [(rs.PatientID, [roi.ROIName for roi in rs.StructureSetROISequence]) for rs in written] == [
        ("ID-p1", ["Cord", "GTV-1", "GTVp"]),
        ("ID-p2", ["Cord", "GTVp", "GTVp^new"]),
    ]
    assert {file: file.read_bytes() for file in originals} == originals


def test_every_step_is_on_the_disk_and_a_patient_comes_back_as_they_were_left(doctor, batch):
    doctor.slide(+2)
    doctor.click("accept")
    assert (saved_states(batch), statuses(batch)[0]) == (["accepted", "pending"], "in progress")
    doctor.click("edit")
    doctor.paint(ball(MISSED, 7))
    assert [entry.hand_edited for entry in saved(batch).review.listing.listed].count(True) == 1
    doctor.return_to_panel()
    doctor.rename("Own_name")
    rows, voxels = doctor.rows(), nodes.voxels(doctor.opened.segmentation_node, "Own_name draft", doctor.opened.ct_node)
    doctor.click("nextCase")
    doctor.click("previousCase")
    assert (doctor.rows(), doctor.text("contour")) == (rows, "Own_name draft")
    assert (nodes.voxels(doctor.opened.segmentation_node, "Own_name draft", doctor.opened.ct_node) == voxels).all()


def test_opening_a_batch_again_starts_at_the_first_unfinished_patient(doctor, batch):
    doctor.click("noTumour")
    doctor.click("closeBatch")
    assert doctor.opened.ct_node.GetName() == "CT"
    doctor.click("openBatch", batch)
    assert doctor.widget("cases").currentText == "2/3 to review: p2"


def test_moving_on_removes_what_the_worklist_added_and_nothing_else(doctor, ct_node, request):
    gc.disable()  # a CT must go at once, and not when Python next looks for cycles
    request.addfinalizer(gc.enable)

    def visit():
        doctor.choose("reference", doctor.opened.contour_files[0].label)
        assert doctor.rows("metrics")
        doctor.click("show3d")
        review = weakref.ref(doctor.opened.review)
        doctor.click("nextCase")
        assert review() is None

    visit()
    contents = scene_contents()
    visit()
    assert scene_contents() == contents

    own = nodes.add_reference(doctor.opened.ct_node, GRID, {"Mine": ball(SMALL, 7)}, "Own")
    doctor.choose("reference", doctor.opened.contour_files[0].label)
    edited = doctor.opened.reference.node
    edited.GetSegmentation().GetNthSegment(0).SetName("Renamed")
    doctor.click("previousCase")
    assert all(node.GetScene() for node in (ct_node, own, edited))
    assert (own.GetDisplayVisibility(), edited.GetDisplayVisibility()) == (0, 0)
    doctor.choose("reference", "Own")
    assert "another scan" in doctor.text("notice")


def test_next_waits_for_a_job_and_keeps_its_result(doctor, batch, order):
    order.write_text("wait")
    doctor.click("pick")
    doctor.waits = False
    doctor.click_in_slice(nodes.ras(MISSED))
    doctor.wait_until(lambda: doctor.logic.activity)
    doctor.click("nextCase")
    assert "when this job is done" in doctor.text("notice")
    order.write_text("")
    doctor.wait()
    assert (doctor.opened.ct_node.GetName(), len(saved_states(batch))) == ("p2", 3)


def test_next_does_not_hide_what_an_export_has_to_say(doctor):
    doctor.click("accept")
    doctor.waits = False
    doctor.click("export")
    doctor.click("nextCase")
    doctor.wait()
    assert (doctor.opened.ct_node.GetName(), len(doctor.rows("concerns"))) == ("p1", 1)
    assert "p2 was not opened" in doctor.text("notice")


def fill_disk(monkeypatch):
    def refuse(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", refuse)


def test_a_review_that_cannot_be_saved_stays_open_until_it_is(doctor, batch, monkeypatch):
    with monkeypatch.context() as patch:
        fill_disk(patch)
        doctor.click("accept")
        assert "No space left" in doctor.text("batchWarning")
        doctor.click("nextCase")
        doctor.click("closeBatch", False)
        assert doctor.states()["GTVp"] == "accepted"
    doctor.click("nextCase")
    assert (doctor.opened.ct_node.GetName(), doctor.text("batchWarning")) == ("p2", "")
    assert saved_states(batch) == ["accepted", "pending"]


def test_closing_the_batch_leaves_an_unsaved_review_in_the_scene(doctor, monkeypatch):
    fill_disk(monkeypatch)
    doctor.click("accept")
    doctor.click("closeBatch", True)
    assert "stays in the scene" in dialogs.questions[0]
    assert (doctor.logic.worklist.folder, doctor.states()["GTVp"]) == (None, "accepted")


@pytest.mark.parametrize("how", ["close the scene", "delete the contours first", "close the module"])
def test_tidying_up_loses_no_work(doctor, batch, application, how):
    doctor.click("accept")
    if how == "delete the contours first":
        slicer.mrmlScene.RemoveNode(doctor.opened.segmentation_node)
        doctor.wait()
        slicer.mrmlScene.Clear(0)
        doctor.wait()
    else:
        doctor.logic.reject()
        slicer.mrmlScene.Clear(0) if how == "close the scene" else application.reload_module()
        doctor.wait()
    states = ["accepted", "pending" if how == "delete the contours first" else "rejected"]
    assert saved_states(batch) == states
    if how != "close the module":
        doctor.choose("cases", doctor.widget("cases").itemText(0))
        assert list(doctor.states().values()) == states


def test_a_saved_scene_of_a_case_is_the_users_own_copy(doctor, batch, application, tmp_path):
    doctor.click("accept")
    application.save_scene(tmp_path / "case.mrb")
    slicer.mrmlScene.Clear(0)
    application.load_scene(tmp_path / "case.mrb")
    doctor.wait()
    copy = doctor.opened
    doctor.click("reject")
    doctor.click("nextCase")
    assert (doctor.opened.ct_node.GetName(), saved_states(batch)) == ("p2", ["accepted", "pending"])
    assert all(node.GetScene() for node in (copy.ct_node, copy.segmentation_node, copy.stored.node))


def test_rival_reviews_are_both_kept_until_one_is_chosen(doctor, batch):
    other = saved(batch, reviewer="Ann")
    other.review.confirm_no_tumour()
    other.saved.save(other.review)
    doctor.click("accept")
    assert "Ann" in doctor.text("batchWarning")
    assert doctor.widget("cases").currentText == "1/3 several reviews: p1"
    doctor.choose("otherVersions", other.saved.version.label)
    assert list(doctor.states().values()) == ["rejected", "rejected"]
    doctor.choose("otherVersions", doctor.widget("otherVersions").itemText(1))
    doctor.click("keepReview")
    assert (doctor.text("batchWarning"), saved_states(batch)) == ("", ["accepted", "pending"])
    assert len(list(batch.glob("p1/reviews/*.jsonl"))) == 3


def test_a_patient_whose_ct_changed_after_being_read_ahead_is_not_shown(doctor, tmp_path):
    shutil.rmtree(tmp_path / "in" / "p2")
    write_patient(tmp_path / "in" / "p2", small_chest())
    doctor.click("nextCase")
    assert "CT has changed" in doctor.text("notice")
    assert doctor.opened.ct_node.GetName() == "p1"
    doctor.click("nextCase")
    assert doctor.opened.ct_node.GetName() == "p3"


def test_a_batch_that_ran_again_shows_its_new_result_and_offers_it_to_an_older_review(doctor, batch, tmp_path):
    doctor.click("accept")
    for name in ("p1", "p2"):
        add_case(batch, name, tmp_path / "in" / name / "ct", model_sha256="cd" * 32)
    doctor.click("nextCase")
    assert doctor.opened.listing.last_search.model_sha256 == "cd" * 32
    doctor.click("previousCase")
    assert "another model" in doctor.text("notice")
    doctor.click("listNewer")
    assert (len(saved(batch).review.listing.runs), saved_states(batch)) == (2, ["accepted", "pending"])
    doctor.click("runAgain")
    assert len(saved(batch).review.listing.runs) == 3


def test_an_export_that_the_batch_cannot_note_says_so(doctor, batch, monkeypatch):
    def touch(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    doctor.click("noTumour")
    monkeypatch.setattr("pathlib.Path.touch", touch)
    doctor.click("export")
    assert "could not note this export: Permission denied" in doctor.text("notice")
    assert statuses(batch)[0] == "reviewed"


@pytest.mark.parametrize(("moved_mm", "states"), [(0.1, ["accepted", "rejected"]), (15, ["pending", "pending"])])
def test_a_reviewed_ct_that_is_exported_again_with_another_origin_opens(doctor, batch, tmp_path, moved_mm, states):
    doctor.click("accept")
    doctor.click("reject")
    doctor.click("closeBatch")
    shutil.rmtree(tmp_path / "in" / "p1")
    ct = small_chest(LESIONS["p1"])
    affine = GRID.affine.copy()
    affine[0, 3] += moved_mm
    write_patient(tmp_path / "in" / "p1", Volume(ct.array, Grid(GRID.shape, affine)))
    add_case(batch, "p1", tmp_path / "in" / "p1" / "ct")
    doctor.click("anotherBatch", batch)
    doctor.choose("cases", doctor.widget("cases").itemText(0))
    assert (doctor.opened.ct_node.GetName(), list(doctor.states().values())) == ("p1", states)
    assert not any(entry.hand_edited for entry in doctor.opened.listing.listed)
    if "pending" in states:
        doctor.click("accept")
        doctor.click("reject")
    doctor.export()
    (file,) = tmp_path.glob("out.exports/p1/*/rtstruct.dcm")
    exported = read_segments(file, read_ct(tmp_path / "in" / "p1" / "ct"))[-1]
    assert centroid_lps_mm(exported.mask) == pytest.approx((LARGE[0] + moved_mm, *LARGE[1:]), abs=0.02)


def test_after_a_failed_export_another_folder_can_be_chosen(doctor, batch, tmp_path):
    (tmp_path / "out.exports").touch()
    doctor.click("noTumour")
    doctor.click("export")
    assert "Check the folder" in doctor.text("notice")
    doctor.click("export", tmp_path / "elsewhere")
    assert (len(list(tmp_path.glob("elsewhere/*/report.html"))), statuses(batch)[0]) == (1, "exported")


def test_a_failed_case_with_a_missing_slice_is_outlined_with_the_tools_and_exported(user, batch, tmp_path):
    (tmp_path / "in" / "p2" / "ct" / "CT20.dcm").unlink()
    add_case(batch, "p2", tmp_path / "in" / "p2" / "ct")
    set_aside(batch / "p2")
    write_record(
        batch, [BatchEntry("p1", "done"), BatchEntry("p2", "failed", "Too little lung."), BatchEntry("p3", "done")]
    )
    user.click("openBatch", batch)
    user.click("nextCase")
    assert all(words in user.text("notice") for words in ("Too little lung", "missing"))
    assert user.widget("cases").currentText == "2/3 failed: p2"
    assert user.logic.correct(Click(LARGE))
    assert user.logic.worklist.next()
    user.wait()
    user.click("previousCase")
    user.click("accept")
    user.export()
    written = pydicom.dcmread(next(tmp_path.glob("out.exports/p2/*/rtstruct.dcm")))
    assert [roi.ROIName for roi in written.StructureSetROISequence] == ["Cord", "GTVp", "GTVp^new"]


def test_a_folder_that_is_no_batch_is_refused(user, tmp_path):
    user.click("openBatch", tmp_path)
    assert "not the output of 'batch'" in user.text("notice")
    assert user.can_use("openBatch")


def test_time_rating_and_reasons_reach_the_saved_review_and_the_report(doctor, batch, tmp_path):
    seconds = iter(range(0, 10_000, 5))
    doctor.opened.review.clock.__init__(lambda: next(seconds))
    doctor.click("accept")
    doctor.click("reject")
    doctor.click_row("GTVp")
    doctor.choose("reason", "Collapsed lung or effusion")
    doctor.choose("rating", "Minor edits")
    doctor.click("export")
    assert doctor.can_use("openExport")
    record = json.loads(next(tmp_path.glob("out.exports/p1/*/review.json")).read_text())
    assert [candidate["reason"] for candidate in record["candidates"]] == [None, "collapse"]
    assert record["rating"] == "minor_edits"
    doctor.click("nextCase")
    assert saved(batch).review.listing.image.active_s >= record["active_time_s"] >= 20
    assert statuses(batch)[0] == "exported"


def test_a_long_list_in_a_batch_needs_no_scrolling_with_a_tool_in_hand(user, application, tmp_path):
    write_patient(tmp_path / "in", small_chest([((x, y, 0.0), 4, 0.9) for x in (-36, -12, 12, 36) for y in (-12, 20)]))
    add_case(tmp_path / "out", "p1", tmp_path / "in" / "ct")
    user.click("openBatch", tmp_path / "out")
    user.press("C")
    assert (len(user.rows()), user.logic.tools.tool) == (8, "click")
    assert user.can_use("into")
    assert application.panel_area.width <= 400
    assert application.panel_area.horizontalScrollBar().maximum == 0
    assert application.panel_area.verticalScrollBar().maximum == 0


def test_a_script_can_work_down_a_batch(user, batch, tmp_path):
    logic = user.logic
    assert logic.worklist.open(batch)
    logic.wait()
    assert logic.worklist.show("p3")
    logic.wait()
    logic.accept()
    logic.export(logic.worklist.current.export_folder, into=logic.current.structure_sets[0].path)
    logic.wait()
    assert [row.status for row in logic.worklist.rows] == ["to review", "to review", "exported"]
    assert not logic.worklist.next()
    assert len(list(tmp_path.glob("out.exports/p3/*/rtstruct.dcm"))) == 1
