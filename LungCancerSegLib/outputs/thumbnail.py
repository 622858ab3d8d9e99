"""A small axial picture of a contour, quick enough to redraw at each correction."""

import numpy as np
from PIL import Image
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.imaging.segment import Colour
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs.pictures import draw_outline, plane_through

# Between the lung and the mediastinal window, so that both a nodule and the organs around a false finding show.
_BLACK_HU, _WHITE_HU = -1100, 350
_NARROWEST_MM, _CONTEXT = 90, 1.8
_OUTLINE_PIXELS = 2.4


def thumbnail(ct: Volume, mask: Volume, size: Measurements, colour: Colour, pixels: int) -> Image.Image:
    """The axial slice through the contour's centre, with the patient's right on the left and the contour outlined."""
    if size.centre_lps_mm is None:
        return Image.new("RGB", (pixels, pixels))
    width_mm = max(_NARROWEST_MM, _CONTEXT * size.diameter_mm)
    plane = plane_through(np.array(size.centre_lps_mm), "axial", width_mm, pixels)
    grey = np.interp(_sampled(ct, plane), (_BLACK_HU, _WHITE_HU), (0, 255))
    picture = Image.fromarray(grey.astype(np.uint8)).convert("RGB")
    draw_outline(picture, plane, mask, colour, _OUTLINE_PIXELS)
    return picture


def _sampled(ct: Volume, plane: Grid) -> np.ndarray:
    """The HU on the plane. `resample` would make Slicer's window wait for SimpleITK to load."""
    indices = ct.grid.to_index(plane.to_lps(np.indices(plane.shape)[:, 0].T)).T
    return np.asarray(ndimage.map_coordinates(ct.array, indices, np.float32, 1, "grid-constant", AIR_HU))
