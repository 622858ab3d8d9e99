"""What each prompt does, with a corrector that outlines soft tissue or changes nothing."""

import tracemalloc

import numpy as np
import pytest
from shapes import ball
from synthetic_pet import hot_spot

from LungCancerSegLib.analysis.contours import contour_at, kept_percent, same_voxels
from LungCancerSegLib.analysis.measurements import short_axis_mm, volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.limiting import uptake_limit
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Split, Stroke

GRID = Grid.axial((41, 81, 121), (2, 1, 1), (-60, -40, -40))
TUMOUR, NEIGHBOUR = ball(GRID, (0, 0, 0), 15), ball(GRID, (21, 0, 0), 8)
FUSED = TUMOUR.with_array(TUMOUR.array | NEIGHBOUR.array)
NECK = Split(((14, -9, 0), (14, 9, 0)), (0, 0, 1))
NAN = float("nan")


def scan_of(mask, around_hu=-850):
    hu = np.where(mask.array, 40, around_hu).astype(np.int16)
    hu[:, :2] = -1000
    return mask.with_array(hu)


def axial_box(half_mm):
    return (-half_mm, -half_mm, -99), ((2 * half_mm, 0, 0), (0, 2 * half_mm, 0), (0, 0, 200))


@pytest.mark.parametrize("radius_mm", [6, 15, 38])
def test_a_first_click_is_framed_again_until_the_lesion_fits(answering, radius_mm):
    lesion = ball(GRID, (0, 0, 0), radius_mm)
    refinement = answering("soft tissue").refine(scan_of(lesion))
    refinement.click((0.6 * radius_mm, 0, 0))
    assert dice(refinement.mask, lesion) > 0.9


def test_a_leak_goes_and_a_hand_edit_elsewhere_stays(answering):
    leak, hand_edit = ball(GRID, (18, 0, 0), 8), ball(GRID, (-16, 0, 0), 4)
    refinement = answering("soft tissue").refine(
        scan_of(TUMOUR), TUMOUR.with_array(TUMOUR.array | leak.array | hand_edit.array)
    )
    refinement.click((21, 0, 0), include=False)
    wanted = TUMOUR.with_array(TUMOUR.array | hand_edit.array)
    assert dice(refinement.mask, wanted) > 0.99
    assert resample(refinement.mask, GRID, "nearest").array[hand_edit.array].all()


def test_a_click_that_the_network_doubts_wins_more_than_one_voxel(answering):
    correction = answering("no change").correct(scan_of(TUMOUR), TUMOUR, Click((18, 0, 0)))
    assert 2 < np.count_nonzero(correction.mask.array) - np.count_nonzero(TUMOUR.array) < 100


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1], [2, 0, 1]])
def test_the_other_slices_follow_one_drawn_in_any_view(answering, order):
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    refinement = answering("soft tissue").refine(scan_of(TUMOUR))
    refinement.draw_slice(np.c_[15 * np.cos(angles), 15 * np.sin(angles), 0 * angles][:, order])
    assert dice(refinement.mask, TUMOUR) > 0.95


def test_a_box_replaces_one_from_the_same_view_and_adds_to_one_from_another(answering):
    refinement = answering("soft tissue").refine(scan_of(TUMOUR), TUMOUR)
    refinement.keep_within(*axial_box(5))
    refinement.keep_within((-99, -99, -5), ((200, 0, 0), (0, 0, 10), (0, 200, 0)))
    with pytest.raises(InputError, match="Draw a larger box"):
        refinement.click((10, 0, 0))
    assert refinement.mask.grid.shape == (5, 11, 11)
    refinement.keep_within(*axial_box(12))
    refinement.click((10, 0, 0), confirmed=True)
    assert refinement.mask.grid.shape == (5, 25, 25)


def test_a_split_keeps_the_larger_part_unless_only_the_smaller_was_included(answering):
    segmenter, ct = answering("soft tissue"), scan_of(FUSED)
    plain, chosen = (segmenter.correct(ct, FUSED, NECK, earlier) for earlier in ([], [Click((22, 0, 0))]))
    assert dice(plain.mask, TUMOUR) > 0.98
    assert dice(plain.split_off, NEIGHBOUR) > 0.95
    assert same_voxels(chosen.mask, plain.split_off)
    again = segmenter.correct(ct, chosen.mask, Click((16, 0, 0)), [Click((22, 0, 0)), NECK])
    assert same_voxels(again.mask, chosen.mask)


def test_a_split_leaves_a_lobe_alone_that_only_its_extension_crosses(answering):
    lobe = ball(GRID, (12, 22, 0), 6).array | ball(GRID, (4, 16, 0), 6).array
    mask = FUSED.with_array(FUSED.array | lobe)
    assert dice(answering("no change").correct(scan_of(mask), mask, NECK).split_off, NEIGHBOUR) > 0.95


def test_the_slider_gives_tighter_and_looser_contours_afterwards(answering):
    correction = answering("soft tissue").correct(scan_of(TUMOUR), TUMOUR, Click((0, 0, 0)))
    percent = kept_percent(correction.probability, correction.mask)
    volumes = [volume_cm3(contour_at(percent, correction.mask, level)) for level in (5, 30, 50, 70, 95)]
    assert volumes[2] == volume_cm3(correction.mask)
    assert (np.diff(volumes) < 0).all()
    assert 0.2 * volumes[2] < volumes[4] < volumes[0] < 2.5 * volumes[2]


