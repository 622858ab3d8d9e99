from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from driving import nodes
from driving.mouse import ViewMouse
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, scripted_result, small_chest

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.resample import resample


def view_centre(application):
    return [
        slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceToRAS().GetElement(axis, 3) for axis in range(3)
    ]


def volume_of(user, label):
    return next(float(row[2].removesuffix(" cm³")) for row in user.rows() if row[0] == label)


def is_visible(user, name):
    node = user.opened.segmentation_node
    return node.GetDisplayNode().GetSegmentVisibility(nodes.segment_id(node, name))


def test_a_run_lists_pending_segments_by_volume_and_shows_one(reviewer, application, ct_node):
    assert [(row[0], row[1], row[3].split()[0]) for row in reviewer.rows()] == [
        ("Candidate 1", "To review", "Left"),
        ("Candidate 2", "To review", "Right"),
    ]
    both = sum(
        nodes.voxels(reviewer.opened.segmentation_node, name, ct_node) for name in ("Candidate 1", "Candidate 2")
    )
    assert np.array_equal(both, small_chest().array > 200)
    assert view_centre(application) == pytest.approx(nodes.ras(LARGE), abs=0.1)
    assert "auto (scripted)" in reviewer.text("origin")
    assert "Hidden specks under 0.05 cm³: 2" in reviewer.text("origin")
    assert not reviewer.can_use("export")

    reviewer.click_row("Candidate 2")
    assert view_centre(application) == pytest.approx(nodes.ras(SMALL), abs=0.1)


def test_keys_decide_advance_and_undo(reviewer):
    reviewer.press("A")
    assert reviewer.selected() == ["Candidate 2"]
    reviewer.press("X")
    assert reviewer.states() == {"GTVp": "accepted", "Candidate 2": "rejected"}
    assert reviewer.selected() == ["Candidate 2"]
    reviewer.press("P")
    assert not is_visible(reviewer, "Candidate 2 (rejected)")
    reviewer.press("N")
    assert is_visible(reviewer, "Candidate 2 (rejected)")
    reviewer.press("P")
    reviewer.press("Z")
    reviewer.press("Z")
    assert reviewer.states() == {"Candidate 1": "pending", "Candidate 2": "pending"}
    assert not reviewer.can_use("undo")
    reviewer.press("Y")
    assert nodes.segment_names(reviewer.opened.segmentation_node) == ["GTVp", "Candidate 2"]


def test_keys_do_nothing_while_typing_or_in_another_module(reviewer, application):
    reviewer.type("reviewer", "Max Axa")
    application.select_module("Data")
    reviewer.press("A")
    reviewer.return_to_panel()
    assert set(reviewer.states().values()) == {"pending"}
    reviewer.click("accept")
    assert reviewer.opened.listing.listed[0].reviewer == "Max Axa"


def test_the_most_likely_is_selected_first_and_rows_keep_their_places_and_names(user):
    run = scripted_result(Scan(small_chest()))
    large, small = run.candidates
    run = replace(run, candidates=(replace(large, confidence=0.6), replace(small, confidence=0.95)))
    user.logic._searches._arrived(user.opened, user.opened.ct_key, lambda: None, run)
    assert user.selected() == ["Candidate 2"]
    user.click("accept")
    user.logic._scene.change(lambda opened: opened.review.edit("Candidate_2", ball(SMALL, 16)))
    user.click("pick")
    user.click_in_slice(nodes.ras(MISSED))
    assert list(user.states()) == ["Candidate 1", "GTVp draft", "Candidate 3"]
    assert user.logic.candidates[0].label == "GTVp draft"


def test_control_z_and_control_y_undo_and_redo(reviewer, application):
    reviewer.click("accept")
    for key, name in (("Z", "Candidate 1"), ("Y", "GTVp")):
        application.press_in_axial_view(key, with_control=True)
        reviewer.wait()
        assert reviewer.rows()[0][0] == name


