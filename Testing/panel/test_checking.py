"""The check before export, and the review's active time."""

import json

import pytest
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from standin.scripted_model import LARGE, SMALL, ball

from LungCancerSegLib.errors import InputError

pytestmark = pytest.mark.slow


def checks(folder):
    record = json.loads(next(folder.glob("*/review.json")).read_text())
    return [(check["kind"], check["acknowledged"]) for check in record["checks"]]


def axial_z():
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceToRAS().GetElement(2, 3)


def test_each_concern_has_a_jump_and_its_acknowledgement_is_recorded(reviewer, tmp_path):
    speck = (0.0, 0.0, 24.0)
    reviewer.click("edit")
    reviewer.paint(ball(speck, 1))
    reviewer.return_to_panel()
    reviewer.click("accept")
    reviewer.click("export", tmp_path)
    assert not list(tmp_path.iterdir())
    assert reviewer.step == "check"
    assert [row[0][:18] for row in reviewer.rows("concerns")] == ["GTVp has a separat", "Candidate 2 is not"]
    assert not reviewer.can_use("export")
    reviewer.click_in_row("concerns", 0, "showConcern")
    assert (reviewer.selected(), axial_z()) == (["GTVp"], pytest.approx(speck[2]))
    reviewer.look_at(nodes.ras(LARGE))
    assert reviewer.rows()[0][5] == "Stray specks"
    reviewer.click_in_row("candidates", 0, "rowLink")
    assert axial_z() == pytest.approx(speck[2])
    reviewer.click_in_row("concerns", 1, "showConcern")
    assert (reviewer.selected(), axial_z()) == (["Candidate 2"], pytest.approx(SMALL[2], abs=3))
    reviewer.click("acknowledge")
    assert checks(tmp_path) == [("specks", True), ("pending", True)]
    assert (reviewer.step, reviewer.steps()) == ("review", ["review", "options"])


def test_the_list_follows_the_review_and_the_folder_is_asked_for_once(reviewer, tmp_path):
    reviewer.click("accept")
    reviewer.click("export", tmp_path)
    reviewer.click("accept")
    assert reviewer.rows("concerns") == [["2 contours are marked as primary: GTVp, GTVp2."]]
    reviewer.click("nodeRole")
    assert not reviewer.rows("concerns")
    reviewer.click("export")
    assert checks(tmp_path) == []


def test_an_acknowledgement_does_not_cover_what_came_after_it(reviewer, tmp_path):
    logic = reviewer.logic
    logic.accept()
    logic.export(tmp_path)
    with pytest.raises(InputError, match="Nothing was exported"):
        logic.wait()
    seen = logic.concerns
    logic.accept()
    logic.export(tmp_path, acknowledged=seen)
    reviewer.wait()
    assert ([concern.kind for concern in logic.concerns], list(tmp_path.iterdir())) == (["several_primaries"], [])
    reviewer.click("dismissCheck")
    logic.export(tmp_path, acknowledged=None)
    logic.wait()
    assert checks(tmp_path) == [("several_primaries", False)]


def test_scrolling_counts_as_review_time_but_not_in_another_module_and_a_saved_scene_keeps_it(
    user, tmp_path, monkeypatch
):
    def look_after(seconds, point):
        now[0] += seconds
        user.look_at(nodes.ras(point))

    now = [0]
    monkeypatch.setattr("LungCancerSegLib.slicer_ui.state.review_timer._QUIET_S", -1)
    monkeypatch.setattr("LungCancerSegLib.slicer_ui.state.review_timer._STORE_AFTER_MS", 0)
    user.click("run")
    user.opened.review.clock.__init__(lambda: now[0])
    for seconds, point in ((0, SMALL), (40, LARGE), (40, SMALL), (600, LARGE)):
        look_after(seconds, point)
    user.go_to("Data")
    look_after(30, SMALL)
    user.return_to_panel()
    user.save_and_reopen(tmp_path / "case.mrb")
    assert 80 <= user.opened.listing.image.active_s < 105  # the reopened review runs on the real clock


def test_the_list_follows_a_correction_while_the_tool_is_in_hand(reviewer, tmp_path):
    reviewer.click("accept")
    reviewer.click("export", tmp_path)
    assert len(reviewer.rows("concerns")) == 1
    reviewer.press("C")
    ViewMouse(reviewer).click(LARGE)
    ViewMouse(reviewer).click((37.5, 6.0, -9.0))
    assert reviewer.logic.tools.tool
    assert any("GTVp draft" in row[0] for row in reviewer.rows("concerns"))
    assert not reviewer.widget("acknowledge").enabled


def test_an_undone_decision_is_named_and_outdates_the_export(reviewer, tmp_path):
    reviewer.click("accept")
    reviewer.click("reject")
    reviewer.click("export", tmp_path)
    reviewer.press("Z")
    assert reviewer.text("notice") == "Candidate 2 is pending again."
    reviewer.click("nodeRole")
    reviewer.click("accept")
    assert "changed since the last export" in reviewer.text("nextStep")


def test_a_draft_keeps_its_name_when_another_contour_is_accepted(reviewer):
    reviewer.click("accept")
    review, (first, second) = reviewer.opened.review, reviewer.opened.listing.listed
    reviewer.act(lambda: reviewer.logic.select([first.key]))
    reviewer.act(lambda: reviewer.logic.set_threshold(60))
    assert review.listed(first.key).label == "GTVp draft"
    assert review.name_if_accepted(second) == "GTVp2"
