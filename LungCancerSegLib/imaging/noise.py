"""Evening out scanners' reconstruction kernels. A sharp kernel's grain looks like texture to a network."""

import math

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.volume import Volume

_SAMPLED_SLICES = 6
_SAMPLED_SIDE_PIXELS = 256
_SOFT_TISSUE_HU = 150
_WINDOW = (1, 5, 5)
_FEWEST_PIXELS = 500
_DEVIATIONS_PER_MEDIAN = 1.48
_VARIANCES_PIXELS2 = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 1.5, 2.0)
_WIDEST_BLUR_MM = 0.9
_VARIANCE_OF_ONE_PASS = 0.5


def blur_for_noise(ct: Volume, most_noise_hu: float) -> float:
    """The least in-plane blur, as a variance in pixels squared, that leaves soft tissue no noisier than that."""
    picks = np.linspace(0, len(ct.array) - 1, _SAMPLED_SLICES + 2)[1:-1].round().astype(int)
    rows, columns = (slice(max(size - _SAMPLED_SIDE_PIXELS, 0) // 2, None) for size in ct.grid.shape[1:])
    sample = ct.array[picks, rows, columns][:, :_SAMPLED_SIDE_PIXELS, :_SAMPLED_SIDE_PIXELS].astype(np.float32)
    is_soft = ndimage.minimum_filter(np.abs(ndimage.uniform_filter(sample, _WINDOW)) < _SOFT_TISSUE_HU, _WINDOW)
    if np.count_nonzero(is_soft) < _FEWEST_PIXELS:
        return 0.0
    widest = (_WIDEST_BLUR_MM / ct.grid.spacing_mm[1:].max()) ** 2
    variances = [variance for variance in _VARIANCES_PIXELS2 if variance <= widest]
    return next((v for v in variances if _noise_hu(blurred(sample, v), is_soft) <= most_noise_hu), variances[-1])


def blurred(hu: np.ndarray, variance_pixels2: float) -> np.ndarray:
    """float32, blurred within each slice. A slice at a time stays in the processor's cache."""
    passes = math.ceil(variance_pixels2 / _VARIANCE_OF_ONE_PASS)
    result = hu.astype(np.float32, order="C")
    for plane in result:
        for lines in (plane, plane.T) * passes:
            flow = np.diff(lines, axis=0)
            flow *= variance_pixels2 / passes / 2
            lines[:-1] += flow
            lines[1:] -= flow
    return result


def _noise_hu(hu: np.ndarray, where: np.ndarray) -> float:
    return _DEVIATIONS_PER_MEDIAN * float(np.median(np.abs(hu - ndimage.uniform_filter(hu, _WINDOW))[where]))
