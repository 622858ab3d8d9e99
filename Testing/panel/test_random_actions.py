"""Seeded random work in the panel and in Segment Editor, after which the scene, the list and the export agree."""

import json
import random

import numpy as np
import pytest
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball

from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.imaging.resample import resample

pytestmark = pytest.mark.slow

ACTIONS_PER_SEED = 100


def whole(mask):
    return resample(mask, GRID, "nearest").array


def contours(user):
    return {entry.key: (entry.state, whole(entry.mask).tobytes()) for entry in user.logic.candidates}


class RandomUser:
    def __init__(self, user, seed):
        self.user, self.random = user, random.Random(seed)

    def act(self):
        weights = {
            self.decide: 7,
            self.select: 3,
            self.change_role: 1,
            self.slide: 2,
            self.add_by_click: 1,
            self.prompt: 2,
            self.use_editor: 3,
            self.delete: 0.4,
        }
        (action,) = self.random.choices(list(weights), list(weights.values()))
        action()

    def decide(self):
        buttons = ["accept", "accept", "accept", "reject", "undo", "undo", "redo", "revert", "merge", "runAgain"]
        self.user.click(self.random.choice([name for name in buttons if self.user.can_use(name)]))

    def select(self):
        if rows := self.user.rows():
            self.user.click_row(self.random.choice(rows)[0], add=self.random.random() < 0.3)

    def change_role(self):
        if self.user.can_use("nodeRole"):
            self.user.click(self.random.choice(["primaryRole", "nodeRole", "otherRole"]))

    def slide(self):
        if self.user.can_use("threshold"):
            self.user.slide(self.random.choice([-1, 1]))

    def add_by_click(self):
        self.user.click("pick")
        self.user.click_in_slice(nodes.ras(self.random.choice([LARGE, SMALL, MISSED])))

    def prompt(self):
        user, mouse = self.user, ViewMouse(self.user)
        button = self.random.choice(
            ["clickTool", "clickTool", "outlineTool", "boxTool", "splitTool", "addNode", "brushTool"]
        )
        if not user.can_use(button):
            return
        if not user.widget(button).checked:
            user.click(button)
        centre = np.add(self.random.choice([LARGE, SMALL, MISSED]), [self.random.uniform(-8, 8), 0, 0])
        if user.logic.tools.tool == "click":
            mouse.click(centre, self.random.choice(["Left", "Right"]))
        else:
            mouse.drag(centre + np.array([(-7, -7, 0), (7, -7, 0), (7, 7, 0)]))

    def delete(self):
        if self.user.logic.candidates:
            key = self.random.choice(self.user.logic.candidates).key
            self.user.opened.segmentation_node.GetSegmentation().RemoveSegment(key)
            self.user.wait()

    def use_editor(self):
        user = self.user
        user.act(user.logic.edit if user.can_use("edit") and self.random.random() < 0.85 else user.logic.draw)
        edited, before = user.opened.selected[0], contours(user)
        for _ in range(self.random.randint(1, 4)):
            step = self.random.choice(["paint", "paint", "erase", "undo", "undo", "redo"])
            if step in ("undo", "redo"):
                user.in_editor(step)
            else:
                centre = np.add(self.random.choice([LARGE, SMALL, MISSED]), [self.random.uniform(-6, 6), 0, 0])
                user.paint(ball(centre, self.random.uniform(3, 8)), erase=step == "erase")
                assert contours(user) | {edited: None} == before | {edited: None}, "A stroke changed another contour"
            assert contours(user).keys() == before.keys(), "The editor added or removed a contour"
            before = contours(user)
        user.return_to_panel()


def assert_scene_and_list_agree(user):
    entries, node = user.logic.candidates, user.opened.segmentation_node
    assert sorted(node.GetSegmentation().GetSegmentIDs()) == sorted(entry.key for entry in entries)
    assert sorted((row[0], row[1].lower().replace("to review", "pending")) for row in user.rows()) == sorted(
        (e.label, e.state) for e in entries
    )
    for entry in entries:
        segment, due = node.GetSegmentation().GetSegment(entry.key), entry.as_segment()
        assert (segment.GetName(), segment.GetColor()) == (due.name, pytest.approx(due.colour, abs=0.01))
        in_scene = slicer.util.arrayFromSegmentBinaryLabelmap(node, entry.key, user.opened.ct_node) > 0
        assert np.array_equal(in_scene, whole(entry.mask))


def assert_export_agrees(user, folder):
    user.logic.export(folder, acknowledged=None)
    user.wait()
    accepted = [row[0].rstrip("*") for row in user.rows() if row[1] == "Accepted"]
    record = json.loads(next(folder.glob("*/review.json")).read_text())
    assert sorted(each["name"] for each in record["candidates"] if each["decision"] == "accepted") == sorted(accepted)
    segments = [segment for file in folder.glob("*/accepted.seg.nrrd") for segment in read_segments(file)]
    assert sorted(segment.name for segment in segments) == sorted(accepted)
    for segment in segments:
        in_scene = nodes.voxels(user.opened.segmentation_node, segment.name, user.opened.ct_node)
        assert np.array_equal(whole(segment.mask), in_scene)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_scene_list_and_export_agree_after_random_work(reviewer, tmp_path, seed):
    player = RandomUser(reviewer, seed)
    for count in range(1, ACTIONS_PER_SEED + 1):
        player.act()
        assert_scene_and_list_agree(reviewer)
        if count % 25 == 0:
            assert_export_agrees(reviewer, tmp_path / str(count))
    before = contours(reviewer)
    reviewer.save_and_reopen(tmp_path / "case.mrb")
    assert contours(reviewer) == before
    assert_scene_and_list_agree(reviewer)
