"""Correcting contours with the mouse, one prompt at a time."""

import json
import re
import zipfile

import numpy as np
import pytest
import slicer
from driving import nodes
from driving.mouse import SAMPLE_CLICKS, ViewMouse
from driving.user import User
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.analysis.contours import overlaps, same_voxels
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.correcting import prompt_marks

pytestmark = pytest.mark.slow

BESIDE, WITHIN = (37.5, 6.0, -9.0), (16.5, 6.0, -9.0)


def selected(user):
    (entry,) = user.opened.selected_entries
    return entry


def holds(mask, point):
    return bool(resample(mask, GRID, "nearest").array[tuple(np.rint(GRID.to_index(point)).astype(int))])


def in_scene(user):
    node, ct_node = user.opened.segmentation_node, user.opened.ct_node
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, selected(user).key, ct_node) > 0


def pixels_in(user, colour):
    return int((user.application.draw_axial_view() == colour).all(axis=-1).sum())


def ring(centre, radius_mm, across, up):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)[:, None]
    return centre + radius_mm * (np.cos(angles) * across + np.sin(angles) * up)


@pytest.fixture
def mouse(reviewer):
    """In the axial view, correcting the large lesion."""
    reviewer.press("C")
    return ViewMouse(reviewer)


def test_clicks_include_and_exclude_until_escape_and_each_is_one_step(reviewer, mouse):
    first = selected(reviewer).mask
    mouse.click(BESIDE)
    grown = selected(reviewer).mask
    mouse.click(WITHIN, "Right")
    assert [holds(mask, BESIDE) for mask in (first, grown, selected(reviewer).mask)] == [False, True, True]
    assert [holds(mask, WITHIN) for mask in (first, grown, selected(reviewer).mask)] == [True, True, False]
    assert np.array_equal(in_scene(reviewer), resample(selected(reviewer).mask, GRID, "nearest").array)
    mouse.scroll()
    offset_mm = mouse.node.GetSliceOffset()
    reviewer.press("Z")
    assert (selected(reviewer).mask, mouse.node.GetSliceOffset()) == (grown, offset_mm)
    reviewer.press("Escape")
    mouse.click(MISSED)
    assert (selected(reviewer).mask, reviewer.text("hint")) == (grown, "")


def test_a_drag_is_a_stroke_and_a_modifier_excludes(reviewer, mouse):
    mouse.drag([BESIDE, (37.5, 30, -9), (90, 30, -9)])
    assert holds(selected(reviewer).mask, (37.5, 21, -9))
    mouse.drag([(24, 0, -9), (24, 12, -9)], key="Control")
    mouse.click(WITHIN, key="Alt")
    assert not any(holds(selected(reviewer).mask, point) for point in (LARGE, WITHIN))


def test_a_shaky_click_and_a_fast_second_click_elsewhere_are_clicks(reviewer, mouse):
    mouse.look_at(BESIDE)
    x, y = mouse.pixel(BESIDE)
    mouse.drag_pixels([(x, y), (x + 2, y), (x + 2, y + 2)])
    mouse.click(WITHIN, "Right", is_second=True)
    mouse.click((24, 19.5, -9), is_second=True)
    assert [(type(each), each.include) for each in selected(reviewer).prompts] == [
        (Click, True),
        (Click, False),
        (Click, True),
    ]


def test_scrolling_zooming_and_panning_work_as_usual(reviewer, mouse):
    def changes(read, act):
        before = read()
        act()
        return read() != before

    drag = [(100, 100), (110, 130), (120, 160)]
    assert changes(mouse.node.GetSliceOffset, mouse.scroll)
    assert changes(mouse.node.GetFieldOfView, lambda: mouse.scroll(with_control=True))
    assert changes(mouse.node.GetFieldOfView, lambda: mouse.drag_pixels(drag, "Right"))
    assert changes(mouse.node.GetXYZOrigin, lambda: mouse.drag_pixels(drag, "Middle"))
    assert changes(mouse.node.GetXYZOrigin, lambda: mouse.drag_pixels(drag, key="Shift"))
    assert (selected(reviewer).prompts, reviewer.logic.tools.tool) == ((), "click")
    assert not changes(mouse.node.GetFieldOfView, lambda: mouse.click(WITHIN, "Right"))