def test_accepting_gives_a_name_and_terminology_that_slicer_knows(reviewer):
    reviewer.click("accept")
    reviewer.click("nodeRole")
    reviewer.click("accept")
    assert reviewer.states() == {"GTVp": "accepted", "GTVn1": "accepted"}
    segmentation, described = reviewer.opened.segmentation_node.GetSegmentation(), []
    for key in segmentation.GetSegmentIDs():
        entry = slicer.vtkSlicerTerminologyEntry()
        assert slicer.modules.terminologies.logic().DeserializeTerminologyEntry(
            segmentation.GetSegment(key).GetTerminology(), entry
        )
        parts = (entry.GetTypeObject(), entry.GetRegionObject(), entry.GetRegionModifierObject())
        described.append([part.GetCodeMeaning() for part in parts])
    assert described[0] == ["Neoplasm, Primary", "Lung", "Left"]
    assert described[1][:2] == ["Neoplasm, Secondary", "Lymph node"]


def test_a_name_must_be_valid_and_shows_at_once(reviewer):
    reviewer.rename("../<b>x")
    assert "'../<b>x' is not a TG-263 name" in reviewer.text("notice")
    reviewer.rename("")
    assert reviewer.selected() == ["Candidate 1"]
    reviewer.rename("GTVp^LUL")
    assert reviewer.selected() == ["GTVp^LUL draft"]
    reviewer.click("accept")
    assert reviewer.states()["GTVp^LUL"] == "accepted"


def test_a_rename_in_slicer_is_taken_over_only_if_it_is_valid(reviewer):
    reviewer.click("accept")
    segment = reviewer.opened.segmentation_node.GetSegmentation().GetNthSegment(0)
    segment.SetName("GTVp_7000")
    reviewer.wait()
    segment.SetName("my tumour")
    reviewer.wait()
    assert segment.GetName() == reviewer.rows()[0][0] == "GTVp_7000"
    assert "TG-263" in reviewer.text("notice")


def test_the_slider_redraws_without_the_worker_and_withdraws_the_acceptance(reviewer, ct_node):
    reviewer.click("accept")
    reviewer.click_row("GTVp")
    reviewer.logic.stop_worker()
    reviewer.slide(+2)
    tight = nodes.voxels(reviewer.opened.segmentation_node, "GTVp draft", ct_node)
    assert np.array_equal(tight, (small_chest().array > 280) & resample(ball(LARGE, 20), GRID, "nearest").array)
    assert reviewer.states()["GTVp draft"] == "pending"
    assert reviewer.logic.worker_pid is None
    reviewer.click("undo")
    assert reviewer.states()["GTVp"] == "accepted"
    assert reviewer.widget("threshold").value == -50


def test_a_hand_edit_refreshes_the_numbers_and_locks_the_slider(reviewer, ct_node):
    before = volume_of(reviewer, "Candidate 1")
    reviewer.click("accept")
    reviewer.click_row("GTVp")
    reviewer.click("edit")
    reviewer.paint(ball(LARGE, 6), erase=True)
    reviewer.return_to_panel()
    assert volume_of(reviewer, "GTVp draft") == pytest.approx(before - 0.9, abs=0.15)
    assert reviewer.states()["GTVp draft"] == "pending"
    assert not reviewer.can_use("threshold")
    edited = nodes.voxels(reviewer.opened.segmentation_node, "GTVp draft", ct_node)

    reviewer.click("revert")
    assert volume_of(reviewer, "GTVp draft") == before
    assert reviewer.can_use("threshold")
    reviewer.click("undo")
    assert np.array_equal(nodes.voxels(reviewer.opened.segmentation_node, "GTVp draft", ct_node), edited)


def test_one_click_adds_a_missed_lesion(reviewer):
    reviewer.click("pick")
    assert reviewer.text("hint").startswith("Click the lesion")
    reviewer.click_in_slice(nodes.ras(MISSED))
    assert reviewer.selected() == ["Candidate 3"]
    assert reviewer.opened.selected_entries[0].measurements.centre_lps_mm == pytest.approx(MISSED, abs=0.5)
    assert not reviewer.logic.tools.is_picking

    for point, answer in ((MISSED, "already listed"), ((0, -30, 21), "sees no lesion")):
        reviewer.click("pick")
        reviewer.click_in_slice(nodes.ras(point))
        assert answer in reviewer.text("notice")
    assert len(reviewer.rows()) == 3


