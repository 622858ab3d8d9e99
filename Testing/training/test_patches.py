from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from shapes import triples

from lungcancerseg_training.methods.default_batches import DefaultBatches, PatchSampling
from lungcancerseg_training.methods.pasting import Block, Hosts, blend
from lungcancerseg_training.methods.patches import (
    HU,
    IS_INSIDE,
    KNOTS_SHAPE,
    PatchSource,
    Warp,
    cut,
    patch_sources,
    turning,
)
from lungcancerseg_training.methods.planning import DatasetFingerprint, batch_size, plan
from lungcancerseg_training.methods.sampling_sites import SamplingSites, pointed_at_mm
from lungcancerseg_training.settings import read_settings
from LungCancerSegLib.networks.manifest import Window
from LungCancerSegLib.networks.model import load_model

SAMPLING = PatchSampling((48, 48, 48), tumour_share=1, pasted_share=0.5, jitter=0.3)
TASK06 = DatasetFingerprint(
    np.tile([1.24498, 0.78515625, 0.78515625], (63, 1)), np.tile([252, 512, 512], (63, 1)), Window(0, 1, 0, 1)
)


@pytest.fixture(scope="module")
def sources(prepared, crops, chests, cpu):
    return patch_sources(prepared(crops)[:2] + prepared(chests), cpu)


@given(triples(st.floats(-20, 80)), triples(st.floats(-3, 3)), st.booleans(), st.booleans())
def test_a_patch_holds_the_scans_values_at_its_points(sources, cpu, point, angles, resident, compact):
    source, shape = PatchSource(sources[0].scan, cpu, resident, compact), (5, 8, 6)
    bend_mm = np.random.default_rng(0).uniform(-4, 4, KNOTS_SHAPE)
    warp = Warp.of(shape, turning(angles) * 3, np.array(point), np.array([1, 2, 3]), bend_mm)
    points = np.reshape([warp.point_mm(np.array(voxel)) for voxel in np.ndindex(shape)], (*shape, 3))
    assert points[1, 2, 3] == pytest.approx(point, abs=1e-9)
    indices = points / source.spacing_mm
    expected = ndimage.map_coordinates(source.scan.ct.array, np.moveaxis(indices, -1, 0), float, 1, "nearest")
    patch = cut([(source, warp)], cpu)[0].numpy()
    assert np.allclose(patch[HU], expected, atol=0.5)
    depth = np.minimum(indices + 0.5, np.array(source.scan.grid.shape) - 0.5 - indices).min(-1)
    assert np.array_equal(patch[IS_INSIDE][abs(depth) > 0.01], depth[abs(depth) > 0.01] > 0)


def test_a_scan_ends_at_a_patchs_bounds_as_at_its_own_edge(sources, cpu):
    source = sources[0]
    warp = Warp.of(source.scan.grid.shape, np.diag(source.spacing_mm), np.zeros(3), voxel=np.zeros(3))
    patch = cut([(source, warp.within(source.spacing_mm * 4, source.last_mm))], cpu)[0].numpy()
    assert np.allclose(patch[HU], np.pad(source.scan.ct.array[4:, 4:, 4:], (4, 0), "edge"), atol=0.5)
    assert patch[IS_INSIDE].sum() == patch[IS_INSIDE, 4:, 4:, 4:].size


def test_a_block_is_pasted_where_the_host_resembles_it(sources, cpu):
    low, rng = np.array([90.0, 60, 24]), np.random.default_rng(0)
    block = Block(sources[2], low, low + 90, (low + 30, low + 60))
    warp = Warp.of((30, 30, 30), np.eye(3) * 5, low + 45).within(*block.trimmed_mm(rng))
    own, surroundings = cut([(sources[2], warp)], cpu), Hosts(sources[3:4], cpu).around(block, warp, rng)
    blended = blend(own, cut([surroundings.place], cpu), [surroundings.seam], cpu)
    ((host, shift_mm),) = block.places
    assert host is sources[3]
    assert np.abs(shift_mm).max() <= 6
    assert torch.equal(blended[..., 12:18, 12:18, 12:18], own[..., 12:18, 12:18, 12:18])
    assert torch.equal(blended[:, :, :5], cut([surroundings.place], cpu)[:, :, :5])


