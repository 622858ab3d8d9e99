"""Each way in which work could be lost, or one scan's results be taken for another's."""

import json

import numpy as np
import pytest
import slicer
from driving import nodes
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.slow

OTHER_CHEST = small_chest([(MISSED, 8, 0.9)])


def snapshot(user):
    node = user.opened.segmentation_node
    voxels = {name: nodes.voxels(node, name, user.opened.ct_node).tobytes() for name in nodes.segment_names(node)}
    return user.rows(), voxels


def start_slow_run(user, order, button="runAgain"):
    order.write_text("wait")
    user.waits = False
    user.click(button)
    user.wait_until(lambda: "Searching" in user.widget("progress").text)


def finish(user, order, outcome=""):
    order.with_suffix(".next").write_text(outcome)
    order.with_suffix(".next").replace(order)
    user.waits = True
    user.wait()


@pytest.fixture
def editor(reviewer):
    """Has edited and accepted the large lesion, and rejected the small one."""
    reviewer.click("edit")
    reviewer.paint(ball(LARGE, 6), erase=True)
    reviewer.return_to_panel()
    reviewer.click("accept")
    reviewer.click("reject")
    reviewer.click_row("GTVp")
    return reviewer


def test_a_new_run_keeps_edits_decisions_and_the_reference(editor, ct_node):
    reference = nodes.add_reference(ct_node, GRID, {"GTV-1": ball(LARGE, 9)})
    editor.wait()
    editor.choose("reference", "Reference")
    before, truth = snapshot(editor), nodes.voxels(reference, "GTV-1", ct_node)
    editor.click("runAgain")
    assert snapshot(editor) == before
    assert [row[0] for row in editor.rows()] == ["GTVp", "Candidate 2"]
    assert "kept from an earlier run" in editor.row_widgets()[0].toolTip
    assert np.array_equal(nodes.voxels(reference, "GTV-1", ct_node), truth)


@pytest.mark.parametrize(("outcome", "message"), [("fail", "ZeroDivisionError"), ("die", "process stopped")])
def test_a_failed_run_changes_nothing_and_the_next_one_works(editor, order, outcome, message):
    before = snapshot(editor)
    start_slow_run(editor, order)
    finish(editor, order, outcome)
    assert message in editor.text("notice")
    assert (snapshot(editor), len(editor.opened.listing.runs)) == (before, 1)
    order.write_text("")
    editor.click("runAgain")
    assert (editor.text("notice"), len(editor.opened.listing.runs)) == ("", 2)


def test_a_cancelled_run_never_arrives(editor, order):
    before = snapshot(editor)
    start_slow_run(editor, order)
    editor.click("cancel")
    finish(editor, order)
    assert "Cancelled" in editor.text("notice")
    assert (snapshot(editor), len(editor.opened.listing.runs)) == (before, 1)


def test_an_edit_made_just_before_a_result_arrives_is_kept(reviewer, order, ct_node):
    start_slow_run(reviewer, order)
    reviewer.click("edit")
    reviewer.paint(ball(LARGE, 6), erase=True)
    edited = nodes.voxels(reviewer.opened.segmentation_node, "Candidate 1", ct_node)
    finish(reviewer, order)
    assert np.array_equal(nodes.voxels(reviewer.opened.segmentation_node, "Candidate 1", ct_node), edited)


def test_each_volume_has_its_own_review(editor, application, ct_node):
    before, first = snapshot(editor), editor.opened.segmentation_node
    other = nodes.add_volume(OTHER_CHEST, "Other")
    editor.choose("ct", "Other")
    assert editor.rows() == []
    assert not first.GetDisplayVisibility()
    assert nodes.in_axial_view() is other
    editor.click("run")
    assert editor.states() == {"Candidate 1": "pending"}
    second = editor.opened.segmentation_node

    editor.choose("ct", "CT")
    assert snapshot(editor) == before
    assert (first.GetDisplayVisibility(), second.GetDisplayVisibility()) == (1, 0)
    assert editor.can_use("undo")