def test_marks_show_on_their_own_slice_and_follow_undo_and_selection(reviewer, mouse):
    mouse.click(BESIDE)
    mouse.click(WITHIN, "Right")
    assert min(pixels_in(reviewer, prompt_marks.INCLUDED), pixels_in(reviewer, prompt_marks.EXCLUDED)) > 0
    mouse.scroll()
    assert pixels_in(reviewer, prompt_marks.INCLUDED) == 0
    mouse.look_at(WITHIN)
    reviewer.press("Z")
    assert pixels_in(reviewer, prompt_marks.EXCLUDED) == 0 < pixels_in(reviewer, prompt_marks.INCLUDED)
    reviewer.press("Y")
    assert pixels_in(reviewer, prompt_marks.EXCLUDED) > 0
    reviewer.click_row("Candidate 2")
    mouse.look_at(WITHIN)
    assert pixels_in(reviewer, prompt_marks.INCLUDED) == 0


def test_prompts_are_saved_with_the_review_and_leave_no_nodes(reviewer, tmp_path):
    before = {node.GetID() for node in slicer.mrmlScene.GetNodes()}
    reviewer.press("C")
    ViewMouse(reviewer).click(BESIDE)
    assert {node.GetID() for node in slicer.mrmlScene.GetNodes()} == before
    prompts = selected(reviewer).prompts
    reviewer.save_and_reopen(tmp_path / "case.mrb")
    assert not any(".mrk" in name for name in zipfile.ZipFile(tmp_path / "case.mrb").namelist())
    assert selected(reviewer).prompts == prompts
    reviewer.press("C")
    ViewMouse(reviewer).look_at(BESIDE)
    assert pixels_in(reviewer, prompt_marks.INCLUDED) > 0
    reviewer.click("accept")
    assert reviewer.logic.tools.tool is None
    reviewer.click("reject")
    reviewer.logic.export(tmp_path)
    reviewer.wait()
    assert json.loads(next(tmp_path.glob("*/review.json")).read_text())["corrections"]["prompts"] == 1


@pytest.mark.parametrize("view", ["Red", "Green", "Yellow", "oblique"])
def test_an_outline_is_kept_as_drawn_in_any_view(reviewer, view):
    reviewer.press("D")
    mouse = ViewMouse(reviewer, "Red" if view == "oblique" else view)
    if view == "oblique":
        mouse.node.SetSliceToRASByNTP(0, 0.6, 0.8, 1, 0, 0, *nodes.ras(LARGE), 0)
    across, up = (nodes.ras(axis) for axis in slicer.util.arrayFromVTKMatrix(mouse.node.GetSliceToRAS())[:3, :2].T)
    centre = np.add(LARGE, 9 * np.array(across))
    mouse.drag(ring(centre, 9, np.array(across), np.array(up)))
    mouse.node.SetOrientationToDefault()
    mask = selected(reviewer).mask
    assert holds(mask, centre + 6 * np.array(across))
    assert not holds(mask, centre - 15 * np.array(across))


def test_boxes_from_two_views_hold_the_contour_and_refuse_a_click_outside(reviewer):
    reviewer.click("boxTool")
    mouse = ViewMouse(reviewer)
    mouse.drag([(17.2, -9, -9), (29.2, 21, -9)])
    ViewMouse(reviewer, "Green").drag([(5, 6, -13.5), (45, 6, -4.5)])
    corners = selected(reviewer).mask.grid.corners_lps_mm
    assert [*corners.min(axis=0)[::2], *corners.max(axis=0)[::2]] == pytest.approx([18, -12, 28.5, -6])
    mouse.look_at(LARGE)
    assert pixels_in(reviewer, prompt_marks.DRAWN) > 100
    reviewer.press("C")
    mouse.click(BESIDE)
    assert "outside the box" in reviewer.text("notice")
    assert len(selected(reviewer).prompts) == 2


