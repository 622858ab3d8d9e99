import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from monai import metrics as monai
from shapes import STORAGE_ORDERS, ball, stored_as, triples

from LungCancerSegLib.analysis.metrics import compare, metric_rows
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

GRID = Grid.axial((16, 40, 40), (3, 0.9, 1.1))


def block(shape, origin_mm=(0, 0, 0), spacing_mm=(1, 1, 1)):
    return Volume(np.ones(shape, bool), Grid.axial(shape, spacing_mm, origin_mm))


def test_two_shifted_cubes_give_the_values_worked_out_by_hand():
    metrics = compare(block((10, 10, 10), (4, 0, 0)), block((10, 10, 10)))
    assert (metrics.dice, metrics.iou) == pytest.approx((0.6, 600 / 1400))
    assert (metrics.sensitivity, metrics.ppv, metrics.volume_ratio) == pytest.approx((0.6, 0.6, 1))
    assert (metrics.hausdorff_mm, metrics.hd95_mm, metrics.centroid_shift_mm) == pytest.approx((4, 4, 4))
    # In each of 10 slices: the near side's 10 pixels, 2 beside it, and the 4 in the middle of the far side.
    assert metrics.added_path_length_mm == pytest.approx(10 * (10 + 2 + 4))


def test_a_contour_inside_the_reference_misses_but_does_not_exceed():
    metrics = compare(block((5, 10, 10), spacing_mm=(2, 1, 1)), block((10, 10, 10), spacing_mm=(2, 1, 1)))
    assert (metrics.sensitivity, metrics.ppv) == pytest.approx((0.5, 1))
    assert (metrics.prediction_volume_cm3, metrics.reference_volume_cm3) == pytest.approx((1, 2))
    assert (metrics.volume_difference_cm3, metrics.volume_ratio) == pytest.approx((-1, 0.5))
    assert metrics.added_path_length_mm == pytest.approx(5 * 36)


@settings(max_examples=12)
@given(triples(st.floats(12, 26)), st.floats(4, 11), st.floats(4, 11))
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_surface_metrics_equal_monai(centre, radius, other_radius):
    prediction, reference = ball(GRID, centre, radius), ball(GRID, (20, 18, 22), other_radius)
    pair = [torch.from_numpy(mask.array)[None, None] for mask in (prediction, reference)]
    shared = {"include_background": True, "spacing": GRID.spacing_mm.tolist()}
    metrics = compare(prediction, reference)
    for ours, theirs in (
        (metrics.dice, monai.compute_dice(*pair)),
        (metrics.iou, monai.compute_iou(*pair)),
        (metrics.hausdorff_mm, monai.compute_hausdorff_distance(*pair, **shared)),
        (metrics.hd95_mm, monai.compute_hausdorff_distance(*pair, percentile=95, **shared)),
        (metrics.mean_surface_distance_mm, monai.compute_average_surface_distance(*pair, symmetric=True, **shared)),
        (metrics.surface_dice, monai.compute_surface_dice(*pair, class_thresholds=[2], **shared)),
    ):
        assert ours == pytest.approx(theirs.item(), abs=1e-4)


def test_a_distant_false_sphere_shows_in_hd95():
    grid = Grid.axial((14, 40, 120), (3, 0.977, 0.977), (-20, -19.5, -19.5))
    reference = ball(grid, (0, 0, 0), 15)
    metrics = compare(reference.with_array(reference.array | ball(grid, (80, 0, 0), 5).array), reference)
    assert metrics.dice == pytest.approx(0.982, abs=0.003)
    assert (metrics.hausdorff_mm, metrics.hd95_mm) == pytest.approx((70.3, 64.5), abs=1.5)


@given(st.sampled_from(STORAGE_ORDERS), st.sampled_from(STORAGE_ORDERS))
def test_storage_order_changes_no_metric(one, other):
    prediction, reference = ball(GRID, (17, 15, 20), 9), ball(GRID, (20, 18, 22), 11)
    turned = compare(stored_as(prediction, *one), stored_as(reference, *other))
    assert vars(turned) == pytest.approx(vars(compare(prediction, reference)))


def test_masks_on_different_grids_meet_in_physical_space():
    fine = Grid.axial((60, 60, 60), (0.5, 0.5, 0.5), (5.1, 3.2, 7.3))
    metrics = compare(ball(GRID, (20, 18, 22), 12), ball(fine, (20, 18, 22), 12))
    assert metrics.dice > 0.97
    assert metrics.centroid_shift_mm < 0.3


@pytest.mark.parametrize(("predicted", "expected"), [(False, True), (True, False), (False, False)])
def test_an_empty_mask_scores_zero_and_leaves_distances_undefined(predicted, expected):
    metrics = compare(*(ball(GRID, (20, 18, 22), 8 if there else -1) for there in (predicted, expected)))
    assert (metrics.dice, metrics.iou, metrics.surface_dice) == (0, 0, 0)
    assert {row.text for row in metric_rows(metrics) if row.key in ("hd95_mm", "centroid_shift_mm")} == {"undefined"}
