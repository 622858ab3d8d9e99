"""The panel in Slicer's window, at 1366 x 768 and 400 pixels wide."""

import gc
import weakref

import pytest
import qt
import slicer
from driving import nodes
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

pytestmark = pytest.mark.slow


def test_long_names_do_not_widen_the_panel_and_it_is_idle_when_left_alone(user, application):
    ct_node = nodes.add_volume(small_chest(), "z" * 200)
    nodes.add_reference(ct_node, GRID, {"x" * 200: ball(LARGE, 9)}, "y" * 200)
    user.choose("ct", "z" * 200)
    user.click("run")
    user.opened.segmentation_node.GetSegmentation().GetNthSegment(0).SetName("v" * 200)
    user.choose("reference", "y" * 200)
    user.logic.say("/" + "w" * 300)
    user.wait()
    assert application.panel_area.width <= 400
    assert application.panel_area.horizontalScrollBar().maximum == 0
    assert user.row_widgets()[0].width <= 400
    assert user.logic.is_idle


def test_after_reload_the_panel_shows_the_review(reviewer, application):
    application.reload_module()
    reviewer.wait()
    assert len(reviewer.rows()) == 2
    assert reviewer.logic.worker_pid


def test_the_keys_work_while_the_panel_is_undocked(reviewer, application):
    application.undock_panel()
    reviewer.press("A")
    assert reviewer.states()["GTVp"] == "accepted"


def test_a_key_brings_the_list_back_from_the_options(reviewer):
    reviewer.turn_to("options")
    reviewer.press("A")
    assert (reviewer.step, reviewer.states()["GTVp"]) == ("review", "accepted")


def test_export_does_not_scroll_the_list_away(reviewer, application, tmp_path):
    reviewer.click("accept")
    reviewer.click("reject")
    application.focus(reviewer.widget("export"))
    reviewer.click("export", tmp_path)
    assert application.panel_area.verticalScrollBar().value == 0
    assert qt.QApplication.focusWidget() is None


def test_choosing_a_candidate_zooms_to_it_with_its_surroundings(reviewer):
    views = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    for view in views:
        view.SetFieldOfView(*(20 * side for side in view.GetFieldOfView()[:2]), view.GetFieldOfView()[2])
    reviewer.click_row("Candidate 2")
    assert [min(view.GetFieldOfView()[:2]) for view in views] == pytest.approx([140] * len(views), abs=1)


def test_escape_ends_the_wait_for_a_click(reviewer):
    reviewer.click("pick")
    reviewer.press("Escape")
    assert not reviewer.logic.tools.is_picking
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")


def test_the_last_patients_contours_are_hidden_on_a_new_ct_whichever_module_is_shown(reviewer, ct_node):
    reference = nodes.add_reference(ct_node, GRID, {"GTV-1": ball(LARGE, 9)})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    contours = reviewer.opened.segmentation_node
    reviewer.go_to("Data")
    slicer.util.setSliceViewerLayers(background=nodes.add_volume(small_chest([(SMALL, 8, 0.9)]), "Next"))
    reviewer.wait()
    assert (contours.GetDisplayVisibility(), reference.GetDisplayVisibility()) == (0, 0)


def test_closing_the_scene_lets_go_of_the_ct(reviewer):
    reviewer.click("pick")
    reviewer.click_in_slice(nodes.ras(MISSED))
    reviewer.click("pick")
    review = weakref.ref(reviewer.opened.review)
    slicer.mrmlScene.Clear(0)
    reviewer.wait()
    gc.collect()
    assert review() is None


@pytest.mark.parametrize(("chosen", "after_run"), [(None, (1600, -600)), ((900, 100), (900, 100))])
def test_the_first_run_replaces_the_headers_window_but_not_the_users(user, ct_node, chosen, after_run):
    display = ct_node.GetDisplayNode()
    display.AddWindowLevelPreset(400, 40)
    display.SetWindowLevelFromPreset(0)
    if chosen:
        display.SetWindowLevel(*chosen)
    user.click("run")
    assert (display.GetWindow(), display.GetLevel()) == after_run
