"""nnU-Net's patches and augmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.engine import Batch
from lungcancerseg_training.methods.patches import (
    HU,
    IS_IGNORED,
    IS_INSIDE,
    IS_TUMOUR,
    PatchSource,
    Warp,
    cut,
    sampled,
    smoothed,
    turning,
)
from LungCancerSegLib.networks.inputs import windowed
from LungCancerSegLib.networks.manifest import NetworkSpec, Window
from LungCancerSegLib.pipeline.recipes.whole_scan import ANISOTROPY_LIMIT

_SHARE_ON_TUMOUR = 0.33


@dataclass(frozen=True)
class NnUNetBatches:
    """nnU-Net's batches. In a cascade, `priors` gives the file of each scan's earlier mask, by its folder."""

    sources: Sequence[PatchSource]
    member: NetworkSpec
    size: int
    compute: Compute
    priors: Mapping[Path, Path]
    augmented: bool

    def draw(self, rng: np.random.Generator) -> Batch:
        anywhere = round(self.size * (1 - _SHARE_ON_TUMOUR)) if self.size > 1 else int(rng.random() > _SHARE_ON_TUMOUR)
        samples = [self._sample(rng, on_tumour=index >= anywhere) for index in range(self.size)]
        tensors = (torch.stack(parts) for parts in zip(*samples, strict=True))
        return Batch(*(tensor[:, :, 0] if self.member.dimensions == 2 else tensor for tensor in tensors))

    def _sample(self, rng: np.random.Generator, on_tumour: bool) -> tuple[torch.Tensor, ...]:
        source, window = self.sources[int(rng.integers(len(self.sources)))], self.member.channels[0]
        assert isinstance(window, Window)
        centre = self._centre(source, rng, on_tumour)
        matrix = np.diag(self.member.spacing_mm)
        warp = Warp.of(
            self.member.tiling.multiple, self._distortion(rng) @ matrix if self.augmented else matrix, centre
        )
        (patch,) = cut([(source, warp)], self.compute, window)
        image = windowed(patch[HU], window)
        inputs = [(_other_intensities(image, rng) if self.augmented else image)]
        if self.priors:
            inputs.append(self._prior(source, warp, rng))
        inside = patch[IS_INSIDE]
        return (
            torch.stack(inputs) * inside,
            ((patch[IS_TUMOUR] > 0.5) * inside)[None],
            (patch[IS_IGNORED] * inside < 0.5).float()[None],
        )

    def _centre(self, source: PatchSource, rng: np.random.Generator, on_tumour: bool) -> np.ndarray:
        """A voxel's centre, such that the patch leaves the scan no more than it must."""
        wanted = rng.choice(source.tumour_mm) if on_tumour and len(source.tumour_mm) else rng.random(3) * source.last_mm
        half = np.minimum(np.array(self.member.tiling.multiple) // 2 * self.member.spacing_mm, source.last_mm / 2)
        return np.asarray(np.round(wanted.clip(half, source.last_mm - half) / source.spacing_mm) * source.spacing_mm)

    def _distortion(self, rng: np.random.Generator) -> np.ndarray:
        """A random turn, scale and mirroring. A flat patch is turned and scaled only within its slices."""
        shape = self.member.tiling.multiple
        flat = max(shape) / shape[0] > ANISOTROPY_LIMIT
        angles = rng.uniform(-1, 1, 3) * np.radians([180, 0, 0] if flat else [30, 30, 30]) * (rng.random() < 0.2)
        scale = rng.uniform(0.7, 1.4) if rng.random() < 0.2 else 1
        return np.asarray(turning(angles) * [1 if flat else scale, scale, scale] * rng.choice([-1, 1], 3))

    def _prior(self, source: PatchSource, warp: Warp, rng: np.random.Generator) -> torch.Tensor:
        """The earlier stage's mask, often grown, shrunk or dropped in training, so that it is not merely copied."""
        box = source.box(warp)
        earlier = self.compute.tensor(np.load(self.priors[source.scan.folder], mmap_mode="r")[box])
        prior = (sampled([(earlier[None], source.knots_in(box, warp))], warp.shape, self.compute)[0, :1] >= 0.5).float()
        if self.augmented and rng.random() < 0.4:
            sign = int(rng.choice([-1, 1]))
            for _ in range(rng.integers(1, 4)):
                prior = sign * functional.max_pool3d(sign * prior, 3, 1, 1)
        if self.augmented and rng.random() <= 0.1:
            return torch.zeros_like(prior[0])
        return prior[0]


def _other_intensities(image: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Noise, blur, brightness, contrast, a lower resolution and gamma, each with nnU-Net's chance."""
    if rng.random() < 0.1:
        image = image + torch.randn_like(image) * rng.uniform(0, 0.1)
    if rng.random() < 0.1:
        image = image.lerp(smoothed(image[None, None], (3, 3, 3))[0, 0], rng.uniform(0.4, 1))
    if rng.random() < 0.15:
        image = image * rng.uniform(0.75, 1.25)
    if rng.random() < 0.15:
        image = image.mean().lerp(image, rng.uniform(0.75, 1.25)).clamp(image.min(), image.max())
    if rng.random() < 0.125:
        zoom = rng.uniform(0.5, 1)
        coarse = functional.interpolate(image[None], scale_factor=zoom, mode="nearest-exact")
        image = functional.interpolate(coarse, image.shape[1:], mode="bilinear")[0]
    if rng.random() < 0.1:
        image = -_gamma(-image, rng.uniform(0.7, 1.5))
    return _gamma(image, rng.uniform(0.7, 1.5)) if rng.random() < 0.3 else image


def _gamma(image: torch.Tensor, gamma: float) -> torch.Tensor:
    """A gamma curve that keeps the mean and the standard deviation."""
    curved = (image - image.min()) ** gamma
    return (curved - curved.mean()) / curved.std().clamp(min=1e-6) * image.std() + image.mean()