def test_a_newly_loaded_scan_takes_over_but_a_look_at_a_known_one_does_not(reviewer, ct_node):
    first, other = reviewer.opened.segmentation_node, nodes.add_volume(OTHER_CHEST, "Other")
    reviewer.wait()
    slicer.util.setSliceViewerLayers(background=other)
    reviewer.wait()
    assert (reviewer.widget("ct").currentText, reviewer.opened.ct_node) == (other.GetName(), other)
    assert not first.GetDisplayVisibility()
    reviewer.choose("ct", "CT")
    slicer.util.setSliceViewerLayers(background=other)
    reviewer.wait()
    assert reviewer.opened.ct_node is ct_node


def test_a_run_ends_in_its_own_review_after_a_switch(user, order):
    nodes.add_volume(OTHER_CHEST, "Other")
    start_slow_run(user, order, "run")
    user.choose("ct", "Other")
    finish(user, order)
    assert user.rows() == []
    assert "The run on CT is done" in user.text("notice")
    assert not slicer.util.getNode("CT tumours").GetDisplayVisibility()
    user.choose("ct", "CT")
    assert len(user.rows()) == 2


def test_another_phase_in_the_same_node_is_another_review(editor, ct_node):
    before, first = snapshot(editor), editor.opened.segmentation_node
    slicer.util.updateVolumeFromArray(ct_node, OTHER_CHEST.array)
    editor.wait()
    assert editor.rows() == []
    assert "have changed since its review" in editor.text("notice")
    assert not first.GetDisplayVisibility()
    editor.click("run")
    assert editor.opened.listing.listed[0].measurements.centre_lps_mm == pytest.approx(MISSED, abs=0.5)
    slicer.util.updateVolumeFromArray(ct_node, small_chest().array)
    editor.wait()
    assert snapshot(editor) == before


def test_a_result_for_voxels_that_changed_meanwhile_is_dropped(user, order, ct_node):
    start_slow_run(user, order, "run")
    slicer.util.arrayFromVolume(ct_node)[5, 31, 33] += 1
    slicer.util.arrayFromVolumeModified(ct_node)
    finish(user, order)
    assert user.rows() == []
    assert "changed during the run" in user.text("notice")


@pytest.mark.parametrize("remove", [lambda _: slicer.mrmlScene.Clear(0), lambda ct: slicer.mrmlScene.RemoveNode(ct)])
def test_losing_the_ct_during_a_run_leaves_a_working_panel(reviewer, order, ct_node, remove):
    start_slow_run(reviewer, order)
    remove(ct_node)
    nodes.add_volume(OTHER_CHEST, "CT")
    reviewer.wait_until(lambda: reviewer.can_use("run"))
    finish(reviewer, order)
    assert "no longer in the scene" in reviewer.text("notice")
    assert reviewer.rows() == []
    assert not any(node.GetDisplayVisibility() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))
    reviewer.click("run")
    assert reviewer.states() == {"Candidate 1": "pending"}


def test_a_deleted_segment_or_segmentation_comes_back_with_undo(editor):
    before = snapshot(editor)
    editor.opened.segmentation_node.GetSegmentation().RemoveSegment("Candidate_1")
    editor.wait()
    assert editor.states() == {"Candidate 2": "rejected"}
    assert editor.text("notice") == "Deleted from the scene: GTVp. Undo brings it back."
    editor.click("undo")
    assert snapshot(editor) == before

    slicer.mrmlScene.RemoveNode(editor.opened.segmentation_node)
    editor.wait()
    assert editor.rows() == []
    editor.click("undo")
    assert snapshot(editor) == before


