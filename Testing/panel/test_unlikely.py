"""The findings that are listed apart, and what the confidence is called."""

from dataclasses import replace

import pytest
from driving import nodes
from standin.scripted_model import LARGE, MISSED, scripted_result, small_chest

from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.slicer_ui.reviewing.searches import RING

pytestmark = pytest.mark.slow


def shows_ring(user):
    return bool((user.application.draw_axial_view() == RING).all(axis=-1).any())


def test_an_unlikely_finding_can_be_looked_at_and_taken_up(reviewer):
    assert not reviewer.widget("unlikely").visible
    nodes.add_volume(small_chest([(LARGE, 10, 0.9), (MISSED, 12, 0.56)]), "Faint")
    reviewer.choose("ct", "Faint")
    reviewer.click("run")
    assert [row[::5] for row in reviewer.rows("unlikelyFindings")] == [["Finding 2", "Add to list"]]
    reviewer.click("clickTool")
    reviewer.click_row("Finding 2", name="unlikelyFindings")
    assert (shows_ring(reviewer), len(reviewer.rows()), reviewer.logic.tools.tool) == (True, 1, None)
    reviewer.click_in_row("unlikelyFindings", 0, "rowLink")
    assert reviewer.opened.selected_entries[0].measurements.centre_lps_mm == pytest.approx(MISSED, abs=1)
    assert (shows_ring(reviewer), len(reviewer.rows()), reviewer.can_use("unlikely")) == (False, 2, False)
    reviewer.click("undo")
    assert len(reviewer.rows("unlikelyFindings")) == 1


@pytest.mark.parametrize(
    ("is_calibrated", "title", "tip"), [(True, "% likely", "chance that"), (False, "score 0.", "not the")]
)
def test_the_confidence_is_called_a_chance_only_if_it_is_one(user, is_calibrated, title, tip):
    run = replace(scripted_result(Scan(small_chest())), is_calibrated=is_calibrated)
    user.logic._scene.change(lambda opened: opened.review.add_run(run))
    assert title in user.rows()[0][3]
    assert tip in user.row_widgets()[0].toolTip
