"""Deep features: the last average pool of an ACS ResNet, on a cut around the contour's centre."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from lungcancerseg_study.radiomics.acs import AcsResNet
from lungcancerseg_study.radiomics.weights import weights_file
from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.devices import choose_backend

SPACING_MM = (1.5, 1.0, 1.0)
WINDOW_HU = (AIR_HU, 400)

_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class DeepSettings:
    """The network and the cut [slices, rows, columns]. `weights` is a path or a Hugging Face name."""

    weights: str
    weights_sha256: str
    shape: tuple[int, ...]


def deep_features(ct: Volume, mask: Volume, settings: DeepSettings, device: str = "auto") -> dict[str, float]:
    """The features of a cut around the contour's centre: the tumour with all that surrounds it."""
    network = load_network(settings, device)
    grey = torch.from_numpy(cut_around(ct, mask, settings.shape))
    rgb = torch.stack([(grey - mean) / sd for mean, sd in zip(_IMAGENET_MEAN, _IMAGENET_SD, strict=True)])
    # TF32 would make a GPU's features differ from a CPU's in the third digit.
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        pooled = network(rgb[None].to(next(network.parameters()).device))[0]
    return {f"deep_{index:04d}": value for index, value in enumerate(pooled.tolist())}


def cut_around(ct: Volume, mask: Volume, shape: tuple[int, ...]) -> np.ndarray:
    """The CT around the mask, windowed to 0 to 1, along the patient's axes. What lies beyond the scan is air."""
    half_mm = (np.array(shape) - 1) / 2 * SPACING_MM
    grid = Grid.axial(shape, SPACING_MM, centroid_lps_mm(mask) - half_mm[::-1])
    low, high = WINDOW_HU
    return (resample(ct, grid, "cubic", outside=AIR_HU).array.clip(low, high) - low) / (high - low)


@lru_cache(maxsize=1)
def load_network(settings: DeepSettings, device: str) -> AcsResNet:
    """Loads the network, once for each process."""
    try:
        network = AcsResNet(load_file(weights_file(settings.weights)))
    except (KeyError, SafetensorError) as error:
        raise InputError(
            f"'{settings.weights}' is not a plain ResNet-50, 101 or 152 in safetensors format ({error}). "
            "Give weights that are named as timm and torchvision name them."
        ) from error
    return network.to(_working_device(device))


def _working_device(device: str) -> str:
    if device == "cpu":
        return device
    try:
        choose_backend("cuda")
    except InputError:
        if device == "cuda":
            raise
        return "cpu"
    return "cuda"
