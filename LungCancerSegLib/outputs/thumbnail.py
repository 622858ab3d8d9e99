"""A small axial picture of a contour, quick enough to redraw at each correction."""

import numpy as np
from PIL import Image
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.imaging.segment import Colour
from LungCancerSegLib.imaging.volume import Volume

# Between the lung and the mediastinal window, so that both a nodule and the organs around a false finding show.
_BLACK_HU, _WHITE_HU = -1100, 350
_NARROWEST_MM, _CONTEXT = 90, 1.8


def thumbnail(ct: Volume, mask: Volume, size: Measurements, colour: Colour, pixels: int) -> Image.Image:
    """The axial slice through the contour's centre, with the patient's right on the left and the contour outlined."""
    if size.centre_lps_mm is None:
        return Image.new("RGB", (pixels, pixels))
    steps_mm = np.linspace(-0.5, 0.5, pixels) * max(_NARROWEST_MM, _CONTEXT * size.diameter_mm)
    x_mm, y_mm = np.meshgrid(steps_mm, steps_mm)
    points_lps_mm = np.column_stack([x_mm.ravel(), y_mm.ravel(), np.zeros(x_mm.size)]) + size.centre_lps_mm

    def sampled(volume: Volume, order: int, outside: float) -> np.ndarray:
        indices = volume.grid.to_index(points_lps_mm).T
        values = ndimage.map_coordinates(volume.array, indices, np.float32, order, "grid-constant", outside)
        return np.asarray(values.reshape(pixels, pixels))

    grey = np.interp(sampled(ct, 1, AIR_HU), (_BLACK_HU, _WHITE_HU), (0, 255)).astype(np.uint8)
    picture, inside = np.dstack([grey] * 3), sampled(mask, 0, 0) > 0
    picture[ndimage.binary_dilation(inside, iterations=3) & ~inside] = np.multiply(colour, 255)
    return Image.fromarray(picture)