@pytest.mark.parametrize("point", [(23, 2, 0), (21, 0, 0), (19, -2, 2), (25, 0, 0)])
@pytest.mark.parametrize("avoid", [[], [TUMOUR]])
def test_a_click_on_a_node_outlines_it_and_not_the_mass_beside_it(answering, avoid, point):
    refinement = answering("everything").refine(scan_of(FUSED, around_hu=-100), node=True, avoid=avoid)
    refinement.click(point)
    node = NEIGHBOUR.with_array(NEIGHBOUR.array & ~TUMOUR.array)
    assert dice(refinement.mask, node) > 0.85
    assert dice(refinement.mask, TUMOUR) < 0.01
    assert short_axis_mm(refinement.mask) == pytest.approx(short_axis_mm(node), abs=2)


def test_undo_takes_back_one_prompt_and_a_refused_prompt_leaves_no_trace(answering):
    refinement = answering("soft tissue").refine(scan_of(FUSED), TUMOUR)
    first = refinement.stroke([(20, 0, 0), (24, 0, 0)]).mask
    refinement.split(NECK.points_lps_mm, NECK.plane_normal_lps)
    with pytest.raises(InputError):
        refinement.click((900, 0, 0))
    refinement.undo()
    assert refinement.prompts == (Stroke(((20, 0, 0), (24, 0, 0))),)
    assert refinement.mask is first
    refinement.undo()
    assert same_voxels(refinement.mask, TUMOUR)
    with pytest.raises(InputError, match="no prompt to undo"):
        refinement.undo()


def test_the_scan_is_read_only_near_the_lesion(answering):
    huge = Volume(
        np.broadcast_to(np.int16(40), (1000, 1000, 1000)), Grid.axial((1000,) * 3, (2, 1, 1), (-60, -40, -40))
    )
    segmenter = answering("no change")
    tracemalloc.start()
    segmenter.correct(
        huge, TUMOUR, Click((18, 0, 0)), [Bounds(*axial_box(30)), NECK, DrawnSlice(((0, 0, 0), (9, 0, 0), (0, 9, 0)))]
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (Click((61, 0, 0)), "outside the scan, which spans x"),
        (Click((NAN, 0, 0)), "finite"),
        (Click((0, 0)), "three finite numbers"),
        (Stroke(()), "three finite numbers"),
        (Stroke(((0, 0, 0), (0, 0, 1e300))), "finite"),
        (Stroke(((0, 0, 0), (0, 90, 0))), "outside the scan"),
        (Stroke(((0, 0, 0), (50, 0, 0)) * 99), "longer than"),
        (Stroke(((0, 0, 0),) * 20_001), "over the limit"),
        (DrawnSlice(((0, 0, 0),)), "encloses nothing"),
        (DrawnSlice(((0, 0, 0), (5, 5, 0), (9, 9, 0))), "encloses nothing"),
        (DrawnSlice(((0.1, 0.1, 0), (0.4, 0.1, 0), (0.1, 0.4, 0))), "too small"),
        (DrawnSlice(((0, 0, 0), (20, 0, 0), (20, 20, 9), (0, 20, 0))), "one plane"),
        (DrawnSlice(((0, 0, 70), (9, 0, 70), (0, 9, 70))), "outside the scan"),
        (Bounds((0, 0, 0), ((9, 0, 0), (0, 9, 0), (9, 9, 0))), "flat"),
        (Bounds((99, 0, 0), ((9, 0, 0), (0, 9, 0), (0, 0, 9))), "outside the scan"),
        (Bounds((0, 0, 0), ((9, 0, 0), (0, NAN, 0), (0, 0, 9))), "finite"),
        (Split(((0, 0, 0), (9, 0, 0)), (0, 0, 0)), "no plane"),
        (Split(((0, 0, 0),), (0, 0, 1)), "ends where it begins"),
        (Split(((30, -9, 0), (30, 9, 0)), (0, 0, 1)), "does not cross"),
        (Split(((300, -9, 0), (300, 9, 0)), (0, 0, 1)), "outside the scan"),
    ],
)
def test_a_prompt_that_cannot_be_followed_is_refused_with_the_cause(answering, prompt, cause):
    with pytest.raises(InputError, match=cause):
        answering("no change").correct(scan_of(TUMOUR), TUMOUR, prompt)


def test_a_start_from_another_scan_is_refused(answering):
    elsewhere = Volume(TUMOUR.array, Grid.axial(GRID.shape, (2, 1, 1), (900, 0, 0)))
    with pytest.raises(InputError, match="lies outside the scan"):
        answering("no change").refine(scan_of(TUMOUR), elsewhere)


@pytest.mark.parametrize(
    ("prompt", "node", "runs_network"),
    [
        (Click((18, 0, 0)), False, True),
        (DrawnSlice(((0, 0, 0), (9, 0, 0), (0, 9, 0))), True, True),
        (Click((21, 0, 0), include=False), True, True),
        (Click((21, 0, 0)), True, False),
        (Bounds(*axial_box(9)), False, False),
        (NECK, False, False),
        (uptake_limit(FUSED, hot_spot(GRID, (0, 0, 0), 8), 40), False, False),
    ],
)
def test_a_correction_names_the_model_only_if_its_network_ran(answering, prompt, node, runs_network):
    segmenter = answering("no change")
    correction = segmenter.correct(scan_of(FUSED), FUSED, prompt, [Click((0, 0, 0))], node=node)
    assert correction.model_sha256 == (segmenter.model.sha256 if runs_network else "")
