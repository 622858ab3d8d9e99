"""Shapes, grids and scans that several areas' tests share."""

import itertools

import numpy as np
import SimpleITK as sitk
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import grid_of, to_itk
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume

STORAGE_ORDERS = list(itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)))


def from_itk(image):
    return Volume(sitk.GetArrayFromImage(image), grid_of(image))


def triples(elements):
    return st.tuples(elements, elements, elements)


@st.composite
def grids(draw):
    """Small, and turned any way."""
    grid = Grid.axial(draw(triples(st.integers(2, 9))), draw(triples(st.floats(0.4, 5))))
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(draw(triples(st.floats(-3, 3)))).as_matrix()
    pose[:3, 3] = draw(triples(st.floats(-900, 900)))
    return Grid(grid.shape, pose @ grid.affine)


def voxel_centres(grid):
    return grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))


def ball(grid, centre_mm, radius_mm):
    return Volume(np.linalg.norm(voxel_centres(grid) - centre_mm, axis=-1) <= radius_mm, grid)


def stored_as(volume, order, flips):
    """The same scan, with its axes in another order."""
    array, affine = volume.array.transpose(order), volume.grid.affine[:, [*order, 3]]
    for axis in np.flatnonzero(flips):
        array = np.flip(array, axis)
        affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
        affine[:, axis] *= -1
    return Volume(np.ascontiguousarray(array), Grid(array.shape, affine))


def cut_out(volume, centre_mm=TUMOUR_CENTRE_LPS_MM, size_mm=(70, 64, 60)):
    return volume.crop(volume.grid.box_around(Region.around(centre_mm, size_mm).on(volume.grid)))


def save(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(to_itk(volume), str(path))
    return path
