"""What is selected is what is shown, and the selection never moves by itself to a contour that has been decided."""

import pytest
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from standin.scripted_model import LARGE, MISSED, SMALL, small_chest

from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode

pytestmark = pytest.mark.slow


def shown_height_mm():
    return pytest.approx(slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceOffset(), abs=0.1)


def look_away():
    slicer.modules.markups.logic().JumpSlicesToLocation(50, -45, 30, True)


@pytest.mark.parametrize(("keys", "label"), [("XA", "GTVp"), ("A", "Candidate 2"), ("XAP", "GTVp")])
def test_a_reopened_scene_shows_its_selection_unless_that_is_rejected(reviewer, tmp_path, keys, label):
    for key in keys:
        reviewer.press(key)
    look_away()
    reviewer.save_and_reopen(tmp_path / "case.mrb")
    assert (reviewer.selected(), shown_height_mm()) == ([label], SMALL[2])


def test_a_scene_without_a_selection_opens_on_a_contour_that_is_not_rejected(reviewer, tmp_path):
    reviewer.press("X")
    reviewer.press("A")
    reviewer.application.close_module()
    ReviewNode.all()[0].node.RemoveAttribute("LungCancerSeg.Selected")
    reviewer.save_and_reopen(tmp_path / "case.mrb")
    reviewer.press("C")
    ViewMouse(reviewer).click(SMALL)
    assert [(entry.state, len(entry.prompts)) for entry in reviewer.logic.candidates] == [
        ("rejected", 0),
        ("pending", 1),
    ]


def test_the_selection_is_shown_after_a_run_in_the_background_and_after_another_ct(user, order):
    nodes.add_volume(small_chest([(SMALL, 8, 0.9)]), "Other")
    user.choose("ct", "CT")
    order.write_text("wait")
    with user.hurried():
        user.click("run")
        user.logic.choose_ct(slicer.util.getNode("Other"))
        order.write_text("")
    user.click("run")
    for name, centre in (("CT", LARGE), ("Other", SMALL)):
        look_away()
        with user.hurried():
            user.choose("ct", name)
        assert (user.selected(), shown_height_mm()) == (["Candidate 1"], centre[2])


def test_a_lesion_that_is_added_while_the_user_looks_away_is_shown(reviewer, order):
    reviewer.click("pick")
    order.write_text("wait")
    with reviewer.hurried():
        ViewMouse(reviewer).click(MISSED)
        look_away()
        order.write_text("")
    assert (reviewer.selected(), shown_height_mm()) == (["Candidate 3"], MISSED[2])


def test_the_views_stay_where_the_user_has_put_them(reviewer):
    look_away()
    reviewer.go_to("Data")
    reviewer.return_to_panel()
    reviewer.click("otherRole")
    assert shown_height_mm() == 30


def test_undoing_a_new_contour_shows_a_pending_one_or_selects_none(reviewer):
    reviewer.press("A")
    for selected in (["Candidate 2"], []):
        reviewer.act(reviewer.logic.start_contour, "primary", reviewer.logic.tools.tool or "click")
        ViewMouse(reviewer).click(MISSED)
        reviewer.press("Z")
        assert (reviewer.selected(), shown_height_mm()) == (selected, (SMALL if selected else MISSED)[2])
        reviewer.press("X")
    assert reviewer.states() == {"GTVp": "accepted", "Candidate 2": "rejected"}
    assert (reviewer.text("contour"), reviewer.can_use("reject")) == ("No contour", False)
    reviewer.press("N")
    assert (reviewer.selected(), shown_height_mm()) == (["GTVp"], LARGE[2])


def test_running_again_does_not_select_a_contour_that_is_decided(reviewer):
    reviewer.press("A")
    reviewer.press("X")
    reviewer.click("runAgain")
    assert (reviewer.opened.selected, shown_height_mm()) == (["Candidate_2"], SMALL[2])


def test_no_decision_falls_on_a_contour_while_an_unlikely_finding_is_shown(user):
    nodes.add_volume(small_chest([(LARGE, 10, 0.9), (MISSED, 12, 0.56)]), "Faint")
    user.choose("ct", "Faint")
    user.click("run")
    user.click_row("Finding 2", name="unlikelyFindings")
    user.press("X")
    assert (user.states(), user.selected()) == ({"Candidate 1": "pending"}, [])
