"""The geometry of the brush, Smooth and Fill holes, and what a correction is said to have changed."""

import numpy as np
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from shapes import STORAGE_ORDERS, ball, grids, stored_as, triples, voxel_centres
from standin.scripted_model import GRID, LARGE, MISSED

from LungCancerSegLib.analysis.contours import components, same_voxels
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.changes import Change, SeenSlices
from LungCancerSegLib.review.hand_edits import BrushStroke, brushed, densely, smoothed, without_holes

FINE = Grid.axial((20, 48, 48), (2.0, 0.8, 0.8))
UP = (0, 0, 1)


def whole(mask, grid):
    return resample(mask, grid, "nearest").array


def areas(mask, grid=FINE):
    return whole(mask, grid).sum(axis=(1, 2))


def border_length(mask):
    return sum(np.diff(np.pad(mask.array, 1), axis=axis).sum() for axis in (1, 2))


def blobs(number):
    """Ragged pieces of many sizes, some at the CT's edge."""
    noise = np.random.default_rng(number).normal(size=FINE.shape)
    field = ndimage.gaussian_filter(noise, (1.5, 4, 4)) + 0.05 * ndimage.gaussian_filter(noise, (0, 1, 1))
    return Volume(field > np.quantile(field, 0.9), FINE)


@seed(25)
@given(
    grids(), triples(st.floats(-3, 3)), st.lists(triples(st.floats(-8, 8)), min_size=1, max_size=4), st.floats(1, 20)
)
def test_the_brush_paints_what_any_view_shows_under_it_and_nothing_else(grid, turn, offsets_mm, diameter_mm):
    axes = Rotation.from_rotvec(turn).as_matrix()
    centre = grid.to_lps(np.array(grid.shape) / 2 - 0.37)
    points = centre + np.array(offsets_mm)[:, :2] @ axes[:2]
    painted = whole(brushed(points, axes[2], diameter_mm, grid), grid)
    path, voxel_mm = densely(points, 0.05), np.linalg.norm(grid.spacing_mm) / 2

    from_centre = voxel_centres(grid)[painted] - centre
    assert (np.abs(from_centre @ axes[2]) <= np.abs(axes[2] @ grid.affine[:3, :3]).sum() / 2 + 1e-3).all()
    apart_mm = np.linalg.norm((from_centre[:, None] - (path - centre)) @ axes[:2].T, axis=-1).min(axis=1)
    assert (apart_mm <= max(diameter_mm / 2, voxel_mm) + 0.05).all()

    random = np.random.default_rng(0)
    angles, radii_mm = random.uniform(0, 7, 300), random.uniform(0, max(0.99 * diameter_mm / 2 - voxel_mm, 0), 300)
    seen = random.choice(path if radii_mm.any() else points, 300)
    seen += (radii_mm * [np.cos(angles), np.sin(angles)]).T @ axes[:2]
    shown = np.rint(grid.to_index([point for point in seen if grid.contains(point)] or np.empty((0, 3)))).astype(int)
    assert painted[*shown.T].all()


@pytest.mark.parametrize("normal", [UP, (0, 0, -1)])
@pytest.mark.parametrize(("height_mm", "index"), [(10, 5), (10.9, 5), (11, 6)])
def test_a_dab_is_a_disc_on_one_slice_even_between_two(normal, height_mm, index):
    painted = areas(brushed([(20, 20, height_mm)], normal, 12, FINE))
    assert np.flatnonzero(painted).tolist() == [index]
    assert painted[index] * 0.8**2 == pytest.approx(np.pi * 6**2, rel=0.05)


def test_the_brush_stays_within_the_ct():
    assert FINE.holds(brushed([(-9, 3, 10), (3, 3, 10)], UP, 12, FINE).grid)
    assert not any(brushed([point], UP, 12, FINE).array.any() for point in [(-20, 3, 10), (9, 9, 90)])


@pytest.mark.parametrize("number", range(8))
def test_smoothing_shortens_the_border_and_keeps_every_piece_with_its_slices(number):
    for piece in components(blobs(number)):
        after = smoothed(piece, FINE)
        assert np.array_equal(areas(after), areas(piece))
        assert len(list(components(after))) == 1
        assert FINE.holds(after.grid)
    before, after = blobs(number), smoothed(blobs(number), FINE)
    assert border_length(after) < border_length(before)
    assert after.array.sum() == pytest.approx(before.array.sum(), rel=0.01)