def test_a_split_lists_the_other_part_which_stays_on_its_side(reviewer):
    whole = selected(reviewer).measurements.volume_cm3
    reviewer.click("splitTool")
    mouse = ViewMouse(reviewer)
    mouse.drag([(27.7, -9, -9), (27.7, 21, -9)])
    kept, part = (reviewer.opened.listing.entry(f"Candidate_{number}") for number in (1, 3))
    assert kept.measurements.volume_cm3 + part.measurements.volume_cm3 == pytest.approx(whole)
    assert (selected(reviewer).key, part.state) == (kept.key, "pending")
    reviewer.click_row("Candidate 3")
    reviewer.press("C")
    mouse.click((30, 16.5, -9))
    assert selected(reviewer).measurements.volume_cm3 > part.measurements.volume_cm3
    assert not overlaps(selected(reviewer).mask, kept.mask)


def test_a_click_on_an_empty_list_starts_a_contour_in_one_step(user):
    user.press("C")
    mouse = ViewMouse(user)
    mouse.click(MISSED, "Right")
    assert "still empty" in user.text("notice")
    mouse.click(MISSED)
    assert holds(selected(user).mask, MISSED)
    user.press("Z")
    assert (user.rows(), user.can_use("undo")) == ([], False)
    user.press("Y")
    mouse.click(np.add(MISSED, (9, 0, 0)))
    assert [len(entry.prompts) for entry in user.logic.candidates] == [2]


def test_new_starts_another_contour_and_leaves_nothing_if_given_up(reviewer):
    reviewer.act(reviewer.logic.start_contour, "primary", reviewer.logic.tools.tool or "click")
    reviewer.press("Escape")
    assert (len(reviewer.rows()), reviewer.can_use("undo")) == (2, False)
    reviewer.act(reviewer.logic.start_contour, "primary", reviewer.logic.tools.tool or "click")
    reviewer.click("otherRole")
    ViewMouse(reviewer).click(MISSED)
    assert (selected(reviewer).title, selected(reviewer).role) == ("Candidate 3", "other")
    assert (reviewer.text("contour"), reviewer.logic.tools.tool) == ("Candidate 3", "click")


def test_a_node_stays_out_of_the_mass_beside_it_and_shows_its_short_axis(user):
    ct, node = small_chest([(LARGE, 10, 0.9)]), ball((6, 6, -9), 9)
    ct.array[(ct.array < 200) & (ct.array >= 0)] = -100
    ct.array[resample(node, GRID, "nearest").array & (ct.array < 200)] = 50
    nodes.add_volume(ct, "With a node")
    user.choose("ct", "With a node")
    user.click("run")
    user.opened.review.edit("Candidate_1", ball(LARGE, 14))
    user.click("addNode")
    mouse = ViewMouse(user)
    mouse.click(LARGE)
    assert "another contour" in user.text("notice")
    mouse.click((4.5, 6, -9))
    assert selected(user).role == "node"
    assert overlaps(node, ball(LARGE, 14))
    assert not overlaps(selected(user).mask, ball(LARGE, 14))
    long_mm, short_mm = map(int, re.search(r"(\d+) × (\d+) mm", user.rows()[1][3]).groups())
    assert 9 <= short_mm <= long_mm <= 20


@pytest.mark.parametrize("add_transform", [nodes.add_linear_transform, nodes.add_warp])
def test_prompts_land_where_they_are_seen_under_a_transform(reviewer, ct_node, add_transform):
    ct_node.SetAndObserveTransformNodeID(add_transform().GetID())
    reviewer.wait()
    reviewer.press("C")
    mouse = ViewMouse(reviewer)
    mouse.click(WITHIN)
    assert selected(reviewer).prompts[0].point_lps_mm == pytest.approx(WITHIN, abs=0.6)
    assert pixels_in(reviewer, prompt_marks.INCLUDED) > 0
    for tool, points in {
        "outlineTool": ring(np.array(LARGE), 12, *np.eye(3)[:2]),
        "boxTool": [(4, -14, -9), (44, 26, -9)],
        "splitTool": [(29, -14, -9), (29, 26, -9)],
    }.items():
        reviewer.click(tool)
        mouse.drag(points)
    assert [holds(selected(reviewer).mask, point) for point in (WITHIN, (33, 6, -9))] == [True, False]
    assert len(selected(reviewer).prompts) == 4, reviewer.text("notice")


