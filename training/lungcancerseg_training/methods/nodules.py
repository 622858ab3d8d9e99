"""Teaching from tight cubes around small nodules, by moving each nodule alone into the lung of a whole chest.

A cube shows too little to teach what is not a nodule. Its mask is also drawn generously, so its rim teaches nothing.
"""

from dataclasses import dataclass

import numpy as np
import torch

from lungcancerseg_training.data.prepared import TUMOUR
from lungcancerseg_training.methods.patches import HU, IS_IGNORED, IS_INSIDE, IS_TUMOUR, PatchSource, smoothed

_THINNEST_CROP_MM, _WIDEST_CUBE_MM = 60, 80
_LUNG_QUANTILE = 0.2
_FAINT_HU, _SOLID_HU = -500, -300
_WEIGHT_OF_A_FAINT_ONE = 2.5


@dataclass(frozen=True)
class Nodule:
    """`lung_hu` is the density of the lung around it. Ground glass is rare and hard, so it has more `weight`."""

    source: PatchSource
    lung_hu: float
    weight: float

    @classmethod
    def of(cls, source: PatchSource) -> "Nodule":
        hu = source.scan.ct.array
        is_faint = hu[source.scan.labels.array == TUMOUR].mean() < _FAINT_HU
        return cls(source, float(np.quantile(hu, _LUNG_QUANTILE)), _WEIGHT_OF_A_FAINT_ONE if is_faint else 1.0)


def is_tight_cube(source: PatchSource) -> bool:
    return bool(source.last_mm.min() < _THINNEST_CROP_MM and source.last_mm.max() < _WIDEST_CUBE_MM)


def transplanted(patch: torch.Tensor, nodule: Nodule, host: torch.Tensor) -> torch.Tensor:
    """The host's patch with the nodule of `patch` in it. Both are [channel, *space]."""
    share = patch[IS_TUMOUR] * patch[IS_INSIDE]
    inside = share > 0.5
    if not inside.any():
        return host
    # Ground glass is only a little denser than its own lung, and must stay so in another's.
    host_lung_hu = host[HU][inside].quantile(_LUNG_QUANTILE).clamp(max=nodule.lung_hu + 100)
    aeration = (patch[HU] / min(nodule.lung_hu, _FAINT_HU)).clamp(0, 1)
    own_hu = patch[HU] + aeration * (host_lung_hu - nodule.lung_hu)
    hidden = share * (host[HU] > _SOLID_HU)
    result = host.clone()
    result[HU] = host[HU].lerp(torch.maximum(own_hu, host[HU]), share)
    result[IS_IGNORED] = torch.maximum(host[IS_IGNORED], torch.maximum(patch[IS_IGNORED] * patch[IS_INSIDE], hidden))
    result[IS_TUMOUR] = torch.maximum(host[IS_TUMOUR], share)
    return result


def with_rim_ignored(patch: torch.Tensor) -> torch.Tensor:
    """The mask's outermost voxel in each slice, for a patch of about 1 mm voxels."""
    mask = patch[IS_TUMOUR]
    rim = (mask > 0.25) & (smoothed(mask[None, None], (1, 3, 3))[0, 0] < 0.8 * mask.max())
    result = patch.clone()
    result[IS_IGNORED] = torch.maximum(patch[IS_IGNORED], rim)
    return result