@pytest.mark.parametrize("radius_mm", [0.5, 1.5, 2.5, 4])
def test_a_small_nodule_beside_a_mass_outlasts_any_smoothing(radius_mm):
    nodule = ball(FINE, (32, 32, 20), radius_mm)
    mask = union([nodule, ball(FINE, (14, 14, 20), 12)], FINE)
    for _ in range(10):
        mask = smoothed(mask, FINE)
    smallest = min(components(mask), key=lambda piece: piece.array.sum())
    assert np.array_equal(areas(smallest), areas(nodule))
    assert (whole(smallest, FINE) & nodule.array).sum() >= 0.85 * nodule.array.sum()


def test_smoothing_takes_off_a_spike_and_closes_a_notch():
    round_one = ball(FINE, (19.2, 19.2, 20), 12)
    rough = round_one.array.copy()
    rough[10, 24, 38:46], rough[10, 24, 9:15] = True, False
    after = whole(smoothed(Volume(rough, FINE), FINE), FINE)
    assert (after[10, 24, 42:].any(), after[10, 24, 11:15].all()) == (False, True)
    assert (after != round_one.array).sum() < 0.02 * rough.sum()


@pytest.mark.parametrize("number", range(4))
def test_holes_are_filled_on_each_axial_slice(number):
    mask = blobs(number).with_array(ndimage.binary_dilation(blobs(number).array, iterations=2) & ~blobs(number).array)
    expected = np.array([ndimage.binary_fill_holes(plane) for plane in mask.array])
    assert expected.sum() > mask.array.sum()
    assert np.array_equal(whole(without_holes(mask.trimmed(), FINE), FINE), expected)


@pytest.mark.parametrize("storage", STORAGE_ORDERS[5::9])
def test_no_edit_depends_on_the_order_in_which_the_ct_is_stored(storage):
    mask = blobs(0)
    stored = stored_as(mask, *storage)
    for edit in (smoothed, without_holes, lambda _mask, grid: brushed([(9, 9, 10), (20, 13, 10)], UP, 7, grid)):
        assert same_voxels(edit(mask, FINE), edit(stored, stored.grid))
    assert str(Change.between(stored, smoothed(mask, FINE), stored.grid)) == str(
        Change.between(mask, smoothed(mask, FINE), FINE)
    )


def test_a_change_is_told_in_cubic_centimetres_and_slices():
    grid = Grid.axial((20, 60, 60), (1, 1, 1))

    def block(slices, rows, columns):
        return Volume(np.ones((slices, rows, columns), bool), grid.crop(np.s_[0:slices, 0:rows, 0:columns]))

    assert str(Change.between(block(1, 40, 35), block(10, 40, 35), grid)) == "+13 cm³ on 9 slices"
    assert str(Change.between(block(1, 2, 2), block(1, 1, 1), grid)) == "−0.003 cm³ on 1 slice"
    assert str(Change.between(block(3, 50, 10), block(3, 10, 21), grid)) == "+0.33 cm³, −1.2 cm³ on 3 slices"


def test_a_changed_slice_is_unseen_until_it_is_looked_at_in_its_new_shape(review):
    def marks(*slices):
        seen.follow(review.listing)
        found = seen.look_at(review.listed("Candidate_1"), slices)
        return sorted(found.changed), sorted(found.unseen)

    seen = SeenSlices(review.listing)
    assert marks() == ([], [])
    review.edit("Candidate_1", BrushStroke(ball(GRID, LARGE, 4), False).applied_to(review.listed("Candidate_1").mask))
    assert marks(9) == ([8, 9, 10], [8, 10])
    assert marks(10) == ([8, 9, 10], [8])
    review.history.undo()
    assert marks(9) == ([10], [10])


def test_a_run_is_no_correction_and_a_new_contour_is_one(review, run_on):
    before = review.listing
    (key,) = review.add_run(run_on(click=MISSED))
    assert Change.of_step(before, review.listing, key) is None
    key = review.add_drawn(mask=ball(GRID, LARGE, 4))
    assert Change.of_step(before, review.listing, key).slice_count == 3
