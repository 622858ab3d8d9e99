"""Bringing a volume onto another grid, in physical space."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.volume import Volume

Interpolation = Literal["nearest", "linear", "cubic"]

_SUPPORT_VOXELS = {"nearest": 1, "linear": 2, "cubic": 12}


def resample(volume: Volume, grid: Grid, interpolation: Interpolation, outside: float | None = 0) -> Volume:
    """A copy of the volume on `grid`: of the same type for "nearest", else float32.

    Voxels beyond the volume take the value `outside`, or repeat the volume's edge if that is None.
    """
    dtype = volume.array.dtype if interpolation == "nearest" else np.dtype(np.float32)
    aligned = volume.oriented_like(grid)
    box = grid.box_of(aligned.grid)
    if box is not None and outside is not None:
        return Volume(_pasted(aligned.array, box, grid, outside, dtype), grid)
    return Volume(_interpolated(aligned, grid, interpolation, outside).astype(dtype, copy=False), grid)


def mask_on(mask: Volume, lattice: Grid) -> Volume:
    """The mask on the voxels of `lattice`, cropped to the mask and not cut off at the lattice's border."""
    mask = mask.trimmed()
    return resample(mask, lattice.crop(lattice.box_around(mask.grid)), "nearest").trimmed()


def padded(mask: Volume, voxels: int) -> Volume:
    return resample(mask, mask.grid.crop(tuple(slice(-voxels, size + voxels) for size in mask.grid.shape)), "nearest")


def union(masks: Sequence[Volume], lattice: Grid) -> Volume:
    """All the masks as one, cropped, on the voxels of `lattice`."""
    parts = [part for part in (mask_on(mask, lattice) for mask in masks) if part.array.any()]
    grid = lattice.crop(lattice.box_around(*(part.grid for part in parts)) if parts else (slice(0, 1),) * 3)
    joined = np.zeros(grid.shape, bool)
    for part in parts:
        joined[grid.box_around(part.grid)] |= part.array.astype(bool, copy=False)
    return Volume(joined, grid)


def _pasted(array: np.ndarray, box: Box, grid: Grid, outside: float, dtype: np.dtype) -> np.ndarray:
    result = np.full(grid.shape, outside, dtype) if outside else np.zeros(grid.shape, dtype)
    target = grid.clip(box)
    if result[target].size:
        source = tuple(slice(t.start - b.start, t.stop - b.start) for t, b in zip(target, box, strict=True))
        result[target] = array[source]
    return result


def _interpolated(volume: Volume, grid: Grid, interpolation: Interpolation, outside: float | None) -> np.ndarray:
    # Imported here so that Slicer's window does not wait for SimpleITK when the lattices agree.
    import SimpleITK as sitk

    from LungCancerSegLib.imaging.itk import itk_geometry, to_itk

    needed = volume.grid.clip(volume.grid.box_around(grid), _SUPPORT_VOXELS[interpolation])
    image = to_itk(volume.crop(needed) if volume.array[needed].size else volume)
    method = {"nearest": sitk.sitkNearestNeighbor, "linear": sitk.sitkLinear, "cubic": sitk.sitkBSpline}[interpolation]
    pixel = image.GetPixelID() if interpolation == "nearest" else sitk.sitkFloat32
    result = sitk.Resample(
        image, grid.shape[::-1], sitk.Transform(), method, *itk_geometry(grid), outside or 0, pixel, outside is None
    )
    return sitk.GetArrayFromImage(result)
