"""The 2-D U-Net of "LuCa: A Novel Method for Lung Cancer Delineation"."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

_LEAK = 0.1


class LucaUNet(nn.Module):
    """One encoder block for each entry of `filters`. It gives logits; the sigmoid is applied by the caller."""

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
