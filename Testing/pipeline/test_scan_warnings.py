"""A scan gets a warning for what hides lung or touches a contour, and for nothing else."""

import numpy as np
import pytest
from scipy import ndimage
from shapes import ball, voxel_centres

from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.scan_warnings import quality_warnings, search_warnings, touches_metal


def warned(ct, hu, warnings=search_warnings):
    scan = ct.with_array(hu.astype(np.int16))
    return [warning.kind for warning in warnings(scan, find_chest(scan))]


def test_metal_is_named_only_to_a_search_and_only_if_its_streaks_cross_lung(phantom):
    ct = phantom[0]
    x_mm, y_mm, z_mm = np.moveaxis(voxel_centres(ct.grid) - (0, 40, 0), -1, 0)
    rod = (np.hypot(x_mm, y_mm) < 8) & (abs(z_mm) < 20)
    streaks_hu = 250 * np.sin(30 * np.arctan2(y_mm, x_mm)) * (abs(z_mm) < 20)
    assert warned(ct, np.where(rod, 3071, ct.array)) == []
    assert warned(ct, np.where(rod, 3071, ct.array + streaks_hu)) == ["metal"]
    assert warned(ct, np.where(rod, 3071, ct.array + streaks_hu), quality_warnings) == []


def test_shifted_densities_and_hazy_lungs_are_named(phantom):
    ct = phantom[0]
    assert warned(ct, ct.array) == []
    assert warned(ct, ct.array - 120 * (ct.array > -500)) == ["unusual_densities"]
    hazy = np.where((ct.array > -950) & (ct.array < -570), -570, ct.array)
    assert (warned(ct, hazy), warned(ct, hazy, quality_warnings)) == (["unusual_densities"], [])


@pytest.mark.parametrize(
    ("centre_mm", "radius_mm", "expected"),
    [((14, 0, 0), 2, True), ((24, 0, 0), 2, False), ((27, 0, 0), 8, True), ((0, 0, 27), 8, False)],
    ids=["clip at the border", "clip nearby", "implant nearby", "implant on other slices"],
)
def test_metal_touches_a_contour_by_its_size_and_place(centre_mm, radius_mm, expected):
    grid = Grid.axial((40, 80, 80), (2, 1, 1), (-40, -40, -40))
    ct = Volume(ball(grid, centre_mm, radius_mm).array * 3071, grid)
    assert touches_metal(ct, ball(grid, (0, 0, 0), 10).trimmed()) == expected


@pytest.mark.slow
@pytest.mark.long
def test_real_chests_with_dense_contrast_or_a_sharp_kernel_get_none(real_data):
    files = sorted((real_data("chests/test/*") / "chests/test/images").glob("*.nii.gz"))
    assert len(files) == 4
    for ct in (read_ct(file).ct.canonical() for file in files):
        # These scans are clipped at 1016 HU. Whatever reaches that over 3 mm is given the density of metal.
        assert warned(ct, np.where(ndimage.minimum_filter(ct.array >= 1000, (1, 3, 3)), 3071, ct.array)) == []
        assert warned(ct, ct.array + 150 * np.random.default_rng(0).standard_normal(ct.grid.shape, np.float32)) == []