def test_an_unevenly_spaced_ct_is_corrected_on_its_straightened_copy(user):
    kept = [0, *range(4, 24)]
    nodes.add_uneven_volume(small_chest().array[kept], GRID.to_lps([(k, 0, 0) for k in kept]))
    user.choose("ct", "Uneven")
    user.press("C")
    ViewMouse(user).click(LARGE)
    assert user.opened.ct_node.GetName() == "Uneven straightened"
    assert selected(user).measurements.centre_lps_mm == pytest.approx(LARGE, abs=1)


def test_a_click_keeps_a_hand_edit_and_frees_the_slider(reviewer):
    reviewer.click("edit")
    reviewer.paint(ball(MISSED, 4))
    reviewer.return_to_panel()
    assert not reviewer.can_use("threshold")
    reviewer.press("C")
    ViewMouse(reviewer).click(BESIDE)
    corrected = selected(reviewer)
    assert holds(corrected.mask, MISSED)
    reviewer.slide(+2)
    assert selected(reviewer).measurements.volume_cm3 < corrected.measurements.volume_cm3
    assert holds(selected(reviewer).mask, BESIDE)
    reviewer.slide(-2)
    assert same_voxels(selected(reviewer).mask, corrected.mask)


def test_the_3d_surface_and_the_comparison_catch_up(reviewer, ct_node):
    reference = nodes.add_reference(ct_node, GRID, {"GTV": selected(reviewer).mask})
    reviewer.logic.compare_with(reference, reference.GetSegmentation().GetSegmentIDs())
    reviewer.click("show3d")
    reviewer.press("C")
    ViewMouse(reviewer).click(BESIDE)
    surface = reviewer.opened.segmentation_node.GetClosedSurfaceInternalRepresentation(selected(reviewer).key)
    assert surface.GetBounds()[0] < -BESIDE[0]
    reviewer.press("Escape")
    assert 0.8 < reviewer.score(0, "Dice") < 0.99


def test_a_view_of_another_volume_takes_no_prompts(reviewer, mouse):
    other = nodes.add_volume(small_chest([(SMALL, 8, 0.9)]), "Other")
    slicer.util.getNode("vtkMRMLSliceCompositeNodeYellow").SetBackgroundVolumeID(other.GetID())
    ViewMouse(reviewer, "Yellow").click(BESIDE)
    assert "does not show the CT" in reviewer.text("notice")
    assert selected(reviewer).prompts == ()


@pytest.mark.parametrize("way", ["module", "mouse mode", "add by click", "run", "other CT"])
def test_the_tool_ends_when_the_user_turns_to_something_else(reviewer, mouse, way):
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    {
        "module": lambda: reviewer.go_to("Data"),
        "mouse mode": lambda: interaction.SetCurrentInteractionMode(interaction.AdjustWindowLevel),
        "add by click": lambda: reviewer.click("pick"),
        "run": lambda: reviewer.click("runAgain"),
        "other CT": lambda: reviewer.logic.choose_ct(nodes.add_volume(small_chest([(SMALL, 8, 0.9)]))),
    }[way]()
    assert reviewer.logic.tools.tool is None
    interaction.SetCurrentInteractionMode(interaction.ViewTransform)


def test_the_real_model_repairs_the_sample_as_the_tutorial_says(application, lung1_001):
    scan = read_ct(lung1_001 / "ct")
    gtv = next(s for s in read_segments(next((lung1_001 / "rtstruct").iterdir()), scan) if s.name == "GTV-1")
    nodes.add_volume(scan.ct)
    user = User.at_panel(application)
    user.click("run")
    user.press("C")
    scores = [dice(selected(user).mask, gtv.mask)]
    for point, view, button in SAMPLE_CLICKS:
        ViewMouse(user, view).click(point, button)
        scores.append(dice(selected(user).mask, gtv.mask))
    assert scores == sorted(scores)
    assert scores[-1] > 0.87


def test_a_view_that_appears_later_takes_prompts_too(reviewer, mouse, real_slicer):
    layouts = slicer.app.layoutManager()
    before = layouts.layout
    layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutThreeOverThreeView)
    slicer.util.setSliceViewerLayers(background=reviewer.opened.ct_node, fit=True)
    reviewer.wait()
    ViewMouse(reviewer, "Red+").click(BESIDE)
    layouts.setLayout(before)
    assert holds(selected(reviewer).mask, BESIDE)
