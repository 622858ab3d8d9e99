"""The networks' architectures, built from a member's manifest entry and filled with weights."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
import torch
from monai.networks.nets import DynUNet
from safetensors.torch import load_file
from torch import nn

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.manifest import NetworkSpec
from LungCancerSegLib.networks.nnunet import NnUNet, NnUNetLayout

_GUIDES = 3
"""The first channels, the contour and two CT windows, which the head weighs voxel by voxel to keep edges sharp."""
_CONTOUR_LOGIT = 3.0
_LEAK = 0.1


def build_network(member: NetworkSpec) -> torch.nn.Module:
    inputs, options = len(member.channels), member.architecture.options
    match member.architecture.kind:
        case "dynunet":
            return DynUNet(member.dimensions, inputs, 1, **options)
        case "strided_dynunet":  # Its first stride is above 1, so that only its head works at the input's resolution.
            network = DynUNet(member.dimensions, inputs, 1, **options)
            head = torch.nn.ConvTranspose3d if member.dimensions == 3 else torch.nn.ConvTranspose2d
            network.output_block = head(options["filters"][0], 1, options["strides"][0], options["strides"][0])
            return network
        case "luca":
            return LucaUNet(inputs, **options)
        case "nnunet":
            return NnUNet(member.dimensions, inputs, msgspec.convert(options, NnUNetLayout))
        case "corrector":
            return CorrectorUNet(inputs, **options)
    raise InputError(f"The model uses the unknown architecture '{member.architecture.kind}'. Update LungCancerSeg.")


def stored_names(network: torch.nn.Module) -> dict[str, str]:
    """The key under which each entry of the state is stored. MONAI lists one tensor under several."""
    first: dict[int, str] = {}
    return {key: first.setdefault(id(tensor), key) for key, tensor in network.state_dict(keep_vars=True).items()}


def load_network(member: NetworkSpec, weights: Path) -> torch.nn.Module:
    """A member's network with its weights, in evaluation mode, on the CPU."""
    network, tensors = build_network(member), load_file(weights)
    names = stored_names(network)
    if set(names.values()) != set(tensors):
        raise InputError(f"{weights} does not fit the architecture in its manifest. Copy the model folder again.")
    network.load_state_dict({key: tensors[stored] for key, stored in names.items()})
    return network.eval()


class CorrectorUNet(nn.Module):
    """The corrector: a small U-Net that adds to the logits of the contour that it is shown.

    Its features start at half the input's resolution. Untrained, it gives back the contour unchanged.
    """

    def __init__(self, channels: int, filters: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = filters
        self.fine = nn.Sequential(_convolution(channels, fine, 2, 2), _AddedConvolution(fine))
        self.middle = nn.Sequential(
            _convolution(fine, middle, 2, 2), _AddedConvolution(middle), _AddedConvolution(middle)
        )
        self.coarse = nn.Sequential(_convolution(middle, coarse, 2, 2), *(_AddedConvolution(coarse) for _ in range(4)))
        self.from_coarse, self.from_middle = _enlarging(coarse, middle), _enlarging(middle, fine)
        self.middle_again = nn.Sequential(_AddedConvolution(middle), _AddedConvolution(middle))
        self.fine_again = _convolution(fine, fine, 3, 1)
        self.head = nn.ConvTranspose3d(fine, 1 + _GUIDES, 2, 2)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        fine = self.fine(channels)
        middle = self.middle(fine)
        middle = self.middle_again(middle + self.from_coarse(self.coarse(middle)))
        weights = self.head(self.fine_again(fine + self.from_middle(middle)))
        contour = channels[:, :1]
        guides = torch.cat([torch.ones_like(contour), channels[:, :_GUIDES]], 1)
        return _CONTOUR_LOGIT * contour + (weights * guides).sum(1, keepdim=True)


class _AddedConvolution(nn.Module):
    def __init__(self, filters: int) -> None:
        super().__init__()
        self.change = _convolution(filters, filters, 3, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.change(features)


def _convolution(before: int, after: int, side: int, stride: int) -> nn.Module:
    convolution = nn.Conv3d(before, after, side, stride, (side - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(after), nn.ReLU(inplace=True))


def _enlarging(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Conv3d(before, after, 1), nn.Upsample(scale_factor=2))


class LucaUNet(nn.Module):
    """The 2-D U-Net of the LuCa paper, with one encoder block for each entry of `filters`. It gives logits."""

    def __init__(self, inputs: int, filters: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(_block(before, after, dropout) for before, after in pairwise([inputs, *filters]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(deep, wide, 2, 2) for deep, wide in pairwise(filters[::-1]))
        self.decoder = nn.ModuleList(_block(2 * width, width, dropout) for width in filters[-2::-1])
        self.output = nn.Conv2d(filters[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.encoder:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, block in zip(self.up, self.decoder, strict=True):
            x = block(torch.cat([up(x), skips.pop()], 1))
        return self.output(x)


def _block(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.LeakyReLU(_LEAK, inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.LeakyReLU(_LEAK, inplace=True),
        nn.BatchNorm2d(outputs),
        nn.Dropout2d(dropout),
    )
