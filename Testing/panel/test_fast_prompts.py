"""Prompts that are made faster than they are answered."""

import gc
import random
import time
import weakref

import numpy as np
import pytest
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ScriptedCorrector, ball, small_chest

from LungCancerSegLib.analysis.contours import overlaps, same_voxels
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.pipeline.prompts import Bounds, Click
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.slicer_ui.mrml import segments

pytestmark = pytest.mark.slow

POINTS = [(37.5, 6.0, -9.0), (24.0, 19.5, -9.0), (10.5, 6.0, -9.0)]
ACTIONS_PER_SEED = 60


def clicked(entry):
    return np.reshape([prompt.point_lps_mm for prompt in entry.prompts], (-1, 3)).round().tolist()


def paint(opened, key, mask):
    """As another module or a script would."""
    painted = union([opened.listing.entry(key).mask, mask], GRID)
    segments.write_mask(opened.segmentation_node, key, painted, GRID)


def finish(user, order, last_order=""):
    order.write_text(last_order)
    user.waits = True
    user.wait()


@pytest.fixture
def hasty(reviewer, order):
    """Has made three clicks on the large lesion, none of which is answered yet."""
    reviewer.press("C")
    order.write_text("hang")
    reviewer.waits = False
    for point in POINTS:
        reviewer.logic.correct(Click(point))
    slicer.app.processEvents()
    return reviewer


def large(user):
    return user.opened.listing.entry("Candidate_1")


def test_nothing_is_decided_or_exported_until_the_answers_are_on_the_screen(hasty, order, tmp_path):
    logic, allowed = hasty.logic, []
    verbs = (logic.accept, logic.reject, logic.revert, logic.run, lambda: logic.export(tmp_path))
    assert not any(verb() for verb in verbs)
    logic.changed.connect(lambda: len(large(hasty).prompts) == 3 and allowed.append(not logic.is_correcting))
    finish(hasty, order)
    assert (allowed[0], allowed[-1]) == (False, True)
    assert "still under way" in hasty.text("notice")
    assert (large(hasty).state, clicked(large(hasty))) == ("pending", np.round(POINTS).tolist())


def test_undo_takes_back_the_newest_prompts_and_redo_brings_them_again(hasty, order):
    hasty.press("Z")
    hasty.press("Z")
    finish(hasty, order)
    assert len(large(hasty).prompts) == 1
    hasty.press("Z")
    for _ in range(3):
        hasty.click("redo")
    assert (clicked(large(hasty)), hasty.can_use("redo")) == (np.round(POINTS).tolist(), False)


def test_no_prompt_is_made_or_redone_during_a_run(hasty, order):
    for _ in POINTS:
        hasty.logic.undo()
    assert hasty.logic.run()
    hasty.logic.redo()
    assert not hasty.logic.correct(Click(POINTS[0]))
    finish(hasty, order)
    assert large(hasty).prompts == ()


def test_a_hand_edit_during_the_wait_is_kept(hasty, order):
    paint(hasty.opened, "Candidate_1", ball(MISSED, 4))
    finish(hasty, order)
    assert len(large(hasty).prompts) == 3
    assert overlaps(large(hasty).mask, ball(MISSED, 4))


def test_a_worker_that_dies_is_replaced_and_one_that_dies_again_is_reported(hasty, order):
    finish(hasty, order, "die once")
    assert (len(large(hasty).prompts), hasty.logic.notice.tone) == (3, "plain")
    order.write_text("die")
    for point in POINTS[:2]:
        hasty.logic.correct(Click(point, include=False))
    hasty.wait()
    assert "not applied: 2" in hasty.text("notice")
    assert len(large(hasty).prompts) == 3


def test_a_refused_prompt_is_reported_and_the_next_is_still_answered(reviewer):
    logic = reviewer.logic
    for prompt in (Bounds((9, -9, -24), ((30, 0, 0), (0, 30, 0), (0, 0, 30))), Click(SMALL), Click(POINTS[0])):
        assert logic.correct(prompt)
    with pytest.raises(InputError, match="outside the box"):
        logic.wait()
    assert [type(prompt) for prompt in large(reviewer).prompts] == [Bounds, Click]


def test_prompts_for_a_deleted_contour_reach_no_other(hasty, order):
    hasty.opened.segmentation_node.GetSegmentation().RemoveSegment("Candidate_1")
    finish(hasty, order)
    assert "not applied: 3" in hasty.text("notice")
    assert [(entry.key, entry.prompts) for entry in hasty.logic.candidates] == [("Candidate_2", ())]


