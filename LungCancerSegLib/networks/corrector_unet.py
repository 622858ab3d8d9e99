"""The corrector's network: a small U-Net that adds to the logits of the contour that it is shown."""

from collections.abc import Sequence

import torch
from torch import nn

_GUIDES = 3
"""The first channels, the contour and two CT windows, which the head weighs voxel by voxel to keep edges sharp."""
_CONTOUR_LOGIT = 3.0


class CorrectorUNet(nn.Module):
    """Its features start at half the input's resolution. Untrained, it gives back the contour unchanged."""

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
