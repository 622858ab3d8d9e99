"""nnU-Net's rules for turning a dataset's spacings, sizes and tumour intensities into a network and its patches.

Where nnU-Net estimates GPU memory to bound the patch, a number of voxels does so here. Triples are in array order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.settings import NnUNetSettings
from LungCancerSegLib.networks.manifest import Architecture, NetworkSpec, Prior, Tiling, Window
from LungCancerSegLib.pipeline.recipes.whole_scan import ANISOTROPY_LIMIT

_PATCH_VOXELS = {2: 512 * 512, 3: 80 * 192 * 160}
_BATCH_SIZE = {2: 12, 3: 2}
_MOST_FEATURES_PER_BASE = {2: 16, 3: 10}
_SMALLEST_FEATURE_MAP = 4
_FEWEST_STAGES = 3
_LOW_RESOLUTION_STEP = 1.03
_LOW_RESOLUTION_COVER = 0.25
_LARGEST_BATCH_SHARE = 0.05
_SLICES_A_PASS = 4


@dataclass(frozen=True)
class DatasetFingerprint:
    """A row for each scan, and the window of the tumours' intensities."""

    spacings_mm: np.ndarray
    shapes: np.ndarray
    window: Window

    @classmethod
    def of(cls, scans: Sequence[PreparedScan]) -> "DatasetFingerprint":
        hu = np.concatenate([scan.ct.array[*scan.tumour_voxels.T] for scan in scans]).astype(float)
        low, high = np.percentile(hu, [0.5, 99.5]).tolist()
        window = Window(low, high, subtract=float(hu.mean()), divide=max(float(hu.std()), 1.0))
        return cls(np.array([scan.grid.spacing_mm for scan in scans]), np.array([s.grid.shape for s in scans]), window)

    def median_shape(self, spacing_mm: np.ndarray) -> np.ndarray:
        return np.asarray(np.median(self.shapes * self.spacings_mm / spacing_mm, axis=0))


def plan(fingerprint: DatasetFingerprint, settings: NnUNetSettings, configuration: str) -> NetworkSpec:
    """Plans a network for 2d, 3d_fullres, 3d_lowres, or with cascade for a cascade's second stage."""
    dimensions = 2 if configuration == "2d" else 3
    voxels = settings.patch_voxels or _PATCH_VOXELS[dimensions]
    spacing = _target_spacing(fingerprint) * ([1, 2, 2] if settings.halve_in_plane else 1)
    if configuration == "3d_lowres":
        spacing = _low_resolution(fingerprint, spacing, voxels)
    patch, kernels, strides = _patch(fingerprint.median_shape(spacing)[-dimensions:], spacing[-dimensions:], voxels)
    most = settings.base_features * _MOST_FEATURES_PER_BASE[dimensions]
    options = {
        "kernel_size": kernels,
        "strides": strides,
        "upsample_kernel_size": strides[1:],
        "filters": [min(settings.base_features * 2**stage, most) for stage in range(len(strides))],
        "trans_bias": True,
    }
    return NetworkSpec(
        architecture=Architecture("dynunet", options),
        dimensions=2 if dimensions == 2 else 3,
        spacing_mm=tuple(spacing.tolist()),
        interpolation="linear",
        channels=(fingerprint.window, Prior()) if configuration == "cascade" else (fingerprint.window,),
        tiling=half_overlapping(patch),
        mirror_axes=(0, 1, 2)[-dimensions:] if settings.mirror_at_inference else (),  # type: ignore[arg-type]
    )