def test_prompts_are_not_applied_to_other_voxels(hasty, order, ct_node):
    opened = hasty.opened
    slicer.util.updateVolumeFromArray(ct_node, small_chest([(SMALL, 8, 0.9)]).array)
    finish(hasty, order)
    assert "not applied: 3" in hasty.text("notice")
    assert (hasty.rows(), opened.listing.entry("Candidate_1").prompts) == ([], ())


def test_closing_the_scene_drops_the_prompts_and_lets_go_of_the_review(hasty, order):
    review = weakref.ref(hasty.opened.review)
    slicer.mrmlScene.Clear(0)
    nodes.add_volume(small_chest())
    finish(hasty, order)
    gc.collect()
    assert (review(), hasty.rows(), hasty.logic.tools.tool) == (None, [], None)


def test_fast_clicks_start_only_the_contours_that_were_asked_for(user, order):
    user.press("C")
    order.write_text("hang")
    user.waits, mouse = False, ViewMouse(user)
    mouse.click(LARGE)
    mouse.click(POINTS[0])
    user.logic.start_contour()
    finish(user, order)
    mouse.click(SMALL)
    mouse.click(np.add(SMALL, (9, 0, 0)))
    assert [len(entry.prompts) for entry in user.logic.candidates] == [2, 2]


class HastyUser:
    """Never waits, and keeps a list of the clicks that each contour is due."""

    def __init__(self, user, order, ct_nodes, seed):
        self.user, self.logic, self.order, self.ct_nodes = user, user.logic, order, ct_nodes
        self.random, self.due = random.Random(seed), {}

    def act(self):
        weights = {self.click: 8, self.pause: 4, self.select: 2, self.accept: 2, self.paint: 1, self.change_ct: 0.7}
        self.random.choices(list(weights), list(weights.values()))[0]()

    def click(self):
        if not self.logic.tools.tool:
            self.logic.use_tool("click")
        opened = self.user.opened
        centre = {"Candidate_1": LARGE, "Candidate_2": SMALL}[opened.selected[0]]
        point = np.add(centre, [3 * self.random.randint(-3, 3) for _ in range(3)])
        include, regret = self.random.random() < 0.7, self.random.choice(["", "", "", "Z", "ZY"])
        ViewMouse(self.user).click(point, "Left" if include else "Right")
        for key in regret:
            self.pause()
            (self.logic.undo if key == "Z" else self.logic.redo)()
        if regret != "Z":
            self.due.setdefault((opened, opened.selected[0]), []).append(point.tolist())

    def pause(self):
        self.order.write_text(self.random.choice(["", "", "", "hang"]))
        for _ in range(self.random.choice([0, 3, 30, 60])):
            slicer.app.processEvents()
            time.sleep(0.002)

    def select(self):
        self.logic.select([self.random.choice(self.logic.candidates).key])

    def accept(self):
        opened, (entry,) = self.user.opened, self.user.opened.selected_entries
        if self.logic.accept():
            assert clicked(entry) == self.due.get((opened, entry.key), []), "Accepted before its clicks were seen"

    def paint(self):
        opened = self.user.opened
        paint(opened, opened.selected[0], ball(np.add(MISSED, [self.random.uniform(-9, 9), 0, 0]), 4))

    def change_ct(self):
        self.logic.choose_ct(self.random.choice(self.ct_nodes))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_each_click_reaches_its_own_contour_as_the_one_before_left_it(reviewer, ct_node, order, monkeypatch, seed):
    other_ct = nodes.add_volume(small_chest([(LARGE, 8, 0.9), (SMALL, 8, 0.8)]), "Other")
    reviewer.logic.choose_ct(other_ct)
    reviewer.click("run")
    steps, correct = [], Review.correct

    def spy(review, key, prompt, answer, *others):
        steps.append((review.ct, review.listed(key), prompt, answer.mask))
        correct(review, key, prompt, answer, *others)

    monkeypatch.setattr(Review, "correct", spy)
    reviewer.waits, player = False, HastyUser(reviewer, order, [ct_node, other_ct], seed)
    for _ in range(ACTIONS_PER_SEED):
        player.act()
    finish(reviewer, order)
    assert len(steps) >= 10
    for ct, before, prompt, after in steps:
        assert same_voxels(
            after, ScriptedCorrector().correct(ct, before.mask, prompt, before.prompts, False, (), True).mask
        )
    for node in player.ct_nodes:
        reviewer.logic.choose_ct(node)
        for entry in reviewer.logic.candidates:
            assert clicked(entry) == player.due.get((reviewer.opened, entry.key), [])
