"""Nothing that is done in Segment Editor harms another contour, or takes back what was done in the panel."""

import numpy as np
import pytest
import slicer
from driving import nodes
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.review.listing import REJECTED_COLOUR
from LungCancerSegLib.review.naming import accepted_colour

pytestmark = pytest.mark.slow

MODES = slicer.vtkMRMLSegmentEditorNode


def by_the_toolbar(user, segmentation, key):
    user.go_to("SegmentEditor")
    editor = user.application.editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(slicer.util.getNode("CT"))
    editor.setCurrentSegmentID(key)


def open_editor(user, route):
    if route == "our button":
        user.click("edit")
    else:
        by_the_toolbar(user, user.opened.segmentation_node, user.opened.selected[0])


ROUTES = pytest.mark.parametrize("route", ["our button", "the toolbar"])


def test_colours_and_terminology_follow_decisions_once_the_editor_has_been_opened(reviewer):
    reviewer.click("edit")
    reviewer.return_to_panel()
    segment = reviewer.opened.segmentation_node.GetSegmentation().GetSegment("Candidate_1")
    reviewer.click("accept")
    assert segment.GetColor() == pytest.approx(accepted_colour("primary", "GTVp", 1), abs=0.01)
    assert "Neoplasm, Primary" in segment.GetTerminology()
    reviewer.click_row("GTVp")
    reviewer.click("reject")
    assert segment.GetColor() == pytest.approx(REJECTED_COLOUR, abs=0.01)


@ROUTES
def test_painting_over_an_accepted_contour_leaves_it_whole(reviewer, ct_node, route):
    reviewer.click("accept")
    node = reviewer.opened.segmentation_node
    before = nodes.voxels(node, "GTVp", ct_node)
    open_editor(reviewer, route)
    reviewer.paint(ball(LARGE, 6))
    reviewer.return_to_panel()
    assert reviewer.states() == {"GTVp": "accepted", "Candidate 2": "pending"}
    assert np.array_equal(nodes.voxels(node, "GTVp", ct_node), before)
    assert (nodes.voxels(node, "Candidate 2", ct_node) & before).any()


def test_a_saved_review_is_protected_although_the_panel_was_never_opened(reviewer, application, tmp_path):
    reviewer.click("accept")
    application.save_scene(tmp_path / "case.mrb")
    application.reset()
    application.load_scene(tmp_path / "case.mrb")
    reviewer.waits = False
    node, ct_node = slicer.util.getNode("CT tumours"), slicer.util.getNode("CT")
    before = nodes.voxels(node, "GTVp", ct_node)
    by_the_toolbar(reviewer, node, "Candidate_2")
    reviewer.paint(ball(LARGE, 6))
    assert np.array_equal(nodes.voxels(node, "GTVp", ct_node), before)


def test_other_segmentations_keep_the_users_own_overwrite_mode(reviewer, application, ct_node):
    other = nodes.add_reference(ct_node, GRID, {"Lung": ball(SMALL, 9)})
    by_the_toolbar(reviewer, other, nodes.segment_id(other, "Lung"))
    settings = application.editor.mrmlSegmentEditorNode()
    assert settings.GetOverwriteMode() == MODES.OverwriteAllSegments
    settings.SetOverwriteMode(MODES.OverwriteVisibleSegments)
    reviewer.return_to_panel()
    reviewer.click("edit")
    assert settings.GetOverwriteMode() == MODES.OverwriteNone
    application.editor.setSegmentationNode(other)
    assert settings.GetOverwriteMode() == MODES.OverwriteVisibleSegments


@ROUTES
def test_the_editors_undo_stops_at_what_the_panel_has_done(reviewer, route):
    open_editor(reviewer, route)
    reviewer.paint(ball(LARGE, 4), erase=True)
    reviewer.return_to_panel()
    reviewer.click("accept")
    reviewer.click("pick")
    reviewer.click_in_slice(nodes.ras(MISSED))
    before = reviewer.rows()
    open_editor(reviewer, route)
    reviewer.paint(ball(MISSED, 9))
    assert [reviewer.in_editor("undo") for _ in range(3)] == [True, False, False]
    reviewer.return_to_panel()
    assert reviewer.rows() == before
    assert len(before) == 3


def test_undoing_every_stroke_gives_the_acceptance_back_and_redo_still_works(reviewer, ct_node):
    reviewer.go_to("Data")  # from now on, Slicer rounds the colours that an Undo restores
    reviewer.return_to_panel()
    reviewer.click("accept")
    reviewer.click_row("GTVp")
    reviewer.click("edit")
    node = reviewer.opened.segmentation_node
    reviewer.paint(ball(LARGE, 4), erase=True)
    reviewer.paint(ball(MISSED, 4))
    edited = nodes.voxels(node, "GTVp", ct_node)
    assert node.GetSegmentation().GetSegment("Candidate_1").GetColor() != pytest.approx(
        accepted_colour("primary", "GTVp", 1), abs=0.01
    )
    assert [reviewer.in_editor("undo"), reviewer.in_editor("undo")] == [True, True]
    assert (reviewer.logic.candidates[0].state, reviewer.logic.candidates[0].provenance) == ("accepted", "accepted")
    assert [reviewer.in_editor("redo"), reviewer.in_editor("redo")] == [True, True]
    reviewer.return_to_panel()
    assert reviewer.logic.candidates[0].state == "pending"
    assert np.array_equal(nodes.voxels(node, "GTVp draft", ct_node), edited)


def test_a_colour_that_slicer_has_rounded_is_left_alone(reviewer):
    reviewer.click("edit")
    reviewer.paint(ball(LARGE, 4), erase=True)
    segment = reviewer.opened.segmentation_node.GetSegmentation().GetSegment("Candidate_1")
    rounded = tuple(round(share * 65535) / 65535 for share in segment.GetColor())
    segment.SetColor(*rounded)
    reviewer.paint(ball(MISSED, 4))
    assert segment.GetColor() == rounded


def test_a_contour_that_undo_has_emptied_can_be_shown_in_3d(user):
    user.act(user.logic.draw)
    user.paint(ball(MISSED, 5))
    user.return_to_panel()
    user.click("undo")
    user.click("show3d")
    assert user.widget("show3d").checked


@pytest.fixture
def second_review(reviewer):
    """The first review has been in the editor, and the second is open."""
    reviewer.click("edit")
    reviewer.return_to_panel()
    nodes.add_volume(small_chest([(MISSED, 8, 0.9)]), "Other")
    reviewer.choose("ct", "Other")
    reviewer.click("run")
    return reviewer


def test_deleting_one_reviews_segmentation_stays_on_its_ct(second_review):
    second_review.click("edit")
    second_review.return_to_panel()
    slicer.mrmlScene.RemoveNode(second_review.opened.segmentation_node)
    second_review.wait()
    assert second_review.opened.ct_node.GetName() == nodes.in_axial_view().GetName() == "Other"
    second_review.click("undo")
    assert second_review.states() == {"Candidate 1": "pending"}


def test_the_editor_is_not_left_on_the_contours_of_a_ct_that_is_not_shown(second_review, application):
    second_review.go_to("SegmentEditor")
    assert application.editor.segmentationNode() is second_review.opened.segmentation_node
    assert nodes.in_axial_view().GetName() == second_review.opened.ct_node.GetName() == "Other"