def half_overlapping(patch: Sequence[int]) -> Tiling:
    """Tiles of exactly the patch's size, as nnU-Net's sliding window lays them."""
    *depth, rows, columns = patch
    if depth:
        return Tiling((depth[0], rows, columns), (depth[0], rows, columns), (depth[0] // 2, rows // 2, columns // 2))
    return Tiling((1, rows, columns), (_SLICES_A_PASS, rows, columns), (0, rows // 2, columns // 2))


def batch_size(fingerprint: DatasetFingerprint, member: NetworkSpec) -> int:
    """What fills the memory of a full-size patch's batch, but no more than a small share of the dataset."""
    patch_voxels = math.prod(member.tiling.multiple)
    fitting = _BATCH_SIZE[member.dimensions] * _PATCH_VOXELS[member.dimensions] / patch_voxels
    dataset_voxels = fingerprint.median_shape(np.array(member.spacing_mm)).prod() * len(fingerprint.shapes)
    return max(2, int(min(fitting, _LARGEST_BATCH_SHARE * dataset_voxels / patch_voxels)))


def _target_spacing(fingerprint: DatasetFingerprint) -> np.ndarray:
    """The median, but finer along an axis that has few and very long voxels."""
    spacing, shape = np.median(fingerprint.spacings_mm, axis=0), np.median(fingerprint.shapes, axis=0)
    worst = int(spacing.argmax())
    others_mm, others_size = np.delete(spacing, worst).max(), np.delete(shape, worst).min()
    if spacing[worst] > ANISOTROPY_LIMIT * others_mm and shape[worst] * ANISOTROPY_LIMIT < others_size:
        spacing[worst] = max(np.percentile(fingerprint.spacings_mm[:, worst], 10), others_mm)
    return np.asarray(spacing)


def _low_resolution(fingerprint: DatasetFingerprint, spacing: np.ndarray, voxels: int) -> np.ndarray:
    """A spacing at which a patch covers a quarter of the median scan, and which at least halves its voxels."""
    most = min(voxels / _LOW_RESOLUTION_COVER, fingerprint.median_shape(spacing).prod() / 2)
    while fingerprint.median_shape(spacing).prod() > most:
        fine = spacing.max() / spacing > 2
        spacing = np.where(fine | ~fine.any(), spacing * _LOW_RESOLUTION_STEP, spacing)
    return spacing


def _patch(shape: np.ndarray, spacing: np.ndarray, voxels: int) -> tuple[list[int], list[list[int]], list[list[int]]]:
    """The patch, kernels and strides. The side that covers most of the median scan shrinks until the patch fits."""
    smallest = _SMALLEST_FEATURE_MAP * 2 ** (_FEWEST_STAGES - 1)
    start = 256**3 if len(shape) == 3 else 2048**2
    patch = np.minimum((start * spacing.prod()) ** (1 / len(shape)) / spacing, shape).round().clip(min=smallest)
    while True:
        kernels, strides = _stages(patch, spacing)
        multiple = np.prod(strides, axis=0)
        patch = np.ceil(patch / multiple) * multiple
        if patch.prod() <= voxels or (patch <= smallest).all():
            return patch.astype(int).tolist(), kernels, strides
        axis = int(np.where(patch > smallest, patch / shape, 0).argsort(kind="stable")[-1])
        trial = patch - multiple * (np.arange(len(patch)) == axis)
        patch[axis] = max(smallest, patch[axis] - np.prod(_stages(trial, spacing)[1], axis=0)[axis])


def _stages(patch: np.ndarray, spacing: np.ndarray) -> tuple[list[list[int]], list[list[int]]]:
    """Kernels and strides. A coarse axis is neither convolved nor halved until the others have caught up with it."""
    kernel = np.ones(len(patch), int)
    kernels, strides = [], [[1] * len(patch)]
    while (halvable := patch >= 2 * _SMALLEST_FEATURE_MAP).any():
        halved = halvable & (spacing < 2 * spacing[halvable].min())
        if halved.sum() == 1 and patch[halved][0] < 3 * _SMALLEST_FEATURE_MAP and len(strides) >= _FEWEST_STAGES:
            break
        kernel[spacing < 2 * spacing.min()] = 3
        kernels.append(kernel.tolist())
        strides.append((1 + halved).tolist())
        patch, spacing = np.ceil(patch / (1 + halved)), spacing * (1 + halved)
    return [*kernels, [3] * len(patch)], strides
