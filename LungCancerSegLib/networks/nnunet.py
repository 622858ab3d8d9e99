"""The networks of imported nnU-Net v2 models: a U-Net with a plain or a residual encoder."""

import math
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import nn

from LungCancerSegLib.networks.manifest import Strict


class NnUNetLayout(Strict, frozen=True):
    """The shape of an nnU-Net.

    Lists run from the finest stage to the coarsest, except `decoder_depths`. The last layer has `classes` outputs. They
    compete in a softmax if `exclusive`, and else each has its own sigmoid.
    """

    features: tuple[int, ...]
    kernels: tuple[tuple[int, ...], ...]
    strides: tuple[tuple[int, ...], ...]
    encoder_depths: tuple[int, ...]
    decoder_depths: tuple[int, ...]
    residual: bool
    bias: bool
    epsilon: float
    leak: float
    classes: int
    tumour_classes: tuple[int, ...]
    exclusive: bool


class NnUNet(nn.Module):
    """An nnU-Net that gives one logit: that of the probability of any of the tumour classes."""

    def __init__(self, dimensions: int, inputs: int, layout: NnUNetLayout) -> None:
        super().__init__()
        layers, features = _Layers(dimensions, layout), layout.features
        self.stem = layers.stack(1, inputs, features[0], layout.kernels[0]) if layout.residual else nn.Identity()
        before = [features[0] if layout.residual else inputs, *features[:-1]]
        stages = zip(layout.encoder_depths, before, features, layout.kernels, layout.strides, strict=True)
        self.encoder = nn.ModuleList(layers.stack(*stage, residual=layout.residual) for stage in stages)
        self.up, self.decoder = nn.ModuleList(), nn.ModuleList()
        for stage, depth in zip(range(len(features) - 2, -1, -1), layout.decoder_depths, strict=True):
            width, stride = features[stage], layout.strides[stage + 1]
            self.up.append(layers.of("ConvTranspose")(features[stage + 1], width, stride, stride, bias=layout.bias))
            self.decoder.append(layers.stack(depth, 2 * width, width, layout.kernels[stage]))
        self.output = layers.of("Conv")(features[0], layout.classes, 1)
        self._tumour = layout.tumour_classes
        self._other_classes = [
            index for index in range(layout.classes) if layout.exclusive and index not in self._tumour
        ]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, skips = self.stem(x), []
        for stage in self.encoder:
            skips.append(x := stage(x))
        skips.pop()
        for up, stage in zip(self.up, self.decoder, strict=True):
            x = stage(torch.cat([up(x), skips.pop()], 1))
        scores = self.output(x)
        tumour = _pooled(scores, self._tumour)
        return tumour - _pooled(scores, self._other_classes) if self._other_classes else tumour


def _pooled(scores: torch.Tensor, classes: Sequence[int]) -> torch.Tensor:
    if len(classes) == 1:
        return scores[:, classes[0] : classes[0] + 1]
    chosen = scores[:, list(classes)]
    highest = chosen.amax(1, keepdim=True)  # ONNX's own log-sum-exp may overflow
    return highest + (chosen - highest).exp().sum(1, keepdim=True).log()


class _Layers:
    def __init__(self, dimensions: int, layout: NnUNetLayout) -> None:
        self.dimensions, self.layout = dimensions, layout

    def of(self, family: str) -> type[nn.Module]:
        return getattr(nn, f"{family}{self.dimensions}d")

    def stack(
        self,
        depth: int,
        inputs: int,
        outputs: int,
        kernel: Sequence[int],
        stride: Sequence[int] = (),
        residual: bool = False,
    ) -> nn.Sequential:
        """A stage of `depth` blocks, of which only the first changes the width and the resolution."""
        shapes = [(inputs, outputs, kernel, stride), *[(outputs, outputs, kernel, ())] * (depth - 1)]
        return nn.Sequential(*(_Residual(self, *shape) if residual else self.activated(*shape) for shape in shapes))

    def activated(self, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int]) -> nn.Sequential:
        return self.normalised(inputs, outputs, kernel, stride, self.layout.bias).append(self.activation())

    def normalised(
        self, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int], bias: bool
    ) -> nn.Sequential:
        conv = self.of("Conv")(inputs, outputs, kernel, stride or 1, [side // 2 for side in kernel], bias=bias)
        norm = self.of("InstanceNorm")(outputs, self.layout.epsilon, affine=True)
        return nn.Sequential(OrderedDict(conv=conv, norm=norm))

    def activation(self) -> nn.Module:
        return nn.LeakyReLU(self.layout.leak, inplace=True)


class _Residual(nn.Module):
    def __init__(
        self, layers: _Layers, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int]
    ) -> None:
        super().__init__()
        self.conv1 = layers.activated(inputs, outputs, kernel, stride)
        self.conv2 = layers.normalised(outputs, outputs, kernel, (), layers.layout.bias)
        self.skip = nn.Sequential()
        if math.prod(stride) > 1:
            self.skip.append(layers.of("AvgPool")(stride, stride))
        if inputs != outputs:
            self.skip.append(layers.normalised(inputs, outputs, [1] * len(kernel), (), bias=False))
        self.activation = layers.activation()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.activation(self.conv2(self.conv1(x)) + self.skip(x))
