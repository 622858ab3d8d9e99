"""Conversion to and from SimpleITK images."""

from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume


def itk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    """Origin, spacing and direction, as SimpleITK takes them."""
    matrix, spacing = grid.ijk_to_lps, grid.spacing_mm[::-1]
    return matrix[:3, 3].tolist(), spacing.tolist(), (matrix[:3, :3] / spacing).ravel().tolist()


def to_itk(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array)
    origin, spacing, direction = itk_geometry(volume.grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def array_of(image: sitk.Image) -> np.ndarray:
    """An image's voxels, without a copy. Unlike SimpleITK's view, it is writable and keeps the image alive."""
    layout = sitk.GetArrayViewFromImage(image).__array_interface__
    return np.asarray(SimpleNamespace(image=image, __array_interface__=layout | {"data": (layout["data"][0], False)}))


def grid_of(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    """The grid of an image's first three axes."""
    dimensions = image.GetDimension()
    matrix = np.eye(4)
    matrix[:3, :3] = (np.reshape(image.GetDirection(), (dimensions, dimensions)) * image.GetSpacing())[:3, :3]
    matrix[:3, 3] = image.GetOrigin()[:3]
    return Grid.from_ijk_to_lps(image.GetSize()[2::-1], matrix)
