from dataclasses import replace

import numpy as np
import pytest
import torch
from shapes import ball, save

from lungcancerseg_training.methods.patches import HU, IS_IGNORED, IS_INSIDE, IS_TUMOUR, patch_sources
from lungcancerseg_training.methods.subsolid import Fading, can_be_faded, faded_into
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

GRID = Grid.axial((40, 40, 40), (1, 1, 1))
GROUND_GLASS = Fading(haze=0.3, unevenness=0.3, edge_mm=1, core_voxel=np.full(3, 20), core_radius_mm=0, core_edge_mm=2)


def within(radius_mm):
    return torch.from_numpy(ball(GRID, (20, 20, 20), radius_mm).array)


@pytest.fixture
def fade(cpu):
    """Call to fade a ball of 15 mm radius, from a scan of muscle, into a lung with a vessel."""
    patch, host = torch.zeros(2, 4, *GRID.shape)
    patch[HU], patch[IS_TUMOUR], host[HU], host[HU, :, 28, 20] = 40, within(15), -850, 0
    patch[IS_INSIDE] = host[IS_INSIDE] = 1
    torch.manual_seed(0)
    return lambda fading: (faded_into(patch, fading, host, np.ones(3), cpu), host)


def test_ground_glass_is_an_uneven_haze_through_which_vessels_show(fade):
    faded, host = fade(GROUND_GLASS)
    haze = faded[HU][within(12) & (host[HU] < 0)]
    assert haze.mean() == pytest.approx(-850 + 0.3 * 880, abs=40)
    assert 30 < haze.std() < 120
    assert (faded[HU, :, 28, 20] >= 0).all()
    assert torch.equal(faded[HU][~within(18)], host[HU][~within(18)])
    assert torch.equal(faded[IS_TUMOUR] > 0, within(15))
    assert torch.equal(faded[IS_IGNORED] > 0, within(15) & (host[HU] == 0))


def test_a_part_solid_tumour_keeps_a_core_of_its_own_tissue_and_is_labelled_whole(fade):
    faded, _ = fade(replace(GROUND_GLASS, core_radius_mm=7))
    assert faded[HU][within(3)].median() == 40
    assert -700 < faded[HU][within(13) & ~within(11)].median() < -450
    assert torch.equal(faded[IS_TUMOUR] > 0, within(15))


@pytest.mark.parametrize(("radius_mm", "hu", "expected"), [(15, 30, True), (15, -600, False), (35, 30, False)])
def test_only_solid_tumours_that_fit_into_a_lung_are_faded(radius_mm, hu, expected, prepared, cpu, tmp_path):
    grid = Grid.axial((20, 20, 20), (4, 4, 4))
    tumour = ball(grid, (40, 40, 40), radius_mm).array
    save(Volume(np.where(tumour, hu, -850).astype(np.int16), grid), tmp_path / "images/p.nii.gz")
    save(Volume(tumour.astype(np.uint8), grid), tmp_path / "labels/p.nii.gz")
    assert can_be_faded(*patch_sources(prepared(tmp_path), cpu)) == expected