def test_clicks_peak_in_the_tumour_and_some_samples_have_none(sources, cpu):
    rng, refiner = np.random.default_rng(0), load_model().manifest.members["refiner"]
    batch = DefaultBatches(SamplingSites(sources, cpu, rng), refiner, SAMPLING, 12, cpu).draw(rng)
    peaks, voxels = batch.inputs[:, 2].flatten(1).max(1)
    assert 0 < (peaks > 0.9).sum() == 12 - (peaks == 0).sum() < 12
    assert batch.tumour.flatten(1)[range(12), voxels][peaks > 0].mean() > 0.75


def test_some_clicks_are_on_clear_lung_and_ask_for_nothing(sources, cpu):
    rng, refiner = np.random.default_rng(0), load_model().manifest.members["refiner"]
    chests = SamplingSites([source for source in sources if source.scan.chest], cpu, rng)
    batch = DefaultBatches(chests, refiner, replace(SAMPLING, tumour_share=0), 40, cpu).draw(rng)
    at_clicks = batch.inputs[:, 2] > 0.9
    assert at_clicks.any()
    assert batch.inputs[:, 0][at_clicks].median() < -0.5
    assert not batch.tumour[:, 0][at_clicks].any()


def test_most_clicks_are_near_the_middle_and_some_near_the_edge(sources):
    rng, voxels = np.random.default_rng(0), sources[0].tumour_mm
    distances = [np.linalg.norm(pointed_at_mm(sources[0], rng) - voxels.mean(axis=0)) for _ in range(200)]
    middling, outer = np.percentile(distances, [50, 95]) / np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).max()
    assert middling < 0.4 < 0.7 < outer


def test_hard_negatives_are_where_the_network_is_wrong(sources, cpu):
    rng = np.random.default_rng(0)
    batches = DefaultBatches(
        SamplingSites(sources, cpu, rng),
        load_model().manifest.members["finder"],
        replace(SAMPLING, size_mm=(64, 64, 64)),
        8,
        cpu,
    )
    batches.mine(lambda inputs: inputs[:, :1], rng, batches=2)  # takes the densest voxel for tumour
    assert len(batches.hard) == 4
    for source, point_mm in batches.hard:
        assert source.scan.ct.array[*np.rint(point_mm / source.spacing_mm).astype(int)] > 300


@pytest.mark.parametrize(
    ("configuration", "spacing", "patch", "filters", "batch"),
    [
        ("2d", (1.24498, 0.78516, 0.78516), (1, 512, 512), [32, 64, 128, 256, 512, 512, 512, 512], 12),
        ("3d_fullres", (1.24498, 0.78516, 0.78516), (80, 192, 160), [32, 64, 128, 256, 320, 320], 2),
        ("3d_lowres", (2.38551, 1.50444, 1.50444), (80, 192, 160), [32, 64, 128, 256, 320, 320], 2),
    ],
)
def test_the_planner_gives_nnunets_published_plans_for_the_decathlon(configuration, spacing, patch, filters, batch):
    member = plan(TASK06, read_settings(configuration), configuration)
    assert member.spacing_mm == pytest.approx(spacing, abs=1e-4)
    assert (member.tiling.multiple, member.architecture.options["filters"]) == (patch, filters)
    assert batch_size(TASK06, member) == batch


def test_the_in_plane_resolution_can_be_halved():
    member = plan(TASK06, read_settings("3d_fullres", ["halve_in_plane=true"]), "3d_fullres")
    assert member.spacing_mm == pytest.approx((1.24498, 1.5703125, 1.5703125))


@given(
    triples(st.floats(0.5, 6)),
    triples(st.integers(4, 600)),
    st.sampled_from(["2d", "3d_fullres", "3d_lowres"]),
    st.integers(4096, 3_000_000),
)
def test_any_dataset_gets_a_patch_that_its_network_accepts(spacing, shape, configuration, voxels):
    fingerprint = DatasetFingerprint(np.array([spacing]), np.array([shape]), TASK06.window)
    member = plan(fingerprint, read_settings(configuration, [f"patch_voxels={voxels}"]), configuration)
    strides, patch = member.architecture.options["strides"], np.array(member.tiling.multiple[-member.dimensions :])
    assert len(strides) >= 3
    assert not (patch % np.prod(strides, axis=0)).any()
    assert patch.prod() <= voxels
