"""A pretrained 2-D bottleneck ResNet run in 3-D by ACS (axial, coronal, sagittal) convolution."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

_NORM_EPSILON = 1e-5
_STAGES = 4


class AcsConvolution(nn.Module):
    """A 2-D convolution whose first, second and last third of kernels lie in the axial, coronal and sagittal plane.

    Tensors are [batch, channel, slice, row, column]. Padding keeps the size, and the stride acts on all three axes.
    """

    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1) -> None:
        super().__init__()
        self._stride = stride
        parts = 1 if weight.shape[-1] == 1 else 3
        self.kernels = nn.ParameterList(
            part.unsqueeze(2 + plane).contiguous(memory_format=torch.channels_last_3d)
            for plane, part in enumerate(weight.tensor_split(parts))
        )
        self.biases = nn.ParameterList(bias.tensor_split(parts))

    def forward(self, volume: Tensor) -> Tensor:
        planes = [
            functional.conv3d(volume, kernel, bias, self._stride, [size // 2 for size in kernel.shape[2:]])
            for kernel, bias in zip(self.kernels, self.biases, strict=True)
        ]
        return planes[0] if len(planes) == 1 else torch.cat(planes, dim=1)


class AcsResNet(nn.Module):
    """A ResNet from RGB volumes to its last average pool. Raises KeyError unless the weights are named as timm's."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        unused = {name: tensor.float() for name, tensor in weights.items() if not name.endswith("num_batches_tracked")}
        self.stem = _take_convolution(unused, "conv1", "bn1", stride=2)
        self.blocks = nn.Sequential()
        for stage in range(1, _STAGES + 1):
            for index in itertools.count():
                if index and f"layer{stage}.{index}.conv1.weight" not in unused:
                    break
                stride = 2 if stage > 1 and index == 0 else 1
                self.blocks.append(_Bottleneck(unused, f"layer{stage}.{index}", stride))
        if foreign := sorted(unused.keys() - {"fc.weight", "fc.bias"}):
            raise KeyError(foreign[0])

    def forward(self, volume: Tensor) -> Tensor:
        volume = self.stem(volume.contiguous(memory_format=torch.channels_last_3d)).relu_()
        return self.blocks(functional.max_pool3d(volume, 3, stride=2, padding=1)).mean(dim=(2, 3, 4))


class _Bottleneck(nn.Module):
    def __init__(self, unused: dict[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        self.narrow = _take_convolution(unused, f"{name}.conv1", f"{name}.bn1")
        self.spatial = _take_convolution(unused, f"{name}.conv2", f"{name}.bn2", stride)
        self.widen = _take_convolution(unused, f"{name}.conv3", f"{name}.bn3")
        if self.spatial.kernels[0].shape[1] != len(self.narrow.biases[0]):
            raise KeyError(f"{name}.conv2.weight")
        self.shortcut: nn.Module = nn.Identity()
        if name.endswith(".0"):
            self.shortcut = _take_convolution(unused, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def forward(self, volume: Tensor) -> Tensor:
        return self.widen(self.spatial(self.narrow(volume).relu_()).relu_()).add_(self.shortcut(volume)).relu_()


def _take_convolution(unused: dict[str, Tensor], convolution: str, norm: str, stride: int = 1) -> AcsConvolution:
    """Takes a convolution out of the unused weights, with its batch norm folded in."""
    gain, offset, mean, variance = (
        unused.pop(f"{norm}.{part}") for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / (variance + _NORM_EPSILON).sqrt()
    weight = unused.pop(f"{convolution}.weight")
    return AcsConvolution(weight * scale[:, None, None, None], offset - mean * scale, stride)
