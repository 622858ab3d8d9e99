"""The grade in a contour's row, and the unsure stretches of its border."""

from dataclasses import replace

import numpy as np
import pytest
import qt
from driving import looks, nodes
from standin.scripted_model import LARGE, SMALL, scripted_result, small_chest

from LungCancerSegLib.analysis.unsure import middle_lps_mm
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

pytestmark = pytest.mark.slow

LONG_WARNING = Caution("at_scan_edge", "{subject} reaches the edge of the scan.")


@pytest.fixture
def graded(user):
    """The two candidates' borders fade slowly. The larger is selected."""
    run = scripted_result(Scan(small_chest()))
    large, small = (
        replace(found, expected_dice=dice, grade=grade, doubts=(LONG_WARNING,))
        for found, dice, grade in zip(run.candidates, (0.61, 0.88), ("poor", "good"), strict=True)
    )
    user.logic._scene.change(lambda opened: opened.review.add_run(replace(run, candidates=(large, small))))
    user.click_row("Candidate 1")
    return user


def grades(user):
    labels = [row.findChild(qt.QWidget, "rowGrade") for row in user.row_widgets()]
    return [label.text if label.visible else "" for label in labels]


def shows_violet(user):
    red, green, blue = np.moveaxis(user.application.draw_axial_view().astype(int), -1, 0)
    return bool(((blue > green + 40) & (red > green + 10)).any())


def test_a_row_shows_its_grade_until_the_contour_is_changed(graded):
    assert grades(graded) == ["Poor border", "Good border"]
    assert "0.61" in graded.row_widgets()[0].toolTip
    for screen in ((911, 512), (1366, 768)):
        graded.application.set_screen(screen)
        graded.wait()
        assert looks.flaws(graded.panel) == []
    graded.slide(1)
    assert grades(graded) == ["", "Good border"]
    graded.click("undo")
    assert grades(graded) == ["Poor border", "Good border"]


def test_one_key_goes_through_the_marked_stretches(graded):
    graded.click_row("Candidate 2", add=True)
    graded.act(graded.logic.merge)
    stretches = graded.logic.unsure.stretches
    assert len(stretches) == 2
    assert "U goes to" in graded.text("nextStep")
    for number, centre in ((1, LARGE), (2, SMALL), (1, LARGE)):
        graded.press("U")
        point = middle_lps_mm(stretches[number - 1])
        assert np.linalg.norm(point - centre) < 13
        assert graded.logic.notice.text == f"Unsure stretch {number} of 2."
        assert all(abs(view.plane.heights_mm(np.array(nodes.ras(point)))) < 0.1 for view in SliceView.all())
        assert shows_violet(graded)
    graded.go_to("Data")
    assert not shows_violet(graded)
    graded.return_to_panel()
    assert shows_violet(graded)
    graded.click("accept")
    assert not shows_violet(graded)


def test_a_model_that_is_not_calibrated_has_no_grades_and_no_marks(reviewer):
    assert (grades(reviewer), shows_violet(reviewer)) == (["", ""], False)
    reviewer.press("U")
    assert "No stretch" in reviewer.logic.notice.text
