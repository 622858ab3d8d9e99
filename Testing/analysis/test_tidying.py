"""Tidying takes crumbs and pinholes, and leaves cavities, small nodules, links and what a person drew."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from shapes import STORAGE_ORDERS, ball, stored_as

from LungCancerSegLib.analysis.contours import components, same_voxels
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.analysis.tidying import crumbs_and_pinholes, holes, tidied, tidied_copy, without_pinholes
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

GRID = Grid.axial((21, 50, 70), (2, 1, 1))
CENTRE = (25, 25, 20)
PINHOLE, CRUMB = np.s_[10, 24:26, 24:26], np.s_[17, 24:26, 24:27]


def ragged():
    mask = ball(GRID, CENTRE, 13)
    mask.array[PINHOLE], mask.array[CRUMB] = False, True
    return mask


def test_crumbs_pinholes_and_burrs_go():
    mask = ragged()
    mask.array[9, 25, 38:41] = True
    assert crumbs_and_pinholes(mask) == 2
    tidy = tidied(mask)
    assert crumbs_and_pinholes(tidy) == 0
    assert not tidy.array[9, 25, 39:41].any()
    assert dice(tidy, ball(GRID, CENTRE, 13)) > 0.99


def test_a_cavity_stays_with_its_thin_wall():
    mask = ball(GRID, CENTRE, 13)
    mask.array[9:12] &= ndimage.distance_transform_edt(mask.array[9:12], (99, 1, 1)) <= 1
    assert np.array_equal(holes(tidied(mask).array) > 0, holes(mask.array) > 0)
    assert holes(mask.array)[9:12, 25, 25].all()


@pytest.mark.parametrize("radius_mm", [2.1, 3, 4.5])
def test_a_small_nodule_loses_nothing_alone_or_beside_a_tumour(radius_mm):
    nodule = ball(GRID, (55, 25, 20), radius_mm)
    for mask in (nodule, nodule.with_array(nodule.array | ragged().array)):
        assert tidied(mask).array[nodule.array].all()


def test_what_a_person_drew_stays():
    free = Volume(np.ones(GRID.shape, bool), GRID)
    free.array[17] = free.array[10, 24, 24] = False
    tidy = tidied(ragged(), free).array
    assert tidy[CRUMB].all()
    assert not tidy[10, 24, 24]


def test_a_carried_copy_keeps_only_the_crumbs_and_pinholes_of_its_original():
    moved = Volume(ragged().array, GRID.crop(np.s_[4:25, 3:53, 0:70]))
    assert same_voxels(tidied_copy(moved, ragged()), moved)
    assert crumbs_and_pinholes(tidied_copy(moved, tidied(ragged()))) == 0


def test_filling_pinholes_takes_nothing_away():
    expected = ragged()
    expected.array[PINHOLE] = True
    assert same_voxels(without_pinholes(ragged()), expected)


@given(st.integers(0, 10**6), st.sampled_from(STORAGE_ORDERS))
def test_any_part_stays_whole_in_any_axis_order_and_changes_only_where_it_is_free(seed, order):
    rng, grid = np.random.default_rng(seed), Grid.axial((8, 30, 30), (2.5, 0.9, 0.9))
    noise = Volume(ndimage.gaussian_filter(rng.normal(size=grid.shape), (0.5, 1.5, 1.5)) > 0.05, grid)
    mask = max(components(noise), key=lambda part: part.array.sum())
    tidy = tidied(mask)
    assert len([*components(tidy)]) == 1
    assert same_voxels(tidied(stored_as(mask, *order)), tidy)
    free = ball(mask.grid, rng.uniform(5, 20, 3), 8)
    assert np.array_equal(tidied(mask, free).array[~free.array], mask.array[~free.array])