def test_a_segment_that_the_user_adds_is_listed_and_outlives_a_run(reviewer, ct_node):
    node = reviewer.opened.segmentation_node
    key = node.GetSegmentation().AddEmptySegment("", "Mine")
    mine = np.zeros(GRID.shape, np.uint8)
    mine[2:4, 10:14, 10:14] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(mine, node, key, ct_node)
    reviewer.click("runAgain")
    assert reviewer.states()["Mine"] == "pending"
    assert np.array_equal(nodes.voxels(node, "Mine", ct_node), mine)
    assert not any(entry.is_changed for entry in reviewer.opened.listing.listed if entry.sources)


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_whole_review_survives_saving_and_reopening(user, tmp_path, mirrored):
    """Slicer reorders the slices of a left-handed volume when it reads it back."""
    ct = small_chest()
    ct = Volume(ct.array[::-1], GRID.crop((slice(23, -1, -1), slice(0, 64), slice(0, 72)))) if mirrored else ct
    node = nodes.add_volume(ct, "Saved")
    nodes.add_reference(node, ct.grid, {"GTV-1": ball(LARGE, 9), "gtv-2": ball(SMALL, 5)})
    user.choose("ct", "Saved")
    user.click("run")
    user.type("reviewer", 'Dr "A" <&>; 5%')
    user.click("accept")
    user.slide(+1)
    user.choose("reference", "Reference")
    user.tick_reference("gtv-2")
    before = user.rows(), user.rows("metrics"), [(entry.reviewer, entry.time) for entry in user.opened.listing.listed]

    user.save_and_reopen(tmp_path / "case.mrb")
    assert (user.rows(), user.rows("metrics"), [(e.reviewer, e.time) for e in user.opened.listing.listed]) == before
    assert not user.can_use("undo")
    user.click_row("Candidate 2")
    user.slide(-1)
    restored = sum(
        nodes.voxels(user.opened.segmentation_node, name, user.opened.ct_node) for name in ("GTVp", "Candidate 2")
    )
    assert np.array_equal(restored, slicer.util.arrayFromVolume(user.opened.ct_node) > 200)
    assert user.states()["GTVp"] == "accepted"


def test_a_scene_opened_beside_its_own_copy_keeps_both_reviews_apart(editor, tmp_path):
    before = snapshot(editor)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    editor.opened.ct_node.SetName("First")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), False)
    editor.wait()
    assert editor.opened.ct_node.GetName() == "CT"
    assert [node.GetDisplayVisibility() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")] == [0, 1]
    editor.click("reject")
    editor.choose("ct", "First")
    assert snapshot(editor) == before


def test_an_edit_made_while_the_module_was_closed_withdraws_the_acceptance(editor, application, ct_node):
    node = editor.opened.segmentation_node
    application.close_module()
    voxels = nodes.voxels(node, "GTVp", ct_node).astype(np.uint8)
    voxels[9] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, node, "Candidate_1", ct_node)
    application.open_module()
    editor.wait()
    assert editor.states()["GTVp draft"] == "pending"
    assert np.array_equal(nodes.voxels(node, "GTVp draft", ct_node), voxels)


def test_a_review_from_a_newer_release_is_refused_and_left_alone(editor, application):
    store, node = editor.opened.stored.node, editor.opened.segmentation_node
    application.close_module()
    newer = json.dumps(json.loads(store.GetParameter("record")) | {"format_version": 99})
    store.SetParameter("record", newer)
    application.open_module()
    editor.wait()
    assert "newer LungCancerSeg" in editor.text("notice")
    editor.click("run")
    assert store.GetParameter("record") == newer
    assert nodes.segment_names(node) == ["GTVp", "Candidate 2 (rejected)"]


def test_showing_a_reviewed_scan_opens_its_own_review(reviewer, ct_node):
    nodes.add_volume(OTHER_CHEST, "Other")
    reviewer.choose("ct", "Other")
    reviewer.click("run")
    others = reviewer.opened.segmentation_node
    slicer.util.setSliceViewerLayers(background=ct_node)
    reviewer.wait()
    assert reviewer.opened.ct_node is ct_node
    assert not others.GetDisplayVisibility()


def test_a_scene_with_two_reviews_reopens_on_the_one_that_was_shown(reviewer, tmp_path):
    nodes.add_volume(OTHER_CHEST, "Other")
    reviewer.choose("ct", "Other")
    reviewer.click("run")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    reviewer.wait()
    assert reviewer.opened.ct_node.GetName() == "Other"


def test_the_panel_that_reload_leaves_behind_opens_no_review(reviewer, application):
    logic = reviewer.logic
    application.widget.cleanup()
    slicer.util.setSliceViewerLayers(background=nodes.add_volume(OTHER_CHEST, "Other"))
    reviewer.wait()
    assert logic.current is None


def test_scrolling_the_panel_chooses_nothing(editor):
    editor.scroll_down_over("rating")
    assert editor.opened.listing.image.rating is None


def test_an_earlier_label_does_not_make_a_pending_contour_look_accepted(editor):
    """Segment Editor's undo restores names along with voxels."""
    editor.click("revert")
    editor.opened.segmentation_node.GetSegmentation().GetSegment("Candidate_1").SetName("GTVp")
    editor.wait()
    assert nodes.segment_names(editor.opened.segmentation_node)[0] == editor.rows()[0][0] == "GTVp draft"
