"""The logic as Slicer scripts use it."""

import re
import sys
from pathlib import Path

import pytest
import slicer
from standin.scripted_model import MISSED

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher

pytestmark = pytest.mark.slow


@pytest.fixture
def logic(order):
    logic = sys.modules["LungCancerSeg"].LungCancerSegLogic()
    yield logic
    logic.close()


def test_the_example_in_the_docs_runs_without_the_panel(logic, ct_node, tmp_path):
    page = (Path(__file__).resolve().parents[2] / "docs" / "scripting.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    exec(example.replace('"/data/exports"', repr(str(tmp_path))), {"slicer": slicer})
    assert len(list(tmp_path.glob("*/accepted-GTVp.nii.gz"))) == 1


def test_the_example_of_corrections_in_the_docs_runs(logic, ct_node):
    page = (Path(__file__).resolve().parents[2] / "docs" / "scripting.md").read_text("utf-8")
    logic.run()
    logic.wait()
    exec(re.search(r"## Correcting\n\n```python\n(.*?)```", page, re.DOTALL)[1], {"logic": logic})
    corrected = [(entry.role, len(entry.prompts)) for entry in logic.candidates if entry.prompts]
    assert corrected == [("primary", 2), ("other", 1)]


def test_a_script_shares_the_panels_logic_and_hears_its_signals(user, logic, tmp_path):
    assert logic is user.logic
    heard = []
    logic.run_finished.connect(lambda result: heard.append(len(result.candidates)))
    logic.exported.connect(lambda folder: heard.append(folder.parent))
    for verb in (
        logic.run,
        lambda: logic.add_at(Click(MISSED)),
        logic.accept,
        lambda: logic.export(tmp_path, acknowledged=None),
    ):
        assert verb()
        logic.wait()
    assert heard == [2, 1, tmp_path]
    assert list(user.states().values()) == ["pending", "pending", "accepted"]


def test_a_refused_verb_and_a_failed_job_reach_the_script(logic, ct_node, order):
    logic.choose_ct(ct_node)
    assert not logic.accept()
    assert logic.notice.text == "Select a candidate first."
    order.write_text("fail")
    assert logic.run()
    with pytest.raises(InputError, match="ZeroDivisionError"):
        logic.wait()


def test_progress_does_not_synchronise_the_scene(user, order, monkeypatch):
    shares, passes = [], []
    user.logic.progressed.connect(lambda _stage, share: shares.append(share))
    order.write_text("wait")
    user.logic.run()
    user.wait_until(lambda: len(shares) > 10)
    monkeypatch.setattr(SceneWatcher, "synchronise", passes.append)
    user.wait_until(lambda: len(shares) > 30)
    assert (user.widget("progress").value, passes) == (50, [])
