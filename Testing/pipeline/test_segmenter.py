import msgspec
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shapes import STORAGE_ORDERS, ball, cut_out, stored_as

from LungCancerSegLib.analysis.metrics import compare, dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

pytestmark = pytest.mark.slow

LEFT_LESION_MM = (75, 25, 10)


@pytest.fixture(scope="module")
def two_lesions(phantom):
    ct = phantom[0]
    return ct.with_array(np.where(ball(ct.grid, LEFT_LESION_MM, 11).array, ct.array + 875, ct.array))


def segmenter_with(**changes):
    model = load_model()
    return Segmenter(Model(model.folder, msgspec.structs.replace(model.manifest, **changes), model.sha256), "cpu")


def test_lesions_are_ranked_by_volume_with_their_sides(default_segmenter, two_lesions, phantom):
    steps = []
    result = default_segmenter.segment(two_lesions, lambda _, done: steps.append(done))
    assert [(c.rank, c.measurements.side) for c in result.candidates] == [(1, "right"), (2, "left")]
    assert result.candidates[1].measurements.volume_cm3 == pytest.approx(5.6, rel=0.2)
    assert dice(result.candidates[0].mask, phantom[1]) > 0.9
    assert all(result.threshold < candidate.confidence <= 1 for candidate in result.candidates)
    assert result.warnings == ()
    assert steps == sorted(steps)


def test_the_size_floor_counts_what_it_hides(two_lesions):
    result = segmenter_with(min_volume_cm3=9).segment(two_lesions)
    assert (len(result.candidates), result.hidden_specks) == (1, 1)


@pytest.mark.long
def test_all_48_storage_orders_give_the_same_contour_on_their_own_grid(default_segmenter, phantom):
    ct = cut_out(phantom[0], np.add(TUMOUR_CENTRE_LPS_MM, (7, -4, 5)))
    expected = resample(default_segmenter.segment(ct).candidates[0].mask, ct.grid, "nearest")
    for storage in STORAGE_ORDERS:
        turned = stored_as(ct, *storage)
        (candidate,) = default_segmenter.segment(turned).candidates
        assert turned.grid.box_of(candidate.mask.grid) is not None
        assert np.array_equal(
            resample(candidate.mask, turned.grid, "nearest").array, stored_as(expected, *storage).array
        )


def test_a_whole_chest_stored_prone_and_feet_first_keeps_its_side(default_segmenter, phantom):
    (candidate,) = default_segmenter.segment(stored_as(phantom[0], (2, 0, 1), (True, True, True))).candidates
    assert candidate.measurements.side == "right"
    assert dice(candidate.mask, phantom[1]) > 0.9


@pytest.mark.parametrize(("slice_mm", "degrees", "shear"), [(1, 0, 0), (5, 0, 0), (2, 20, 0), (2, 0, 0.27)])
def test_thickness_obliquity_and_tilt_leave_the_contour_in_place(default_segmenter, phantom, slice_mm, degrees, shear):
    grid = Grid.axial((70 // slice_mm, 70, 70), (slice_mm, 1, 1))
    grid.affine[1, 0] = shear * slice_mm
    grid.affine[:3, :3] = Rotation.from_euler("xz", [degrees, degrees], degrees=True).as_matrix() @ grid.affine[:3, :3]
    grid.affine[:3, 3] = TUMOUR_CENTRE_LPS_MM - grid.corners_lps_mm.mean(axis=0)
    (candidate,) = default_segmenter.segment(resample(phantom[0], grid, "linear")).candidates
    metrics = compare(candidate.mask, phantom[1])
    assert metrics.centroid_shift_mm < max(1, slice_mm / 4)
    assert metrics.volume_ratio == pytest.approx(1, abs=0.2)
    assert candidate.measurements.side == "unknown"


def test_padding_values_act_as_air(default_segmenter, phantom):
    air, padded = (cut_out(phantom[0]).array.copy() for _ in range(2))
    air[:, :6], padded[:, :6] = -1024, -3024
    one, other = (default_segmenter.segment(cut_out(phantom[0]).with_array(hu)).candidates[0] for hu in (air, padded))
    assert one.measurements == other.measurements


def test_a_click_gives_only_the_lesion_there(default_segmenter, two_lesions, phantom):
    (candidate,) = default_segmenter.segment_at(two_lesions, TUMOUR_CENTRE_LPS_MM).candidates
    assert dice(candidate.mask, phantom[1]) > 0.9


def test_a_lesion_larger_than_the_box_is_not_cut_off(phantom):
    click = msgspec.structs.replace(load_model().manifest.click, box_mm=24)
    (candidate,) = segmenter_with(click=click).segment_at(phantom[0], TUMOUR_CENTRE_LPS_MM).candidates
    assert dice(candidate.mask, phantom[1]) > 0.9


def test_a_click_on_nothing_says_so(default_segmenter, phantom):
    result = default_segmenter.segment_at(phantom[0], (75, 25, 10))
    assert result.candidates == ()
    assert "Nothing was outlined" in str(result.warnings[0])


def test_a_click_outside_the_scan_is_refused(default_segmenter, phantom):
    with pytest.raises(InputError, match="outside the scan"):
        default_segmenter.segment_at(phantom[0], (0, 0, 500))


def test_a_candidate_at_the_edge_of_the_scan_is_flagged(default_segmenter, phantom):
    ct = cut_out(phantom[0], np.add(TUMOUR_CENTRE_LPS_MM, (0, 0, 22)))
    result = default_segmenter.segment_at(ct, TUMOUR_CENTRE_LPS_MM)
    assert any("Candidate 1 reaches the edge" in str(warning) for warning in result.warnings)


def test_a_candidate_outside_the_body_is_flagged(default_segmenter, phantom):
    ct, beside_patient = phantom[0], (145, -105, 0)
    ct = ct.with_array(np.where(ball(ct.grid, beside_patient, 10).array, 30, ct.array))
    assert "Candidate 1 lies outside the body." in map(str, default_segmenter.segment_at(ct, beside_patient).warnings)


def test_progress_can_cancel_and_the_next_run_works(default_segmenter, phantom):
    def cancel(stage, _):
        if stage == "Outlining":
            raise TimeoutError

    with pytest.raises(TimeoutError):
        default_segmenter.segment(cut_out(phantom[0]), cancel)
    assert len(default_segmenter.segment(cut_out(phantom[0])).candidates) == 1
