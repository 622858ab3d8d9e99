"""The brush, the eraser, Smooth and Fill holes, and what each correction shows of itself."""

import re
from typing import get_args

import numpy as np
import pytest
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from driving.user import User
from scipy.spatial.transform import Rotation
from standin import scripted_breath
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, small_chest

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.correcting import change_flash
from LungCancerSegLib.slicer_ui.correcting.gestures import Tool
from LungCancerSegLib.slicer_ui.correcting.prompt_marks import EXCLUDED, INCLUDED

pytestmark = pytest.mark.slow

BESIDE, FARTHER = (37.5, 6.0, -9.0), (37.5, 21.0, -9.0)
SIZES = r"[+−][\d.]+ cm³(, −[\d.]+ cm³)? on \d+ slices?"


def selected(user):
    (entry,) = user.opened.selected_entries
    return entry


def holds(user, point):
    grid = user.opened.listing.grid
    return bool(resample(selected(user).mask, grid, "nearest").array[*np.rint(grid.to_index(point)).astype(int)])


def tint_at(mouse, point):
    """A plus where the axial view is tinted green, a minus where it is red, and else nothing."""
    column, row = mouse.pixel(point)
    red, green, _blue = mouse.user.application.draw_axial_view()[row, column].astype(int)
    return "+" if green > red + 40 else "−" if red > green + 40 else ""


def width_of(user, colour):
    columns = np.flatnonzero((user.application.draw_axial_view() == colour).all(axis=-1).any(axis=0))
    return np.ptp(columns) if len(columns) else 0


def take_up(user, tool="brush", view="Red"):
    user.logic.use_tool(tool)
    user.wait()
    return ViewMouse(user, view)


@pytest.fixture(autouse=True)
def lasting_tint(monkeypatch):
    monkeypatch.setattr(change_flash, "_SHOWN_MS", 600_000)


@pytest.fixture
def mouse(reviewer):
    """With the brush, on the large lesion."""
    return take_up(reviewer)


def test_a_stroke_is_one_step_and_one_hand_edit(reviewer, mouse):
    first = selected(reviewer).mask
    mouse.drag([BESIDE, (37.5, 12, -9), FARTHER])
    entry = selected(reviewer)
    assert [holds(reviewer, point) for point in (FARTHER, (37.5, 21, -6), (43.5, 21, -9))] == [True, False, False]
    assert (entry.hand_edit_count, entry.prompts) == (1, ())
    in_scene = nodes.voxels(reviewer.opened.segmentation_node, entry.label, reviewer.opened.ct_node)
    assert np.array_equal(in_scene, resample(entry.mask, GRID, "nearest").array)
    reviewer.logic.undo()
    assert (selected(reviewer).mask, selected(reviewer).hand_edited) == (first, False)


@pytest.mark.parametrize(
    ("tool", "button", "key"), [("brush", "Right", "No"), ("brush", "Left", "Control"), ("eraser", "Left", "No")]
)
def test_erasing(reviewer, tool, button, key):
    mouse = take_up(reviewer, tool)
    zoom = mouse.node.GetFieldOfView()
    mouse.drag([(24, 0, -9), (24, 6, -9), (24, 12, -9)], button, key)
    assert (holds(reviewer, LARGE), holds(reviewer, (24, 6, -6)), mouse.node.GetFieldOfView()) == (False, True, zoom)
    assert re.fullmatch(r"−[\d.]+ cm³ on 1 slice", reviewer.logic.notice.text)


def test_the_wheel_scrolls_and_with_shift_sizes_the_circle(reviewer, mouse):
    tools, told = reviewer.logic.tools, []
    mouse.look_at(LARGE)
    mouse.move_to((200, 200))
    pixel_mm = mouse.node.GetFieldOfView()[0] / mouse.node.GetDimensions()[0]
    assert width_of(reviewer, INCLUDED) == pytest.approx(8 / pixel_mm, abs=3)
    reviewer.logic.changed.connect(lambda: told.append(tools.brush_mm))
    offset_mm = mouse.node.GetSliceOffset()
    mouse.turn_wheel(+2, "Shift")
    assert (told, mouse.node.GetSliceOffset(), "12 mm" in tools.hint) == ([10, 12], offset_mm, True)
    assert width_of(reviewer, INCLUDED) == pytest.approx(12 / pixel_mm, abs=3)
    mouse.turn_wheel(-1)
    assert (tools.brush_mm, abs(mouse.node.GetSliceOffset() - offset_mm)) == (12, pytest.approx(3))
    mouse.move_to((200, 201), "Control")
    assert width_of(reviewer, EXCLUDED) > 0 == width_of(reviewer, INCLUDED)
    mouse.interactor.InvokeEvent("LeaveEvent")
    assert width_of(reviewer, EXCLUDED) == 0
    tools.brush_mm = 500
    assert tools.brush_mm == 50


