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
    return next(float(row[2]) for row in user.rows() if row[0] == label)


def is_visible(user, name):
    node = user.opened.segmentation_node
    return node.GetDisplayNode().GetSegmentVisibility(nodes.segment_id(node, name))


def test_a_run_lists_pending_segments_by_volume_and_shows_the_largest(reviewer, application, ct_node):
    assert [(row[0], row[1], row[4]) for row in reviewer.rows()] == [
        ("Candidate 1", "pending", "left"),
        ("Candidate 2", "pending", "right"),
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


def test_sorting_changes_the_order_of_rows_and_of_stepping(reviewer):
    reviewer.click_heading(2)
    assert [row[0] for row in reviewer.rows()] == ["Candidate 2", "Candidate 1"]
    assert reviewer.selected() == ["Candidate 1"]
    reviewer.click_heading(5)
    assert [row[0] for row in reviewer.rows()] == ["Candidate 1", "Candidate 2"]


def test_accepting_gives_a_name_and_terminology_that_slicer_knows(reviewer):
    reviewer.click("accept")
    reviewer.choose("role", "Node")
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


def test_a_typed_name_counts_without_enter_and_a_bad_one_stops_the_acceptance(reviewer):
    reviewer.type("contourName", "../<b>x", enter=False)
    reviewer.click("accept")
    assert "'../<b>x' is not a TG-263 name" in reviewer.text("notice")
    assert set(reviewer.states().values()) == {"pending"}
    reviewer.type("contourName", "GTVp^LUL", enter=False)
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
    tight = nodes.voxels(reviewer.opened.segmentation_node, "Candidate 1", ct_node)
    assert np.array_equal(tight, (small_chest().array > 280) & resample(ball(LARGE, 20), GRID, "nearest").array)
    assert reviewer.states()["Candidate 1"] == "pending"
    assert reviewer.logic.worker_pid is None
    reviewer.click("undo")
    assert reviewer.states()["GTVp"] == "accepted"
    assert reviewer.widget("threshold").value == 50


def test_a_hand_edit_refreshes_the_numbers_and_locks_the_slider(reviewer, ct_node):
    before = volume_of(reviewer, "Candidate 1")
    reviewer.click("accept")
    reviewer.click_row("GTVp")
    reviewer.click("edit")
    reviewer.paint(ball(LARGE, 6), erase=True)
    reviewer.return_to_panel()
    assert volume_of(reviewer, "Candidate 1") == pytest.approx(before - 0.9, abs=0.15)
    assert reviewer.states()["Candidate 1"] == "pending"
    assert not reviewer.can_use("threshold")
    edited = nodes.voxels(reviewer.opened.segmentation_node, "Candidate 1", ct_node)

    reviewer.click("revert")
    assert volume_of(reviewer, "Candidate 1") == before
    assert reviewer.can_use("threshold")
    reviewer.click("undo")
    assert np.array_equal(nodes.voxels(reviewer.opened.segmentation_node, "Candidate 1", ct_node), edited)


def test_one_click_adds_a_missed_lesion(reviewer):
    reviewer.click("pick")
    assert reviewer.text("notice") == "Click the lesion in a slice view. Esc cancels."
    reviewer.click_in_slice(nodes.ras(MISSED))
    assert reviewer.selected() == ["Candidate 3"]
    assert reviewer.opened.selected_entries[0].measurements.centre_lps_mm == pytest.approx(MISSED, abs=0.5)
    assert not reviewer.widget("pick").checked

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
        assert not reviewer.widget("pick").checked
    reviewer.click_in_slice(nodes.ras(MISSED))
    assert len(reviewer.logic.candidates) == 2


def test_a_lesion_can_be_drawn_without_any_run(user):
    user.click("draw")
    user.return_to_panel()
    user.click("show3d")
    user.click("accept")
    assert "is empty" in user.text("notice")
    user.click("edit")
    user.paint(ball(MISSED, 9))
    user.return_to_panel()
    user.click("accept")
    assert user.rows()[0][:3] == ["GTVp", "accepted", f"{ball(MISSED, 9).array.sum() * GRID.voxel_volume_cm3:.1f}"]


def test_undoing_the_first_stroke_empties_the_segment(user, ct_node):
    user.click("draw")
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
    assert ([row[5].endswith("⚠") for row in user.rows()], user.text("warnings")) == ([False, True], "")
    user.click_row("Candidate 2")
    assert user.text("warnings") == "Candidate 2 may leak."
