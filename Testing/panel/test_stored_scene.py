from pathlib import Path

import pytest
from driving import nodes

pytestmark = pytest.mark.slow

STORED = Path(__file__).resolve().parents[1] / "stored"


def test_a_scene_of_release_0_2_opens_whole_and_can_be_worked_on(user, tmp_path):
    user.reopen(STORED / "format-1" / "scene.mrb")
    rows = [
        ["GTVp", "Accepted", "2.9 cm³"],
        ["Candidate 2", "Rejected", "2.0 cm³"],
        ["Candidate 3", "To review", "0.53 cm³"],
        ["GTVn1", "Accepted", "0.85 cm³"],
    ]
    assert [row[:3] for row in user.rows()] == rows
    assert user.text("notice") == ""
    assert user.widget("reference").currentText == "Reference"
    assert user.rows("metrics")[0][::2] == ["Dice", "0.615"]
    for entry in user.logic.candidates:
        in_scene = nodes.voxels(user.opened.segmentation_node, entry.as_segment().name, user.opened.ct_node)
        assert in_scene.sum() == entry.mask.array.sum()

    user.export(tmp_path)
    assert sorted(file.name for file in tmp_path.glob("*/*.nii.gz")) == [
        "accepted-GTVn1.nii.gz",
        "accepted-GTVp.nii.gz",
    ]
    user.save_and_reopen(tmp_path / "again.mrb")
    assert [row[:3] for row in user.rows()] == rows
    user.click_row("Candidate 3")
    user.click("accept")
    assert list(user.states().values()).count("accepted") == 3


def test_a_scene_of_release_0_3_opens_whole(user):
    user.reopen(STORED / "format-2" / "scene.mrb")
    rows = [
        ["GTVp", "Accepted", "5.7 cm³"],
        ["Candidate 2", "Rejected", "0.59 cm³"],
        ["Candidate 3", "To review", "0.84 cm³"],
    ]
    assert ([row[:3] for row in user.rows()], user.text("notice")) == (rows, "")
    user.click_row("GTVp")
    user.click("revert")
    assert user.rows()[0][:2] == ["GTVp draft", "To review"]
