import numpy as np
import pytest
import torch
from shapes import ball, cut_out, stored_as

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.architectures import LucaUNet
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.recipes.luca import lung_mask, lung_slices, strays
from LungCancerSegLib.pipeline.segmenter import Segmenter


def slices(*rows):
    return np.array([[[mark == "#" for mark in row]] for row in rows])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("......", ".###..", "......"), ("......", "......", "......")),
        (("###...", "##....", "......"), ("###...", "##....", "......")),
        (("###...", "###...", ".....#"), ("###...", "###...", "......")),
        (("###...", "###..#", "###..."), ("###...", "###...", "###...")),
        (("......", "##....", "...###"), ("......", "......", "...###")),
    ],
)
def test_regions_that_adjacent_slices_do_not_bear_out_are_removed(before, after):
    assert np.array_equal(slices(*before) & ~strays(slices(*before)), slices(*after))


def test_the_encoder_runs_from_256_pixels_down_to_16():
    network, sides = LucaUNet(1, (2, 2, 2, 2, 2), 0.2), []
    for block in network.encoder:
        block.register_forward_hook(lambda _, __, output: sides.append(output.shape[-1]))
    assert network(torch.zeros(1, 1, 256, 256)).shape == (1, 1, 256, 256)
    assert sides == [256, 128, 64, 32, 16]


@pytest.mark.slow
def test_the_computed_mask_keeps_a_tumour_on_the_chest_wall_and_drops_the_spine(phantom):
    tumour = ball(phantom[0].grid, (118, 2, 0), 20).array & (phantom[0].array < -500)
    ct = phantom[0].with_array(np.where(tumour, np.int16(40), phantom[0].array))
    hu, lungs = lung_slices(ct, lung_mask(find_chest(ct), None), 256)
    kept = resample(lungs, ct.grid, "nearest").array
    assert kept[tumour].mean() > 0.99
    assert not kept[*np.rint(ct.grid.to_index((0, 78, 0))).astype(int)]
    assert hu.grid.shape[1:] == (256, 256)
    assert (hu.array[~lungs.array] == -1024).all()


@pytest.fixture(scope="module")
def shipped():
    return Segmenter(load_model("luca"), "cpu")


def test_a_scan_without_lungs_is_refused(shipped, phantom):
    with pytest.raises(InputError, match="both lungs"):
        shipped.segment(cut_out(phantom[0]))


def test_a_lung_mask_of_another_scan_is_refused(shipped, phantom):
    ct = phantom[0]
    with pytest.raises(InputError, match="outside the scan"):
        shipped.segment(ct.crop((slice(0, 20), slice(0, 176), slice(0, 240))), lungs=phantom[1])


@pytest.mark.slow
def test_the_shipped_model_finds_a_real_tumour_only_within_the_lung_mask(shipped, real_data):
    folder = real_data("chests/test/QIN-LSC-0049*") / "chests/test"
    ct = read_ct(folder / "images/QIN-LSC-0049.nii.gz").ct
    tumour = joined_mask(read_segments(folder / "labels/QIN-LSC-0049.nii.gz"))
    best = max(dice(found.mask, tumour) for found in shipped.segment(stored_as(ct, (1, 2, 0), (1, 0, 1))).candidates)
    assert best > 0.92
    lungs = resample(lung_mask(find_chest(ct), None), ct.grid, "nearest")
    lungs.array[ct.grid.clip(ct.grid.box_around(tumour.grid), margin_voxels=2)] = False
    assert not any(dice(found.mask, tumour) for found in shipped.segment(ct, lungs=lungs).candidates)
