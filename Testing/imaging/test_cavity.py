import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import voxel_centres

from LungCancerSegLib.imaging.anatomy import depth_outside_cavity_mm, find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.smoothing import blur_for_noise, blurred_in_plane
from LungCancerSegLib.imaging.volume import Volume

GRID = Grid.axial((130, 66, 90), (4, 4, 4), (-178, -130, -220))
X, Y, Z = np.moveaxis(voxel_centres(GRID), -1, 0)


def within(centre, radii):
    return sum(((axis - c) / r) ** 2 for axis, c, r in zip((X, Y, Z), centre, radii, strict=True)) <= 1


def head_to_belly(*solids):
    """The lungs reach from z = -104 to 104, over domes at -50, and the trachea joins them to a wide mouth."""
    lungs = within((-72, 0, 0), (54, 74, 104)) | within((72, 0, 0), (54, 74, 104))
    lungs &= ~within((0, -20, -130), (160, 80, 90))
    airways = (within((0, 0, 0), (9, 9, np.inf)) & (Z > 20) & (Z < 240)) | within((0, 0, 20), (60, 9, 9))
    hu = np.where(within((0, 0, 0), (168, 118, np.inf)), 45, -1000)
    hu[lungs] = -840
    hu[airways | within((0, -10, 250), (25, 30, 20))] = -1000
    hu[within((0, 88, 0), (16, 16, np.inf))] = 400
    for solid in solids:
        hu[solid] = 35
    return Volume(hu.astype(np.int16), GRID)


def outside_mm(ct, point):
    depths = depth_outside_cavity_mm(find_chest(ct), 60)
    if not depths.grid.contains(point):
        return np.inf
    return depths.array[tuple(np.rint(depths.grid.to_index(point)).astype(int))]


def test_the_lungs_stop_short_of_the_mouth():
    assert find_chest(head_to_belly()).search_region(0).high_mm[2] < 150


@pytest.mark.parametrize("point", [(0, -10, 230), (50, -40, -110)], ids=["tongue", "stomach"])
def test_the_tongue_and_the_stomach_are_outside(point):
    assert outside_mm(head_to_belly(), point) > 25


@pytest.mark.parametrize(
    ("centre", "radii"),
    [
        ((-72, 0, 90), (35, 35, 30)),
        ((-72, 10, -35), (30, 30, 28)),
        ((-120, 0, 20), (28, 28, 28)),
        ((0, -20, 0), (15, 15, 15)),
        ((-72, 0, 0), (60, 80, 110)),
    ],
    ids=["apex", "diaphragm", "chest wall", "mediastinum", "collapsed lung"],
)
def test_a_tumour_that_leaves_no_air_around_it_is_inside(centre, radii):
    assert outside_mm(head_to_belly(within(centre, radii)), centre) <= 8


@given(st.floats(0.05, 2))
def test_a_blur_keeps_the_sum_and_has_the_stated_variance(variance):
    spot = np.zeros((1, 21, 21), np.int16)
    spot[0, 10, 10] = 1000
    (plane,) = blurred_in_plane(spot, variance) / 1000
    assert plane.sum() == pytest.approx(1, abs=1e-5)
    for profile in (plane.sum(0), plane.sum(1)):
        assert profile @ (np.arange(21) - 10) ** 2 == pytest.approx(variance, rel=1e-4)


def test_only_a_noisy_scan_is_blurred_and_only_as_far_as_needed():
    grid, grain = Grid.axial((8, 96, 96), (2, 0.6, 0.6)), np.random.default_rng(0).standard_normal((8, 96, 96))
    quiet, noisy = (Volume((40 + noise_hu * grain).astype(np.int16), grid) for noise_hu in (15, 50))
    assert blur_for_noise(quiet, 22) == 0
    assert 16 < blurred_in_plane(noisy.array, blur_for_noise(noisy, 22)).std() < 26
