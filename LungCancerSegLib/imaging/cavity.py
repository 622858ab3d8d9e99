"""The thoracic cavity: where a lung tumour can lie. It says where to search, and clips no contour."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.volume import Volume

_HULL_SIDES = 16
_LUNG_SHARE_AT_THE_DOMES = 0.5


def depth_outside_cavity_mm(chest: Chest, reach_mm: float) -> Volume:
    """How far each coarse voxel lies outside the cavity: 0 inside. It covers the cavity and `reach_mm` around it.

    Above the diaphragm's domes the cavity is all that the lungs enclose, the mediastinum included. Below them, where
    the lungs enclose the liver and the stomach, it is the lungs alone. A collapsed lung holds no air, so each lung
    also stands in for the other.
    """
    grid = chest.search_region(reach_mm).on(chest.lungs.grid)
    lungs = _with_mirror_image(chest.lungs, chest.midline_x_mm)[chest.lungs.grid.box_around(grid)]
    cavity = _hulls(lungs, grid.spacing_mm)
    domes = _lowest_slice_of_the_domes(lungs, cavity)
    cavity[:domes] = lungs[:domes]
    halved = Volume(ndimage.maximum_filter(cavity, 2), grid).crop(tuple(slice(0, size, 2) for size in grid.shape))
    return halved.with_array(ndimage.distance_transform_edt(~halved.array, halved.grid.spacing_mm).astype(np.float32))


def _with_mirror_image(lungs: Volume, midline_x_mm: float | None) -> np.ndarray:
    both = lungs.array.copy()
    if midline_x_mm is not None:
        points_mm = lungs.grid.to_lps(np.argwhere(lungs.array))
        points_mm[:, 0] = 2 * midline_x_mm - points_mm[:, 0]
        indices = np.rint(lungs.grid.to_index(points_mm)).astype(int)
        both[*indices[((indices >= 0) & (indices < both.shape)).all(axis=1)].T] = True
    return both


def _hulls(mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """In each slice, the smallest polygon with sides at fixed angles that holds the mask."""
    rows_mm, columns_mm = np.indices(mask.shape[1:], np.float32) * spacing_mm[1:, None, None].astype(np.float32)
    inside = np.ones(mask.shape, bool)
    for angle in np.linspace(0, 2 * np.pi, _HULL_SIDES, endpoint=False, dtype=np.float32):
        along_mm = rows_mm * np.sin(angle) + columns_mm * np.cos(angle)
        inside &= along_mm <= np.where(mask, along_mm, -np.inf).max(axis=(1, 2), keepdims=True)
    return inside


def _lowest_slice_of_the_domes(lungs: np.ndarray, hulls: np.ndarray) -> int:
    """Going down from the widest slice, the last before the diaphragm takes up most of what the lungs enclose."""
    areas = lungs.sum(axis=(1, 2))
    widest = int(areas.argmax())
    shares = areas / np.maximum(hulls.sum(axis=(1, 2)), 1)
    below_domes = (shares < _LUNG_SHARE_AT_THE_DOMES * shares[widest]) | (
        areas < _LUNG_SHARE_AT_THE_DOMES * areas[widest]
    )
    return int(np.flatnonzero(below_domes[:widest]).max(initial=-1)) + 1
