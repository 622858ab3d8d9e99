"""Carrying a contour through known motion."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from moving_tumour import GRID, POINTS, WALL_X_MM, ball, breath, lung_with, path

from LungCancerSegLib.analysis.measurements import centroid_lps_mm, volume_cm3
from LungCancerSegLib.analysis.metrics import compare
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import needed_part
from LungCancerSegLib.motion.carrying import carry_to_phases
from LungCancerSegLib.motion.deforming import whole_voxels
from LungCancerSegLib.motion.figures import describe_motion, size_change
from LungCancerSegLib.motion.projections import average_of, maximum_of

START = np.array([0, 0, -11])


def kinds(warnings):
    return [warning.kind for warning in warnings]


def in_lung(mask):
    return mask.with_array(mask.array & (POINTS[..., 0] <= WALL_X_MM))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x_mm", "looks"),
    [(0, {}), (17, {}), (17, {"tumour_hu": -620}), (0, {"collapse": True})],
    ids=["in lung", "on the wall", "ground glass on the wall", "beside collapse that was left out"],
)
def test_the_contour_follows_the_tumour(x_mm, looks, default_segmenter):
    centres = START + np.array([(x_mm, 0, 0), (x_mm, 2, 10.5), (x_mm, -1, 25)])
    start = in_lung(ball(centres[0]))
    carried = carry_to_phases([needed_part(ct, start) for ct in breath(centres, **looks)], 0, start, default_segmenter)
    for each, centre in zip(carried, centres, strict=True):
        moved_mm = centroid_lps_mm(each.mask) - centroid_lps_mm(start)
        assert np.linalg.norm(moved_mm - (centre - centres[0])) < 1
        assert volume_cm3(each.mask) == pytest.approx(volume_cm3(start), rel=0.1)
        assert each.warnings == ()


def two_tumours(one_z_mm, other_z_mm):
    centres = (-16, 0, one_z_mm), (12, 0, other_z_mm)
    ct = np.maximum(*(lung_with(centre, 6).array for centre in centres))
    return Volume(ct, GRID), [ball(centre, 6) for centre in centres]


def test_two_lesions_in_one_contour_each_go_their_own_way():
    (first, start), (second, truths) = two_tumours(-20, 22), two_tumours(-2, 19)
    carried = carry_to_phases([first, second], 0, union(start, GRID))
    assert compare(carried[0].mask, union(start, GRID)).dice == 1
    assert compare(carried[1].mask, union(truths, GRID)).dice > 0.9
    assert carried[1].warnings == ()


def test_a_phase_stored_in_another_axis_order_gets_the_contour_on_its_own_voxels():
    other = lung_with((0, 0, 4)).oriented_like(Grid((1, 1, 1), np.diag([-1.0, 1, -1, 1])))
    mask = carry_to_phases([other, lung_with(START)], 1, ball(START))[0].mask
    assert other.grid.box_of(mask.grid)
    assert compare(mask, ball((0, 0, 4))).dice > 0.95


@pytest.mark.parametrize(
    ("ct", "kind"),
    [(lung_with(START, tumour_hu=-850), "poor_match"), (lung_with(START).crop(np.s_[13:34, 0:40, 0:44]), "cut_off")],
)
def test_a_phase_that_does_not_show_the_tumour_is_flagged(ct, kind):
    assert kind in kinds(carry_to_phases([lung_with(START), ct], 0, ball(START))[1].warnings)


def test_a_contour_without_an_edge_to_follow_is_flagged():
    cts = breath([START, START], radius_mm=200)
    assert "no_edge" in kinds(carry_to_phases(cts, 0, ball(START))[1].warnings)


def test_progress_can_cancel():
    def cancel(stage, done):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        carry_to_phases(breath(path(2)), 0, ball(START), progress=cancel)


def test_an_empty_contour_is_refused():
    with pytest.raises(InputError, match="empty"):
        carry_to_phases(breath(path(2)), 0, ball((500, 0, 0)))


@settings(max_examples=15)
@given(st.tuples(*[st.floats(-3, 3)] * 3))
def test_whole_voxels_keep_the_volume_and_the_centre_of_any_shift(shift_mm):
    mask = ball(START).trimmed()
    padded = resample(mask, GRID.crop(np.s_[6:20, 10:30, 10:30]), "linear")
    moved = Volume(
        padded.array, Grid.axial(padded.grid.shape, GRID.spacing_mm, padded.grid.to_lps((0, 0, 0)) + shift_mm)
    )
    shares = resample(moved, padded.grid, "linear")
    result = whole_voxels(shares)
    assert volume_cm3(result) == pytest.approx(volume_cm3(mask), rel=0.01)
    assert np.linalg.norm(centroid_lps_mm(result) - centroid_lps_mm(mask) - shift_mm) < 0.25


def test_a_smooth_breath_has_its_travel_and_no_flags():
    motion = describe_motion([ball(centre) for centre in path(10, 24)], "0123456789")
    assert motion.travel_mm == pytest.approx((0, 3.8, 24), abs=0.5)
    assert not any(phase.flags for phase in motion.phases)


@pytest.mark.parametrize(
    ("shift_mm", "radius_mm", "kind"), [(9, 9, "odd_position"), (0, 10.5, "odd_volume"), (0, -1, "empty_phase")]
)
def test_only_the_phase_that_is_out_of_line_is_flagged(shift_mm, radius_mm, kind):
    masks = [ball(centre) for centre in path(10)]
    masks[3] = ball(path(10)[3] + (0, 0, shift_mm), radius_mm)
    flags = [kinds(phase.flags) for phase in describe_motion(masks, "0123456789").phases]
    assert flags == [[kind] if number == 3 else [] for number in range(10)]


def test_projections_are_the_mean_and_the_maximum():
    cts = breath(path(3))
    stack = np.array([ct.array for ct in cts])
    assert np.array_equal(average_of(cts).array, np.rint(stack.mean(axis=0)))
    assert np.array_equal(maximum_of(cts).array, stack.max(axis=0))


def test_a_tumour_that_has_gone_has_shrunk_by_all_of_its_size():
    change = size_change(ball(START), ball(START, -1))
    assert (change.volume_percent, change.diameter_percent, change.diameters_mm) == (-100, -100, (18, 0))


@pytest.mark.slow
def test_the_figures_load_neither_itk_nor_dicom():
    modules = "motion.figures", "motion.carried", "motion.carried", "motion.projections", "files.phase_names"
    code = f"import sys, {', '.join(f'LungCancerSegLib.{name}' for name in modules)}; print(*sys.modules)"
    assert not {"SimpleITK", "pydicom"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
