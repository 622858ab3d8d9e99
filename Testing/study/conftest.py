"""A small generated cohort, and a way to run the study commands on it."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from shapes import ball, save

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

GRID = Grid.axial((14, 44, 48), (3, 1, 1), (-24, -22, -21))


@pytest.fixture
def study(capsys):
    """Runs a command in this process, and gives its status and output."""

    def run(*arguments):
        status = main([str(argument) for argument in (arguments[0], "--jobs", 1, *arguments[1:])])
        return SimpleNamespace(status=status, text="".join(capsys.readouterr()))

    return run


@pytest.fixture(scope="session")
def rows():
    def read(path, **matching):
        with path.open(encoding="utf-8", newline="") as file:
            return [row for row in csv.DictReader(file) if matching.items() <= row.items()]

    return read


@pytest.fixture(scope="session")
def a_tumour():
    """Gives a CT with a noisy ball in lung, and the ball's mask."""

    def make(radius_mm=8.0, seed=0):
        mask = ball(GRID, (2, -1, 0), radius_mm)
        hu = np.where(mask.array, 30, -850) + np.random.default_rng(seed).normal(0, 40 + 10 * seed, GRID.shape)
        hu[:, :4] = 20
        return Volume(hu.clip(min=-1024).astype(np.int16), GRID), mask

    return make


@pytest.fixture
def cohort(tmp_path, a_tumour):
    """Five cases in images/, labels/ and masks/. The masks are shifted by 1 mm, and that of P5 is elsewhere."""
    for number in range(1, 6):
        radius_mm = 4 + number
        ct, mask = a_tumour(radius_mm, number)
        save(ct, tmp_path / "images" / f"P{number}.nii")
        save(mask, tmp_path / "labels" / f"P{number}.nii")
        automatic = ball(GRID, (3, -1, 0), radius_mm) if number < 5 else ball(GRID, (-17, 15, 0), 4)
        save(automatic, tmp_path / "masks" / f"P{number}.nrrd")
    return tmp_path


@pytest.fixture(scope="session")
def resnet_weights():
    """Random weights of a narrow bottleneck ResNet, named as timm names them."""
    generator, weights = torch.Generator().manual_seed(0), {}

    def add(convolution, norm, inputs, outputs, size):
        kernel = torch.randn(outputs, inputs, size, size, generator=generator)
        weights[f"{convolution}.weight"] = kernel / (inputs**0.5 * size)
        for part, middle in (("weight", 1), ("bias", 0.1), ("running_mean", 0), ("running_var", 1)):
            weights[f"{norm}.{part}"] = middle + torch.rand(outputs, generator=generator) - 0.5

    add("conv1", "bn1", 3, 4, 7)
    channels = 4
    for stage, blocks in enumerate((1, 2, 1, 1), 1):
        for block in (f"layer{stage}.{index}" for index in range(blocks)):
            add(f"{block}.conv1", f"{block}.bn1", channels, 5, 1)
            add(f"{block}.conv2", f"{block}.bn2", 5, 5, 3)
            add(f"{block}.conv3", f"{block}.bn3", 5, 8 * stage, 1)
            if block.endswith(".0"):
                add(f"{block}.downsample.0", f"{block}.downsample.1", channels, 8 * stage, 1)
            channels = 8 * stage
    return weights


@pytest.fixture(scope="session")
def weights_folder(resnet_weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnet")
    save_file(resnet_weights, folder / "model.safetensors")
    return folder
