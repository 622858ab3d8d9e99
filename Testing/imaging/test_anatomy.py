import numpy as np
import pytest
from shapes import cut_out, voxel_centres

from LungCancerSegLib.imaging.anatomy import find_chest


def test_the_lungs_and_the_midline_are_found(phantom):
    chest = find_chest(phantom[0])
    assert chest.search_region(0).size_mm == pytest.approx((252, 148, 208), abs=12)
    assert chest.midline_x_mm == pytest.approx(0, abs=4)
    assert not chest.lungs_are_cut_off


def test_a_collapsed_lung_is_searched_too(phantom):
    ct = phantom[0]
    x = voxel_centres(ct.grid)[..., 0]
    collapsed = (x < -10) & (x > -135) & (ct.array < -700) & (ct.array > -930)
    chest = find_chest(ct.with_array(np.where(collapsed, 30, ct.array)))
    assert chest.search_region(0).low_mm[0] < -120
    assert chest.midline_x_mm == pytest.approx(0, abs=4)


def test_a_lung_cut_by_the_field_of_view_is_still_inside_the_body(phantom):
    chest = find_chest(cut_out(phantom[0], (40, 0, 0), (280, 300, 300)))
    assert chest.lungs.trimmed().grid.corners_lps_mm[:, 0].min() < -90


def test_air_between_the_couch_and_the_patient_is_not_lung(phantom):
    ct = phantom[0]
    hu = ct.array.copy()
    hu[:, -2, 20:220] = hu[:, 130:-1, 20] = hu[:, 130:-1, 220] = 200
    assert find_chest(ct.with_array(hu)).search_region(0).high_mm[1] < 85


def test_part_of_a_chest_is_no_chest(phantom):
    assert find_chest(cut_out(phantom[0])) is None
    assert find_chest(cut_out(phantom[0], (0, 0, 115), (400, 400, 20))) is None
    assert find_chest(cut_out(phantom[0], (0, 0, 60), (400, 400, 130))).lungs_are_cut_off


def test_lungs_for_drawing_lie_on_the_lungs_and_are_closed_where_the_scan_cuts_them(phantom):
    chest = find_chest(cut_out(phantom[0], (0, 0, 60), (400, 400, 130)))
    smooth = chest.smooth_lungs()
    inside = np.argwhere(smooth.array > 0.5)
    assert smooth.grid.to_lps(inside.mean(axis=0)) == pytest.approx(chest.centre_lps_mm, abs=2)
    assert len(inside) == pytest.approx(chest.lungs.array.sum(), rel=0.1)
    assert smooth.array[[0, -1]].max() == 0