def test_turning_to_something_else_ends_the_wait_for_a_click(reviewer):
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    for turn_away in (
        lambda: interaction.SetCurrentInteractionMode(interaction.AdjustWindowLevel),
        lambda: ViewMouse(reviewer).click(MISSED, "Right"),
        lambda: reviewer.go_to("Data"),
    ):
        reviewer.click("pick")
        turn_away()
        assert not reviewer.logic.tools.is_picking
    reviewer.click_in_slice(nodes.ras(MISSED))
    assert len(reviewer.logic.candidates) == 2


def test_a_lesion_can_be_drawn_without_any_run(user):
    user.act(user.logic.draw)
    user.return_to_panel()
    user.click("show3d")
    user.click("accept")
    assert "is empty" in user.text("notice")
    user.click("edit")
    user.paint(ball(MISSED, 9))
    user.return_to_panel()
    user.click("accept")
    assert user.rows()[0][:3] == ["GTVp", "Accepted", f"{ball(MISSED, 9).array.sum() * GRID.voxel_volume_cm3:.1f} cm³"]


def test_undoing_the_first_stroke_empties_the_segment(user, ct_node):
    user.act(user.logic.draw)
    user.paint(ball(MISSED, 1))
    user.return_to_panel()
    user.click("show3d")
    user.click("undo")
    assert not nodes.voxels(user.opened.segmentation_node, "Candidate 1", ct_node).any()
    user.click("redo")
    assert nodes.voxels(user.opened.segmentation_node, "Candidate 1", ct_node).sum() == 1


def test_merging_joins_two_segments_and_can_be_undone(reviewer, ct_node):
    reviewer.click_row("Candidate 2", add=True)
    reviewer.click("merge")
    node = reviewer.opened.segmentation_node
    assert nodes.segment_names(node) == ["Candidate 1"]
    assert np.array_equal(nodes.voxels(node, "Candidate 1", ct_node), small_chest().array > 200)
    reviewer.click("undo")
    assert nodes.segment_names(node) == ["Candidate 1", "Candidate 2"]


def test_no_candidate_does_not_read_as_no_tumour(user):
    nodes.add_volume(small_chest([(MISSED, 5, 0.4)]), "Clear")
    user.choose("ct", "Clear")
    user.click("run")
    assert "does not mean that there is no tumour" in user.text("warnings")
    assert user.can_use("pick")


def test_the_view_buttons_set_window_fill_and_surface(reviewer, ct_node):
    display, node = ct_node.GetDisplayNode(), reviewer.opened.segmentation_node
    assert (display.GetWindow(), display.GetLevel()) == (1600, -600)
    reviewer.click("mediastinum")
    assert (display.GetWindow(), display.GetLevel()) == (400, 20)
    reviewer.press("L")
    assert display.GetWindow() == 1600
    reviewer.click("outline")
    assert node.GetDisplayNode().GetVisibility2DFill()

    def surface_points():
        surface = vtk.vtkPolyData()
        node.GetClosedSurfaceRepresentation("Candidate_1", surface)
        return surface.GetNumberOfPoints()

    reviewer.click("show3d")
    before = surface_points()
    reviewer.slide(+2)
    assert 0 < surface_points() < before
    assert not reviewer.opened.listing.listed[1].is_changed


def test_a_doubt_marks_its_row_and_is_shown_while_that_row_is_selected(user):
    run = scripted_result(Scan(small_chest()))
    large, small = run.candidates
    doubted = replace(small, doubts=(Caution("possible_leak", "{subject} may leak."),))
    user.logic._scene.change(lambda opened: opened.review.add_run(replace(run, candidates=(large, doubted))))
    assert ([row[5] for row in user.rows()], user.text("warnings")) == (["", "May leak"], "")
    user.click_in_row("candidates", 1, "rowLink")
    assert user.text("warnings") == "Candidate 2 may leak."
