"""Slips of the hand: double clicks, held keys, and clicks that are meant for another contour than the selected one."""

from types import SimpleNamespace

import numpy as np
import pytest
import qt
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from scripted_batch import add_case, write_patient
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.pipeline.prompts import Click, Stroke

pytestmark = pytest.mark.slow

BESIDE, WITHIN, FAR = (37.5, 6.0, -9.0), (16.5, 6.0, -9.0), (-30.0, 33.0, -24.0)


@pytest.fixture(autouse=True)
def no_view_stays_maximised():
    yield
    for layout in slicer.util.getNodesByClass("vtkMRMLLayoutNode"):
        layout.RemoveAllMaximizedViewNodes()


def everything(user):
    """Lesions are equal only if they are the same objects."""
    opened, history = user.opened, user.opened.review.history
    node = opened.segmentation_node
    voxels = [nodes.voxels(node, name, opened.ct_node).tobytes() for name in nodes.segment_names(node)] if node else []
    steps = [record.lesions for record in history.states]
    panel = (user.rows(), user.selected(), user.text("notice"), user.can_use("undo"), user.can_use("redo"))
    return (
        opened.contents,
        steps,
        voxels,
        panel,
        user.logic.tools.tool,
        user.logic.tools.new_role,
        user.logic.tools.is_picking,
    )


@pytest.fixture
def decided(reviewer):
    """Has GTVp accepted and selected, and a rejection to redo."""
    for button in ("accept", "reject", "undo"):
        reviewer.click(button)
    reviewer.click_row("GTVp")
    return reviewer


@pytest.mark.parametrize("is_answered", [False, True], ids=["slow answer", "fast answer"])
@pytest.mark.parametrize(
    ("button", "point"),
    [("clickTool", BESIDE), ("clickTool", SMALL), ("byHand", MISSED), ("addNode", MISSED), ("pick", MISSED)],
)
@pytest.mark.long
def test_a_double_click_on_a_view_leaves_no_trace(decided, button, point, is_answered):
    decided.click(button)
    before = everything(decided)
    ViewMouse(decided).double_click(point, between=decided.wait if is_answered else None)
    assert everything(decided) == before
    decided.pause()
    ViewMouse(decided).click(point)
    assert everything(decided) != before


@pytest.mark.parametrize("button", ["outlineTool", "boxTool", "splitTool"])
def test_a_double_click_with_a_tool_that_drags_leaves_no_trace(decided, button):
    decided.click(button)
    before = everything(decided)
    ViewMouse(decided).double_click(LARGE, between=decided.wait)
    assert everything(decided) == before


def test_a_shaky_double_click_and_a_triple_click_leave_no_trace(decided):
    decided.press("C")
    before, mouse = everything(decided), ViewMouse(decided)
    mouse.look_at(BESIDE)
    x, y = mouse.pixel(BESIDE)
    mouse.drag_pixels([(x, y), (x + 5, y)])
    assert isinstance(decided.opened.selected_entries[0].prompts[0], Stroke)
    mouse.drag_pixels([(x + 5, y)], press=qt.QEvent.MouseButtonDblClick)
    assert everything(decided) == before
    decided.pause()
    mouse.double_click(BESIDE, between=decided.wait, clicks=3)
    assert everything(decided) == before
    decided.press("Y")
    assert decided.states() == {"GTVp": "accepted", "Candidate 2": "rejected"}


def test_a_double_click_before_any_run_begins_no_contour(user):
    user.press("C")
    before = everything(user)
    ViewMouse(user).double_click(LARGE, between=user.wait)
    assert everything(user) == before


def test_a_double_click_takes_back_only_its_own_first_click(reviewer, order):
    reviewer.act(reviewer.logic.start_contour, "primary", reviewer.logic.tools.tool or "click")
    order.write_text("hang")
    mouse = ViewMouse(reviewer)
    with reviewer.hurried():
        mouse.click(MISSED)
        mouse.double_click(np.add(MISSED, (9, 0, 0)))
        order.write_text("")
    (entry,) = reviewer.opened.selected_entries
    assert (entry.title, len(entry.prompts)) == ("Candidate 3", 1)


def test_a_double_click_that_excludes_is_one_click(reviewer):
    reviewer.press("C")
    ViewMouse(reviewer).double_click(WITHIN, "Right", between=reviewer.wait)
    assert [prompt.include for prompt in reviewer.opened.selected_entries[0].prompts] == [False]


