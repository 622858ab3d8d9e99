import itertools

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from shapes import STORAGE_ORDERS, stored_as
from torch.nn import functional

from lungcancerseg_study.radiomics.acs import AcsConvolution, AcsResNet
from lungcancerseg_study.radiomics.deep import DeepSettings, cut_around, deep_features, load_network
from lungcancerseg_study.radiomics.weights import weights_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume


def planewise(volume, weight, stride):
    """ACS by its definition: each third of the kernels convolves, in 2-D, the slices across one axis."""
    count = len(weight)
    ends = np.cumsum([0, *(count // 3 + (third < count % 3) for third in range(3))])
    thirds = []
    for axis, (start, stop) in enumerate(itertools.pairwise(ends), 2):
        slices = volume.unbind(axis)[::stride]
        padding = weight.shape[-1] // 2
        thirds.append(
            torch.stack([functional.conv2d(s, weight[start:stop], None, stride, padding) for s in slices], axis)
        )
    return torch.cat(thirds, 1)


@pytest.mark.parametrize(("kernels", "size", "stride"), [(6, 3, 1), (7, 3, 2), (8, 7, 2), (5, 1, 2)])
@pytest.mark.slow
def test_acs_convolution_is_2d_convolution_in_three_planes(kernels, size, stride):
    torch.manual_seed(0)
    volume, weight, bias = torch.randn(1, 2, 7, 8, 9), torch.randn(kernels, 2, size, size), torch.randn(kernels)
    expected = planewise(volume, weight, stride) + bias[:, None, None, None]
    torch.testing.assert_close(AcsConvolution(weight, bias, stride)(volume), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_the_network_equals_a_resnet_built_from_2d_convolutions_and_batch_norms(resnet_weights):
    def layer(volume, convolution, norm, stride=1):
        parts = [resnet_weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return functional.batch_norm(planewise(volume, resnet_weights[f"{convolution}.weight"], stride), *parts)

    volume = torch.randn(1, 3, 35, 40, 45, generator=torch.Generator().manual_seed(1))
    x = functional.max_pool3d(layer(volume, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block, stride in (("1.0", 1), ("2.0", 2), ("2.1", 1), ("3.0", 2), ("4.0", 2)):
        name = f"layer{block}"
        y = layer(x, f"{name}.conv1", f"{name}.bn1").relu()
        y = layer(layer(y, f"{name}.conv2", f"{name}.bn2", stride).relu(), f"{name}.conv3", f"{name}.bn3")
        x = (y + (x if block == "2.1" else layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride))).relu()
    assert x.std() > 0.1
    torch.testing.assert_close(AcsResNet(resnet_weights)(volume), x.mean((2, 3, 4)), atol=1e-4, rtol=1e-4)


def test_the_cut_is_centred_on_the_contour_in_voxels_of_1_by_1_by_1_5_mm():
    grid = Grid.axial((30, 80, 80), (3, 0.5, 0.5), (5, -7, 100))
    ramp = np.einsum("azyx,a->zyx", np.indices(grid.shape) - np.reshape([15, 40, 30], (3, 1, 1, 1)), [12, 1, 2])
    mask = Volume(np.ones((3, 3, 3), bool), grid.crop((slice(14, 17), slice(39, 42), slice(29, 32))))
    hu = cut_around(Volume(ramp.astype(np.int16), grid), mask, (5, 7, 41)) * 1424 - 1024
    assert [hu[2, 3, 20], hu[3, 3, 20], hu[2, 4, 20], hu[2, 3, 21]] == pytest.approx([0, 6, 2, 4], abs=0.01)
    assert hu[2, 3, 0] == -1024


def test_features_do_not_depend_on_how_the_scan_is_stored(a_tumour, weights_folder):
    ct, mask = a_tumour()
    settings = DeepSettings(str(weights_folder), "", (16, 24, 24))
    features = deep_features(ct, mask, settings, "cpu")
    stored = [stored_as(volume, *STORAGE_ORDERS[29]) for volume in (ct, mask)]
    assert deep_features(*stored, settings, "cpu") == pytest.approx(features, abs=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"layer1.0.se.fc1.weight": torch.ones(1)},
        {"layer2.0.conv3.weight": None},
        {"layer1.0.conv2.weight": torch.ones(5, 1, 3, 3)},
    ],
)
def test_other_architectures_are_refused(resnet_weights, tmp_path, change):
    weights = {name: tensor for name, tensor in (resnet_weights | change).items() if tensor is not None}
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="not a plain ResNet"):
        load_network(DeepSettings(str(tmp_path), "", (16, 16, 16)), "cpu")


def test_a_pickle_is_never_loaded(resnet_weights, tmp_path):
    torch.save(resnet_weights, tmp_path / "resnet.pth")
    with pytest.raises(InputError, match="safetensors"):
        load_network(DeepSettings(str(tmp_path / "resnet.pth"), "", (16, 16, 16)), "cpu")


def test_a_failed_download_names_the_ways_out(monkeypatch):
    def offline(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"--weights .* --no-deep"):
        weights_file("nobody/nothing")
