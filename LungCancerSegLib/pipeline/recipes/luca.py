"""LuCa: extract the lungs, as in training, segment each slice, and remove what its neighbours do not bear out."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.anatomy import Chest, find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume, nonzero_box
from LungCancerSegLib.networks.manifest import LungSlices
from LungCancerSegLib.pipeline.inference import Inference, Outline, sigmoid

_SMALLEST_APEX_CM3 = 20
"""Slices are outlined one by one, so a few through the apices are enough."""
_TOUCHING = np.ones((3, 3), bool)

_CLOSING_MM = 25
_WALL_MM = 8
_SMALLEST_CROP_MM = (220, 280)
"""Rows and columns. A scan of the apices alone is then not enlarged far more than a whole chest."""


def luca(inference: Inference, recipe: LungSlices, chest: Chest | None) -> list[Outline]:
    with inference.stage("Extracting the lungs", 0.05, 0.2):
        chest = chest or find_chest(inference.ct, _SMALLEST_APEX_CM3)
        hu, lungs = lung_slices(inference.ct, lung_mask(chest, inference.lungs), recipe.size_pixels)
    with inference.stage("Outlining", 0.2, 0.95):
        logits = inference.loaded_model.logits(recipe.member, hu, None, inference.advance)
        probability = sigmoid(logits.array) * lungs.array
        probability[strays(probability > inference.manifest.threshold)] = 0
        grid = inference.ct.grid.crop(inference.ct.grid.clip(inference.ct.grid.box_around(hu.grid)))
        return [Outline.above(resample(hu.with_array(probability), grid, "linear"), inference.manifest.threshold)]


def strays(mask: np.ndarray) -> np.ndarray:
    """The regions that the 3-D delineation removes.

    A region goes if neither adjacent slice holds a prediction, or if an adjacent slice holds a larger one that lies
    elsewhere. Every region is judged against the mask as it was given.
    """
    removed, areas = np.zeros_like(mask), np.count_nonzero(mask, axis=(1, 2))
    for index in np.flatnonzero(areas):
        regions, count = ndimage.label(mask[index], _TOUCHING)
        sizes = np.bincount(regions[mask[index]], minlength=count + 1)
        neighbours = [other for other in (index - 1, index + 1) if 0 <= other < len(mask) and areas[other]]
        stray = np.full(count + 1, not neighbours)
        for other in neighbours:
            elsewhere = np.bincount(regions[mask[other]], minlength=count + 1) == 0
            stray |= elsewhere & (sizes < areas[other])
        removed[index] = stray[regions] & mask[index]
    return removed


def lung_mask(chest: Chest | None, given: Volume | None) -> Volume:
    """The given mask, or else the lungs' convex hulls, closed and widened to hold tumours at the wall and hilum."""
    if given is not None:
        return given
    if chest is None:
        raise InputError("This model needs a scan that shows both lungs. Give a whole chest, or use the default model.")
    lungs = chest.lungs
    x_mm = lungs.grid.to_lps([(0, 0, column) for column in range(lungs.grid.shape[2])])[:, 0]
    left = x_mm > (chest.midline_x_mm if chest.midline_x_mm is not None else np.inf)
    hulls = np.stack([_hull(plane & left) | _hull(plane & ~left) for plane in lungs.array])
    # The coarse grid can stop short of the scan's last slices, so its own last one is repeated.
    mask = np.pad(_closed_and_widened(hulls, lungs.grid.spacing_mm), [(0, 1), (0, 0), (0, 0)], "edge")
    return Volume(mask, Grid(mask.shape, lungs.grid.affine))


def lung_slices(ct: Volume, lungs: Volume, size_pixels: int) -> tuple[Volume, Volume]:
    """The HU with air outside the lungs, and the lung mask, on the axial slices that span the lungs."""
    grid = _resized_crop(ct.grid, lungs, size_pixels)
    inside = resample(lungs.with_array(lungs.array.astype(np.float32)), grid, "linear").array > 0.5
    hu = resample(ct, grid, "linear", AIR_HU).array
    return Volume(np.where(inside, hu, np.float32(AIR_HU)), grid), Volume(inside, grid)


def _resized_crop(ct: Grid, lungs: Volume, size_pixels: int) -> Grid:
    box = ct.clip(ct.box_around(lungs.trimmed().grid), margin_voxels=1)
    if nonzero_box(lungs.array) is None or any(part.start == part.stop for part in box):
        raise InputError("The lung mask is empty or lies outside the scan. Give the mask that belongs to this CT.")
    change = np.eye(4)
    change[0, 3] = box[0].start
    for axis, smallest_mm in zip((1, 2), _SMALLEST_CROP_MM, strict=True):
        start, stop = box[axis].start, box[axis].stop
        step = max(stop - start, smallest_mm / ct.spacing_mm[axis]) / size_pixels
        change[axis, axis], change[axis, 3] = step, (start + stop - 1 - step * (size_pixels - 1)) / 2
    return Grid((box[0].stop - box[0].start, size_pixels, size_pixels), ct.affine @ change)


def _hull(plane: np.ndarray) -> np.ndarray:
    points = np.argwhere(plane)[:, ::-1]
    if len(points) < 3:
        return plane
    corners = points[ConvexHull(points, qhull_options="QJ").vertices]  # QJ lets points on one line through
    picture = Image.new("1", plane.shape[::-1])
    ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), fill=1, outline=1)
    return np.asarray(picture)


def _closed_and_widened(mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    margins = np.ceil(_CLOSING_MM / spacing_mm).astype(int) + 1
    padded = np.pad(mask, np.c_[margins, margins])
    grown = ndimage.distance_transform_edt(~padded, spacing_mm) <= _CLOSING_MM
    own = tuple(slice(margin, -margin) for margin in margins)
    # Cut to the scan's slices first, so that lungs which continue beyond them do not shrink there.
    depth_mm = ndimage.distance_transform_edt(grown[own[0]], spacing_mm)
    return np.asarray(depth_mm[:, *own[1:]] > _CLOSING_MM - _WALL_MM)