@pytest.mark.parametrize("button", ["clickTool", "pick"])
def test_a_double_click_still_maximises_the_view(decided, real_slicer, button):
    decided.click(button)
    ViewMouse(decided).double_click(BESIDE, between=decided.wait)
    assert slicer.app.layoutManager().layoutLogic().GetLayoutNode().GetNumberOfMaximizedViewNodes() == 1


def test_a_far_click_or_a_box_elsewhere_is_refused(decided):
    decided.press("C")
    work, mouse = decided.opened.contents, ViewMouse(decided)
    mouse.click(FAR)
    assert "mm from GTVp" in decided.text("notice")
    decided.click("boxTool")
    mouse.drag([np.add(SMALL, (-9, -9, 0)), np.add(SMALL, (9, 9, 0))])
    assert "would leave nothing of GTVp" in decided.text("notice")
    assert decided.opened.contents == work


def test_a_far_click_offers_a_new_contour_which_the_same_click_begins(decided):
    decided.press("C")
    before, mouse = decided.opened.listing.listed, ViewMouse(decided)
    mouse.click(FAR)
    assert "again to begin a new contour" in decided.text("notice")
    mouse.click(FAR)
    (new,) = decided.opened.selected_entries
    assert new.key not in [entry.key for entry in before]
    assert [decided.opened.listing.entry(entry.key).mask for entry in before] == [entry.mask for entry in before]


def test_a_click_that_would_remove_most_of_a_contour_needs_a_second_one(decided, order):
    decided.press("C")
    mouse = ViewMouse(decided)
    decided.act(decided.logic.start_contour)
    mouse.click(FAR)
    work = decided.opened.contents
    order.write_text("doubt")
    mouse.click(FAR, "Right")
    assert "most of the contour" in decided.text("notice")
    assert decided.opened.contents == work
    mouse.click(FAR, "Right")
    assert decided.opened.contents != work


def test_a_click_on_another_contour_selects_it_and_holds_the_view_still(decided):
    decided.press("C")
    work, mouse = decided.opened.contents, ViewMouse(decided)
    beside_small = np.add(SMALL, (0, 0, 12))
    mouse.click(beside_small)
    assert (decided.opened.contents, decided.selected()) == (work, ["Candidate 2"])
    assert "Candidate 2 is selected now" in decided.text("notice")
    assert mouse.node.GetSliceOffset() == pytest.approx(beside_small[2])
    mouse.click(beside_small)
    assert [len(entry.prompts) for entry in decided.logic.candidates] == [0, 1]


def test_no_click_revives_a_rejected_contour(decided):
    decided.click("redo")
    decided.press("C")
    mouse = ViewMouse(decided)
    mouse.click(SMALL, "Right")
    assert "Candidate 2 is rejected" in decided.text("notice")
    mouse.click(MISSED)
    assert decided.states() == {"GTVp": "accepted", "Candidate 2": "rejected", "Candidate 3": "pending"}


@pytest.mark.parametrize("waits", [True, False])
def test_a_second_distant_node_is_a_new_node(user, order, waits):
    ct, centres = small_chest([(LARGE, 10, 0.9)]), [(-6, 6, -9), (-33, -15, -9)]
    ct.array[(ct.array < 200) & (ct.array >= 0)] = -100
    for centre in centres:
        ct.array[resample(ball(centre, 7), GRID, "nearest").array] = 50
    nodes.add_volume(ct, "With nodes")
    user.choose("ct", "With nodes")
    user.click("addNode")
    user.waits = waits
    order.write_text("" if waits else "hang")
    for point in (*centres, np.add(centres[1], (6, 0, 0))):
        ViewMouse(user).click(point)
    order.write_text("")
    user.wait()
    listed = sorted(user.logic.candidates, key=lambda entry: entry.number)
    assert [(entry.role, len(entry.prompts)) for entry in listed] == [("node", 1), ("node", 2)]
    assert user.selected() == ["Candidate 2"]


def test_a_prompt_that_more_than_doubles_a_contour_says_so(reviewer):
    reviewer.logic.correct(Click(BESIDE))
    reviewer.wait()
    assert reviewer.logic.notice.tone == "plain"
    reviewer.logic.correct(Stroke((LARGE, (24, 39, -9), (-45, 39, -9), (-45, -30, -9), (45, -30, -9))))
    reviewer.wait()
    assert "Candidate 1 grew from" in reviewer.text("notice")


