"""Small generated datasets."""

import numpy as np
import pytest
import torch
from shapes import ball, save

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.cohort import find_sources
from lungcancerseg_training.data.prepared import prepare
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume


@pytest.fixture(scope="session")
def crop():
    """Call with a seed for a ball of tumour in a piece of lung beside the chest wall, and its labels."""

    def make(seed):
        rng, grid = np.random.default_rng(seed), Grid.axial((20, 32, 32), (3, 2, 2))
        tumour = ball(grid, rng.uniform(24, 38, 3), rng.uniform(9, 14)).array
        hu = np.where(tumour, 30, -850) + rng.normal(0, 20, grid.shape)
        hu[:, :, :3] = -90
        return Volume(hu.astype(np.int16), grid), Volume(tumour.astype(np.uint8), grid)

    return make


@pytest.fixture(scope="session")
def write_crops(crop):
    def write(folder, seeds, images="images/p{}.nii.gz", labels="labels/p{}.nii.gz"):
        for seed in seeds:
            for volume, name in zip(crop(seed), (images, labels), strict=True):
                save(volume, folder / name.format(seed))
        return folder

    return write


@pytest.fixture(scope="session")
def crops(write_crops, tmp_path_factory):
    return write_crops(tmp_path_factory.mktemp("crops"), range(6))


@pytest.fixture(scope="session")
def unseen_crops(write_crops, tmp_path_factory):
    return write_crops(tmp_path_factory.mktemp("unseen"), (20, 21))


@pytest.fixture(scope="session")
def chests(phantom, tmp_path_factory):
    """The phantom at a coarse resolution, three times, with its tumour moved."""
    folder, ct = (
        tmp_path_factory.mktemp("chests"),
        phantom[0].crop((slice(0, 100, 3), slice(0, 176, 3), slice(0, 240, 3))),
    )
    healthy = np.where(ball(ct.grid, (-76, 10, 22), 24).array, -840, ct.array)
    for index, centre in enumerate([(-75, 10, 20), (80, 20, 10), (-70, 0, -20)]):
        tumour = ball(ct.grid, centre, 24).array
        save(ct.with_array(np.where(tumour, 35, healthy).astype(np.int16)), folder / f"images/chest{index}.nii.gz")
        save(ct.with_array(tumour.astype(np.uint8)), folder / f"labels/chest{index}.nii.gz")
    return folder


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    cache = tmp_path_factory.mktemp("prepared")
    return lambda folder, **options: [prepare(source, cache) for source in find_sources(folder, **options)]


@pytest.fixture(scope="session")
def cpu():
    return Compute(torch.device("cpu"), torch.float32, backend=None)
