import numpy as np
from shapes import ball, stored_as

from lungcancerseg_study.evaluation.figures import surface_picture
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment

GRID = Grid.axial((30, 40, 40), (2, 1.5, 1.5), (-30, -30, -30))


def views(reference, prediction):
    """[view, row, column, RGB], with the reference red and the prediction blue, and without the white writing."""
    pixels = np.array(surface_picture(Segment("", reference, (1, 0, 0)), Segment("", prediction, (0, 0, 1))))
    return np.array(np.split(pixels * (pixels[..., 1:2] == 0), 4, axis=1))


def centre(colour):
    return np.argwhere(colour > 30).mean(axis=0)


def test_the_views_are_from_the_front_and_the_left_with_the_head_up_however_a_mask_is_stored():
    left_back_and_high = stored_as(ball(GRID, (15, 15, 15), 8), (1, 2, 0), (1, 0, 1))
    _, _, front, left = views(ball(GRID, (-10, -10, -10), 8), left_back_and_high)
    for view in (front, left):
        assert np.sign(centre(view[..., 2]) - centre(view[..., 0])).tolist() == [-1, 1]


def test_the_nearer_surface_hides_the_farther_one():
    reference, _, front, left = views(ball(GRID, (0, 12, 0), 6), ball(GRID, (0, -12, 0), 10))
    assert [view[..., 0].any() for view in (reference, front, left)] == [True, False, True]