@pytest.mark.parametrize("clicks", [2, 3])
@pytest.mark.parametrize(("button", "state"), [("accept", "accepted"), ("reject", "rejected")])
def test_a_double_click_on_a_decision_decides_once(reviewer, button, state, clicks):
    reviewer.double_click(button, clicks)
    assert list(reviewer.states().values()) == [state, "pending"]
    reviewer.pause()
    reviewer.click(button)
    assert list(reviewer.states().values()) == [state, state]
    reviewer.double_click("undo")
    assert list(reviewer.states().values()) == ["pending", "pending"]


def test_a_double_click_on_segment_editors_remove_deletes_one_contour(reviewer):
    reviewer.click("accept")
    reviewer.click("edit")
    reviewer.double_click("RemoveSegmentButton")
    reviewer.return_to_panel()
    assert (reviewer.states(), reviewer.selected()) == ({"GTVp": "accepted"}, [])


def test_a_double_click_on_a_tool_takes_it_up(reviewer):
    reviewer.double_click("clickTool")
    assert (reviewer.widget("clickTool").checked, reviewer.logic.tools.tool) == (True, "click")


def test_a_double_click_takes_up_one_unlikely_finding(user):
    nodes.add_volume(small_chest([(SMALL, 11, 0.56), (LARGE, 12, 0.56)]), "Faint")
    user.choose("ct", "Faint")
    user.click("run")
    assert len(user.rows("unlikelyFindings")) == 2
    user.double_click("", widget=user.row_widgets("unlikelyFindings")[0].findChild(qt.QWidget, "rowLink"))
    assert len(user.rows()) == 1


def test_a_double_click_or_a_held_key_skips_no_patient(user, tmp_path):
    for name in ("p1", "p2", "p3", "p4"):
        write_patient(tmp_path / "in" / name, small_chest([(LARGE, 9, 0.9)]))
        add_case(tmp_path / "out", name, tmp_path / "in" / name / "ct")
    user.click("openBatch", tmp_path / "out")
    user.double_click("nextCase")
    assert user.logic.worklist.current.name == "p2"
    user.hold_key("cases", "Down")
    assert user.logic.worklist.current.name == "p3"


@pytest.mark.parametrize(("key", "state"), [("A", "accepted"), ("X", "rejected")])
def test_a_key_that_bounces_decides_once(reviewer, application, monkeypatch, key, state):
    monkeypatch.setattr("LungCancerSegLib.slicer_ui.mrml.repeats.SECOND_LOOK_S", 10)  # however slow this computer is
    for _ in range(2):
        application.press_in_axial_view(key)
    reviewer.wait()
    assert list(reviewer.states().values()) == [state, "pending"]


def test_a_held_key_whose_repeat_looks_like_a_new_press_decides_once(reviewer, standin, monkeypatch):
    now_s = [0.0]
    monkeypatch.setattr("LungCancerSegLib.slicer_ui.mrml.repeats.time", SimpleNamespace(monotonic=lambda: now_s[0]))
    standin.press_in_axial_view("X")
    now_s[0] += 0.7
    release = qt.QKeyEvent(qt.QEvent.KeyRelease, qt.Qt.Key_X, qt.Qt.NoModifier)
    qt.QApplication.sendEvent(qt.QGuiApplication.focusWindow(), release)
    standin.press_in_axial_view("X")
    assert list(reviewer.states().values()) == ["rejected", "pending"]


def test_after_the_last_rejection_another_press_harms_nothing(reviewer):
    for key in "AXX":
        reviewer.press(key)
    assert (reviewer.states()["GTVp"], reviewer.can_use("reject")) == ("accepted", False)


@pytest.mark.parametrize("way", ["reject", "delete", "merge"])
def test_losing_an_accepted_contour_is_told_with_the_way_back(decided, way):
    if way == "delete":
        decided.opened.segmentation_node.GetSegmentation().RemoveSegment("Candidate_1")
        decided.wait()
    else:
        if way == "merge":
            decided.click_row("Candidate 2", add=True)
        decided.click(way)
    assert all(word in decided.text("notice") for word in ("GTVp", "Undo"))
    decided.press("Z")
    assert decided.states()["GTVp"] == "accepted"


def test_adding_by_a_click_inside_a_corrected_contour_only_selects_it(reviewer):
    reviewer.slide(2)
    reviewer.click_row("Candidate 2")
    reviewer.click("pick")
    reviewer.click_in_slice(nodes.ras(LARGE))
    assert (reviewer.selected(), len(reviewer.rows()), len(reviewer.opened.listing.runs)) == (["Candidate 1"], 2, 1)
