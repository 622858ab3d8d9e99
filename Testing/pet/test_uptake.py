"""Sampling a PET under a contour, and limiting the contour by it."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin.scripted_model import GRID, LARGE, ScriptedCorrector, ball, small_chest
from synthetic_dicom import turned
from synthetic_pet import PET_GRID, hot_spot, reference_suv

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.uptake import cold_part, uptake_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.pet import PetScan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.limiting import excluded_by, uptake_limit
from LungCancerSegLib.pipeline.correction.refinement import Refinement
from LungCancerSegLib.pipeline.prompts import Prompt

FINE = Grid.axial((70, 70, 70), (1, 1, 1), (-34.75, -34.75, -34.75))
COARSE = Grid.axial((25, 25, 25), (4, 4, 4), np.subtract(LARGE, 48))
SPOT = hot_spot(COARSE, LARGE, 8)
RADIUS_AT_40_MM = 8 * np.sqrt(-2 * np.log(0.4))


def distances_mm(mask, centre):
    return np.linalg.norm(mask.grid.to_lps(np.argwhere(mask.array)) - centre, axis=1)


@given(st.integers(-180, 180), st.sampled_from("xyz"), st.integers(0, 99))
def test_the_figures_are_those_of_the_pet_voxels_whose_centres_lie_in_the_contour(degrees, axis, seed):
    grid = turned(PET_GRID, degrees, axis)
    suv = Volume(np.random.default_rng(seed).random(grid.shape, np.float32), grid)
    centre = grid.to_lps((2.3, 3.1, 4.2))
    mask = ball(centre, 8, Grid.axial((21, 21, 21), (1, 1, 1), centre - 10.01))
    inside = suv.array[resample(mask, grid, "nearest").array]
    uptake = uptake_of(mask, suv)
    assert (uptake.suv_max, uptake.suv_mean) == pytest.approx((inside.max(), inside.mean()))
    assert not uptake.warnings("GTV")


def test_a_lesion_between_the_voxel_centres_takes_the_voxel_that_it_lies_in():
    uptake = uptake_of(ball(PET_GRID.to_lps((1, 2.3, 3.3)), 0.9, FINE), reference_suv())
    assert (uptake.suv_max, [caution.kind for caution in uptake.warnings("GTV")]) == (4, ["below_pet_voxel"])


def test_what_lies_outside_the_pet_is_not_counted_as_zero():
    uptake = uptake_of(ball((0, 0, 12), 6, FINE), reference_suv())
    assert (uptake.suv_mean, uptake.covered_share) == (1, pytest.approx(0.5, abs=0.05))
    assert "% of 'GTV' lies outside the PET" in str(uptake.warnings("GTV")[0])
    outside = uptake_of(ball((0, 0, 25), 6, FINE), reference_suv())
    assert (outside.suv_max, outside.warnings("GTV")[0].kind) == (None, "outside_pet")


def test_the_limit_follows_the_true_threshold_and_not_the_pet_voxels():
    mask = ball(LARGE, 18, Grid.axial((41, 41, 41), (1, 1, 1), np.subtract(LARGE, 20)))
    cold, suv_max = cold_part(mask, SPOT, 40)
    kept = mask.with_array(mask.array & ~resample(cold, mask.grid, "nearest").array)
    assert suv_max == pytest.approx(10)
    assert distances_mm(kept, LARGE).max() < RADIUS_AT_40_MM + 0.1
    assert distances_mm(cold, LARGE).min() > RADIUS_AT_40_MM - 0.1


def test_the_limit_keeps_a_necrotic_core_and_what_the_pet_does_not_cover():
    ring = hot_spot(COARSE, LARGE, 9).array - hot_spot(COARSE, LARGE, 5).array
    cold, _ = cold_part(ball(LARGE, 22), Volume(ring, COARSE), 40)
    assert distances_mm(cold, LARGE).min() > 12
    cold, _ = cold_part(ball(LARGE, 18), SPOT.crop((slice(0, 14), slice(0, 25), slice(0, 25))), 40)
    assert cold.grid.to_lps(np.argwhere(cold.array))[:, 2].max() <= LARGE[2] + 6


@pytest.mark.parametrize(
    ("suv", "percent", "cause"),
    [
        (SPOT, 0, "from 5 to 95"),
        (SPOT, np.nan, "from 5"),
        (SPOT, 5, "already within"),
        (SPOT.with_array(0 * SPOT.array), 40, "no uptake"),
    ],
)
def test_a_limit_that_can_do_nothing_says_why(suv, percent, cause):
    with pytest.raises(InputError, match=cause):
        uptake_limit(ball(LARGE, 15), suv, percent)


def test_a_limit_is_stored_whole_and_damage_to_it_is_named():
    limit = uptake_limit(ball(LARGE, 18), SPOT, 40)
    stored = msgspec.json.decode(msgspec.json.encode(limit), type=Prompt)
    assert same_voxels(excluded_by(stored), cold_part(ball(LARGE, 18), SPOT, 40, 5)[0])
    with pytest.raises(InputError, match="damaged"):
        excluded_by(msgspec.structs.replace(limit, excluded_bits=limit.excluded_bits[:20]))


@pytest.fixture
def limited():
    """A ball of 20 mm radius, limited to about 11. The corrector adds all within 6 mm of a click."""
    scan, corrector = Scan(small_chest()), ScriptedCorrector()
    start = Segment("GTV", ball(LARGE, 20))
    refinement = Refinement(lambda *given, **how: corrector.correct(scan.ct, *given, False, (), **how), start, scan)
    correction = refinement.limit_to_uptake(PetScan(SPOT))
    assert distances_mm(refinement.mask, LARGE).max() < RADIUS_AT_40_MM + 0.1
    assert same_voxels(correction.probability.with_array(correction.probability.array > 0.02), refinement.mask)
    return refinement


def test_a_later_click_does_not_bring_back_what_the_limit_removed(limited):
    before = limited.mask
    limited.click(np.add(LARGE, (9, 0, 0)))
    assert same_voxels(limited.mask, before)


def test_a_click_in_what_the_limit_removed_brings_that_part_back(limited):
    before = limited.mask
    limited.click(np.add(LARGE, (13.5, 0, 0)), confirmed=True)
    added = resample(limited.mask, GRID, "nearest").array & ~resample(before, GRID, "nearest").array
    assert volume_cm3(Volume(added, GRID)) > 0.5
    assert distances_mm(Volume(added, GRID), np.add(LARGE, (13.5, 0, 0))).max() < 8