def test_the_stroke_shows_while_it_is_drawn_and_escape_gives_it_up(reviewer, mouse):
    mouse.look_at(BESIDE)
    mouse.hold([mouse.pixel(FARTHER), mouse.pixel(BESIDE)])
    assert (tint_at(mouse, FARTHER), holds(reviewer, FARTHER)) == ("+", False)
    reviewer.logic.leave_tools()
    mouse.release(mouse.pixel(BESIDE))
    assert (tint_at(mouse, FARTHER), holds(reviewer, FARTHER)) == ("", False)


@pytest.mark.parametrize("view", ["Red", "Green", "Yellow"])
@pytest.mark.parametrize("placing", ["oblique", "moved", "warped"])
def test_the_brush_and_its_tint_land_where_they_are_seen(user, ct_node, view, placing):
    if placing == "oblique":
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec((0.3, -0.2, 0.4)).as_matrix()
        user.logic.choose_ct(nodes.add_volume(small_chest(grid=Grid(GRID.shape, pose @ GRID.affine)), "Oblique"))
    else:
        ct_node.SetAndObserveTransformNodeID(
            (nodes.add_warp if placing == "warped" else nodes.add_linear_transform)().GetID()
        )
    mouse = take_up(user, view=view)
    mouse.look_at((0, 0, 0))
    x, y = mouse.pixel((0, 0, 0))
    mouse.drag_pixels([(x - 30, y - 10), (x, y), (x + 30, y + 10)])
    assert holds(user, (0, 0, 0))
    assert np.linalg.norm(selected(user).measurements.centre_lps_mm) < 2
    axial = ViewMouse(user)
    user.opened.segmentation_node.SetDisplayVisibility(False)
    axial.look_at((0, 0, 0))
    assert (tint_at(axial, (0, 0, 0)), tint_at(axial, (20, 25, 0))) == ("+", "")


def test_a_stroke_belongs_to_its_phase_and_the_igtv_follows(application, order):
    pairs = zip(scripted_breath.phases(4), scripted_breath.labels(4), strict=True)
    volumes = [nodes.add_volume(ct, f"Gated, {label}") for ct, label in pairs]
    user = User.at_panel(application)
    logic = user.logic
    logic.choose_ct(volumes[0])
    for act in (logic.run, logic.accept, logic.phases.carry, lambda: logic.phases.show(logic.phases.labels[2])):
        act()
        user.wait()
    point = np.add(selected(user).measurements.centre_lps_mm, (18, 0, 0))
    take_up(user).click(point)
    assert holds(user, point)
    logic.phases.show(logic.phases.labels[1])
    assert not holds(user, point)
    logic.phases.show_igtv()
    assert holds(user, point)
    logic.undo()
    assert (logic.phases.shown, logic.notice.text[0]) == (logic.phases.labels[2], "−")


def test_strokes_take_their_turn_among_clicks_that_wait(reviewer, mouse, order):
    logic = reviewer.logic
    order.write_text("hang")
    with reviewer.hurried():
        logic.correct(Click(BESIDE))
        mouse.click(BESIDE, "Right")
        mouse.click(FARTHER)
        assert (tint_at(mouse, FARTHER), selected(reviewer).hand_edited) == ("+", False)
        logic.undo()
        assert (tint_at(mouse, FARTHER), logic.smooth()) == ("", False)
        logic.correct(Click((10.5, 6, -9)))
        order.write_text("")
    assert [holds(reviewer, point) for point in (BESIDE, FARTHER, (10.5, 6, -9))] == [False, False, True]
    logic.undo()
    logic.undo()
    assert (holds(reviewer, BESIDE), selected(reviewer).hand_edited) == (True, False)


def test_a_double_click_leaves_no_dab_and_takes_nothing_else_back(reviewer, mouse):
    mouse.click(FARTHER)
    record = reviewer.opened.record
    for point in (BESIDE, LARGE):  # the second dab would change nothing
        reviewer.pause()
        mouse.double_click(point)
        assert (reviewer.opened.record.lesions, reviewer.logic.redo.why_not() != "") == (record.lesions, True)
        assert tint_at(mouse, BESIDE) == ""


def test_a_stroke_is_aimed_as_a_click_is(reviewer, mouse):
    logic, lesions = reviewer.logic, reviewer.opened.record.lesions
    mouse.click((-30, 35, -30))
    assert "Do it again to begin a new contour" in logic.notice.text
    mouse.click(SMALL)
    assert (selected(reviewer).key, reviewer.opened.record.lesions) == ("Candidate_2", lesions)
    logic.reject()
    logic.select(["Candidate_2"])
    take_up(reviewer).click(SMALL, "Right")
    assert "is rejected" in logic.notice.text
    assert (logic.smooth(), logic.fill_holes()) == (False, False)
    mouse.click(SMALL)
    assert [entry.state for entry in logic.candidates] == ["pending", "rejected", "pending"]


