"""The strip of slices at the edge of the axial view."""

import numpy as np
import pytest
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from standin.scripted_model import GRID, LARGE

from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.correcting.strip_picture import CHANGED, COVERED, UNSEEN

pytestmark = pytest.mark.slow

BESIDE = (37.5, 6.0, -9.0)


def pixels_in(user, colour):
    return int((user.application.draw_axial_view() == colour).all(axis=-1).sum())


def cell(mouse, index):
    return 14, mouse.widget.height - 1 - round(mouse.user.logic.strip.picture.height_of(index))


def shown_slice(mouse):
    return round(GRID.to_index((0, 0, mouse.node.GetSliceOffset()))[0])


@pytest.fixture
def mouse(reviewer):
    """On slice 9 of the large lesion, after a click there that has changed its neighbours too."""
    mouse = ViewMouse(reviewer)
    mouse.look_at(LARGE)
    reviewer.logic.correct(Click(BESIDE))
    reviewer.wait()
    return mouse


def test_it_marks_what_is_covered_what_changed_and_what_is_unseen(reviewer, mouse):
    strip = reviewer.logic.strip
    assert strip.marks.covered == set(range(6, 13))
    assert {8, 9, 10} <= strip.marks.changed == strip.marks.unseen | {9}
    assert all(pixels_in(reviewer, colour) for colour in (COVERED, CHANGED, UNSEEN))
    for index in sorted(strip.marks.unseen):
        mouse.drag_pixels([cell(mouse, index)])
    assert (strip.marks.unseen, pixels_in(reviewer, UNSEEN)) == (set(), 0)


def test_each_contour_keeps_its_own_marks(reviewer, mouse):
    logic, unseen = reviewer.logic, reviewer.logic.strip.marks.unseen
    logic.select(["Candidate_2"])
    reviewer.wait()
    assert (logic.strip.marks.changed, 16 in logic.strip.marks.covered) == (set(), True)
    logic.select(["Candidate_1", "Candidate_2"])
    reviewer.wait()
    assert pixels_in(reviewer, COVERED) == 0
    logic.select(["Candidate_1"])
    reviewer.wait()
    assert logic.strip.marks.unseen == unseen


@pytest.mark.parametrize("tool", [None, "click", "brush", "box", "pick"])
def test_clicking_or_dragging_on_it_goes_there_and_corrects_nothing(reviewer, mouse, tool):
    logic, record, size = reviewer.logic, reviewer.opened.record, mouse.node.GetDimensions()
    logic.tools.start_picking() if tool == "pick" else logic.use_tool(tool)
    mouse.drag_pixels([cell(mouse, 11)])
    assert shown_slice(mouse) == 11
    mouse.drag_pixels([cell(mouse, 11)], press=mouse.SECOND_PRESS)
    mouse.drag_pixels([cell(mouse, 7)], "Right")
    assert (shown_slice(mouse), mouse.node.GetDimensions()) == (11, size)
    mouse.drag_pixels([cell(mouse, 10), (200, cell(mouse, 6)[1])])
    assert shown_slice(mouse) == 6
    assert (reviewer.opened.record.lesions, logic.notice.tone) == (record.lesions, "plain")
    assert (logic.tools.tool, logic.tools.is_picking) == (None if tool == "pick" else tool, tool == "pick")


def test_a_stroke_passes_over_it(reviewer, mouse):
    reviewer.logic.use_tool("brush")
    mouse.drag_pixels([mouse.pixel(LARGE), cell(mouse, 11), cell(mouse, 12)])
    assert (shown_slice(mouse), reviewer.opened.selected_entry().hand_edit_count) == (9, 1)


def test_the_legend_shows_while_the_mouse_is_over_it_until_a_click(reviewer, mouse):
    plain = pixels_in(reviewer, CHANGED)
    mouse.move_to(cell(mouse, 9))
    assert pixels_in(reviewer, CHANGED) > plain
    mouse.move_to((200, 200))
    assert pixels_in(reviewer, CHANGED) == plain
    mouse.drag_pixels([cell(mouse, 9)])
    assert pixels_in(reviewer, CHANGED) == plain


def test_any_axial_view_counts_as_looking_and_no_other(reviewer, mouse):
    other = ViewMouse(reviewer, "Green")
    other.look_at(GRID.to_lps((10, 36, 52)))
    reviewer.wait()
    assert 10 in reviewer.logic.strip.marks.unseen
    other.node.SetOrientation("Axial")
    other.look_at(GRID.to_lps((10, 36, 52)))
    reviewer.wait()
    other.node.SetOrientationToDefault()
    assert (10 in reviewer.logic.strip.marks.unseen, shown_slice(mouse)) == (False, 9)


@pytest.mark.parametrize("add_transform", [nodes.add_linear_transform, nodes.add_warp])
def test_it_goes_to_the_cts_own_slice_under_a_transform(reviewer, mouse, ct_node, add_transform):
    ct_node.SetAndObserveTransformNodeID(add_transform().GetID())
    mouse.look_at(LARGE)
    reviewer.wait()
    mouse.drag_pixels([cell(mouse, 10)])
    assert mouse.node.GetSliceOffset() == pytest.approx(mouse.world(np.add(LARGE, (4, 0, 3)))[2], abs=0.5)
    assert 10 not in reviewer.logic.strip.marks.unseen


def test_it_is_shown_only_with_the_panel_and_its_review(reviewer, mouse):
    at = cell(mouse, 11)
    reviewer.go_to("Data")
    mouse.drag_pixels([at])
    assert (pixels_in(reviewer, COVERED), shown_slice(mouse)) == (0, 9)
    reviewer.return_to_panel()
    assert pixels_in(reviewer, UNSEEN) > 0
    slicer.mrmlScene.Clear(0)
    reviewer.wait()
    assert reviewer.logic.strip.picture is None


def test_accepting_tells_of_changed_slices_that_were_not_looked_at(reviewer, mouse):
    count = len(reviewer.logic.strip.marks.unseen)
    reviewer.click("accept")
    assert f"GTVp is accepted. Changed slices not looked at: {count}." in reviewer.text("notice")
    reviewer.click("accept")
    assert "not looked at" not in reviewer.logic.notice.text
