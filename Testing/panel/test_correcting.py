"""Correcting contours with the mouse."""

import pytest
from driving.mouse import ViewMouse

pytestmark = pytest.mark.slow


def test_clicks_and_strokes_change_the_contour(reviewer):
    reviewer.press("C")
    mouse = ViewMouse(reviewer)
    v = reviewer.opened.selected_entries[0].measurements.volume_cm3
    mouse.click((36, 6, -9))
    assert reviewer.opened.selected_entries[0].measurements.volume_cm3 > v, reviewer.logic.notice
    mouse.click((16, 6, -9), "Right")
    mouse.drag([(16, 16, -9), (26, 19, -9)])
    mouse.scroll()
    mouse.scroll(True)
    assert len(reviewer.opened.selected_entries[0].prompts) == 3
    reviewer.application.draw_axial_view()
    reviewer.press("Escape")