def test_a_distant_stroke_that_is_repeated_begins_a_contour(reviewer, mouse):
    before = [entry.mask for entry in reviewer.logic.candidates]
    for _ in range(2):
        reviewer.pause()
        mouse.click((-30, 35, -30))
    *earlier, added = reviewer.logic.candidates
    assert all(entry.mask is mask for entry, mask in zip(earlier, before, strict=True))
    assert (added.key, reviewer.opened.listing.origin(added)) == (selected(reviewer).key, "hand")


def test_a_contour_is_begun_by_hand_in_one_step(reviewer):
    logic, mouse = reviewer.logic, ViewMouse(reviewer)
    logic.start_contour("other", "brush")
    mouse.click(MISSED, "Right")
    assert "still empty" in logic.notice.text
    mouse.click(MISSED)
    entry = selected(reviewer)
    assert (entry.role, reviewer.opened.listing.origin(entry), logic.tools.new_role) == ("other", "hand", None)
    mouse.click(np.add(MISSED, (0, 0, 3)))
    assert (selected(reviewer).key, selected(reviewer).hand_edit_count) == (entry.key, 2)
    logic.undo()
    logic.undo()
    assert len(logic.candidates) == 2


def test_fill_holes_and_smooth_are_hand_edits_that_say_what_they_did(reviewer, mouse):
    logic, first = reviewer.logic, selected(reviewer).mask
    assert logic.fill_holes()
    assert (logic.notice.text, bool(logic.undo.why_not())) == ("The contour has no holes.", True)
    mouse.click(LARGE, "Right")
    logic.fill_holes()
    assert (same_voxels(selected(reviewer).mask, first), tint_at(mouse, LARGE)) == (True, "+")
    logic.tools.brush_mm = 1
    mouse.drag([LARGE, (45, 6, -9)])
    logic.accept()
    logic.select(["Candidate_1"])
    logic.smooth()
    assert re.fullmatch(rf"{SIZES}\. GTVp is pending again\.", logic.notice.text)
    assert (holds(reviewer, (43.5, 6, -9)), selected(reviewer).hand_edit_count) == (False, 4)


def test_every_kind_of_correction_shows_what_it_did(reviewer):
    logic, mouse, edge = reviewer.logic, ViewMouse(reviewer), (40.5, 6, -9)
    mouse.look_at(LARGE)
    node_count, told = slicer.mrmlScene.GetNumberOfNodes(), []
    for act in (lambda: logic.correct(Click(BESIDE)), logic.undo, logic.redo, logic.revert):
        act()
        reviewer.wait()
        mouse.look_at(LARGE)
        told.append((tint_at(mouse, edge), logic.notice.text))
    sizes = told[0][1][1:]
    assert told == [(sign, sign + sizes) for sign in "+−+−"]
    assert slicer.mrmlScene.GetNumberOfNodes() == node_count

    before_cm3 = selected(reviewer).measurements.volume_cm3
    for percent in (45, 42, 40):
        logic.set_threshold(percent)
    grown_cm3 = selected(reviewer).measurements.volume_cm3 - before_cm3
    assert float(logic.notice.text.split()[0]) == pytest.approx(grown_cm3, rel=0.05)
    logic.accept()
    logic.undo()
    assert logic.notice.text == "Candidate 1 is pending again."


def test_the_tint_goes_after_a_moment_and_stays_off_another_ct(reviewer, mouse, monkeypatch):
    mouse.click(FARTHER)
    first_ct = reviewer.logic.ct_node
    reviewer.logic.choose_ct(nodes.add_volume(small_chest([(SMALL, 8, 0.9)]), "Other"))
    reviewer.logic.choose_ct(first_ct)
    mouse.look_at(FARTHER)
    assert tint_at(mouse, FARTHER) == ""
    monkeypatch.setattr(change_flash, "_SHOWN_MS", 50)
    reviewer.logic.undo()
    reviewer.wait_until(lambda: not tint_at(mouse, FARTHER))


def test_a_warning_outlasts_the_clicks_that_follow_at_once(reviewer, order):
    logic = reviewer.logic
    logic.accept()
    logic.select(["Candidate_1"])
    order.write_text("hang")
    with reviewer.hurried():
        for point in (BESIDE, (10.5, 6, -9)):
            logic.correct(Click(point))
        order.write_text("")
    assert re.fullmatch(rf"{SIZES}\. GTVp is pending again\.", logic.notice.text)


def test_each_tool_has_a_short_hint(reviewer):
    logic, hints = reviewer.logic, []
    for tool in get_args(Tool):
        for begin in (logic.use_tool, lambda tool: logic.start_contour("node", tool)):
            begin(tool)
            hints.append(logic.tools.hint)
        logic.leave_tools()
    logic.tools.start_picking()
    assert all(0 < len(hint) <= 90 for hint in [*hints, logic.tools.hint])
    logic.leave_tools()
    assert logic.tools.hint == ""
