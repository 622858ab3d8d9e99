import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from shapes import STORAGE_ORDERS, ball, grids, stored_as, voxel_centres

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import longest_mm, measure, short_axis_mm
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

GRID = Grid.axial((40, 12, 12), (3, 1, 2), (100, 0, 0))
CT = Volume(np.broadcast_to(np.arange(12, dtype=np.int16) * 10, GRID.shape), GRID)


def a_tall_block():
    array = np.zeros(GRID.shape, bool)
    array[0:31, 1:10, 2:9] = True
    return Volume(array, GRID)


@given(st.sampled_from(STORAGE_ORDERS))
def test_a_block_measures_as_worked_out_by_hand(storage):
    figures = measure(stored_as(a_tall_block(), *storage), CT, midline_x_mm=0)
    assert figures.volume_cm3 == pytest.approx(31 * 9 * 7 * 6 / 1000)
    assert figures.diameter_mm == pytest.approx(np.hypot(8, 12))
    assert figures.longest_mm == figures.solid_mm == pytest.approx(np.linalg.norm([90, 8, 12]))
    assert figures.centre_lps_mm == pytest.approx((110, 5, 45))
    assert figures.mean_hu == pytest.approx(50)


@given(grid=grids(), seed=st.integers(0, 999), density=st.sampled_from([0.05, 0.5, 0.95]))
def test_the_longest_dimension_is_the_greatest_distance_between_any_two_voxels(grid, seed, density):
    array = np.random.default_rng(seed).random(grid.shape) < density
    array[0, 0, 0] = array[1, 1, 1] = True
    assert longest_mm(Volume(array, grid)) == pytest.approx(pdist(grid.to_lps(np.argwhere(array))).max())


@pytest.mark.parametrize("storage", STORAGE_ORDERS[::13])
@pytest.mark.parametrize(("core_radius_mm", "solid_mm"), [(0, 0), (8, 16), (21, 42)])
def test_the_solid_part_leaves_out_ground_glass_and_the_vessels_in_it(storage, core_radius_mm, solid_mm):
    grid = Grid.axial((40, 70, 70), (1.25, 0.7, 0.7), (-24, -24, -24))
    contour = ball(grid, (0, 0, 0), 21)
    hu = np.where(contour.array, -550, -850)
    hu[19:21, 34:36] = 40
    hu[ball(grid, (0, 0, 0), core_radius_mm).array] = 30
    figures = measure(stored_as(contour, *storage), Volume(hu, grid), None)
    assert (figures.longest_mm, figures.solid_mm) == pytest.approx((42, solid_mm), abs=1.2)
    assert ("no solid part" in figures.lengths_text) == (solid_mm == 0)


@pytest.mark.parametrize(("midline", "side"), [(50, "left"), (170, "right"), (105, "midline"), (None, "unknown")])
def test_the_side_is_judged_from_the_patient_and_not_the_origin(midline, side):
    assert measure(a_tall_block(), CT, midline).side == side


def test_an_empty_mask_has_no_centre():
    figures = measure(CT.with_array(np.zeros(GRID.shape, bool)), CT, 0)
    assert (figures.volume_cm3, figures.centre_lps_mm) == (0, None)


def test_voxels_that_touch_at_a_corner_are_one_lesion():
    array = np.zeros(GRID.shape, bool)
    array[1, 1, 1] = array[2, 2, 2] = array[2, 2, 4] = True
    assert sorted(part.array.sum() for part in components(Volume(array, GRID))) == [1, 2]


@given(st.sampled_from(STORAGE_ORDERS), st.floats(0, np.pi))
def test_the_short_axis_is_axial_and_across_the_longest_diameter(storage, angle):
    grid = Grid.axial((9, 60, 80), (5, 0.6, 0.5), (-20, -18, -20))
    x, y, z = np.moveaxis(voxel_centres(grid), -1, 0)
    turned = (x + 1j * y) * np.exp(1j * angle)
    node = Volume((turned.real / 15) ** 2 + (turned.imag / 6) ** 2 + (z / 19) ** 2 <= 1, grid)
    assert short_axis_mm(stored_as(node, *storage)) == pytest.approx(12, abs=0.8)


def test_the_short_axis_of_nothing_is_zero_and_of_one_voxel_a_pixel():
    voxel = a_tall_block().crop((slice(1, 2), slice(2, 3), slice(3, 4)))
    assert (short_axis_mm(voxel), short_axis_mm(voxel.with_array(~voxel.array))) == (1, 0)
