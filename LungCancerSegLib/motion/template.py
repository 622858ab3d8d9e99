"""Template matching: a lesion and its surroundings as a small image, and the search for it on another scan."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import padded, resample
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import CONTEXT_MM, FARTHEST_SHIFT_MM

LUNG_HU = -500
# The ribs, which a tumour slides along, look like the rest of the chest wall in this window.
_WINDOW_HU = (-1000, 60)
_VOXELS, _FINEST_MM = 36_000, 1.25
_SAMPLES_A_STEP = 1.25
_SEARCH_STEP_MM = 2.5
_CONTEXT_FADE_MM = 6.0
_WALL_MM, _WALL_WEIGHT = 3.0, 0.1
_NOISE_HU = 40


def sampled(ct: Volume, grid: Grid, window_hu: tuple[int, int] = _WINDOW_HU) -> Volume:
    """Windowed HU as float32, smoothed to suit the grid of cubic voxels. Beyond the scan, its edge is repeated."""
    box = ct.grid.clip(ct.grid.box_around(grid), 3)
    part = ct.crop(box) if ct.array[box].size else ct
    # Voxels that are much finer than the grid are skipped, which costs only a little noise.
    steps = (grid.spacing_mm[0] / ct.grid.spacing_mm / _SAMPLES_A_STEP).astype(int).clip(min=1).tolist()
    part = part.crop(tuple(slice(0, size, step) for size, step in zip(part.grid.shape, steps, strict=True)))
    smooth = blurred(part.array.clip(*window_hu), grid.spacing_mm[0] / part.grid.spacing_mm)
    return resample(part.with_array(smooth), grid, "linear", outside=None)


def grid_over(region: Region, step_mm: float) -> Grid:
    shape = np.ceil(region.size_mm / step_mm)
    return Grid.axial(shape[::-1], (step_mm,) * 3, region.centre_mm - (shape - 1) / 2 * step_mm)


def moved(grid: Grid, shift_mm: np.ndarray) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] += shift_mm
    return Grid(grid.shape, affine)


@dataclass(frozen=True, eq=False)
class Template:
    """A lesion on one small axial grid: the `image`, each voxel's share `inside` the mask, and two weightings.

    Both fade with the distance from the mask. The first counts the tumour's border with the chest wall, the mediastinum
    or the diaphragm. The second keeps clear of them, since their edge would drown a faint tumour.
    """

    image: Volume
    inside: np.ndarray
    weightings: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, ct: Volume, mask: Volume, finest_mm: float = _FINEST_MM, context_mm: float = CONTEXT_MM) -> "Template":
        region = Region.of(mask.grid).widened(context_mm)
        step_mm = max(finest_mm, float(np.cbrt(region.size_mm.prod() / _VOXELS)))
        grid = grid_over(region, step_mm)
        image = sampled(ct, grid)
        inside = sampled(padded(mask.with_array(mask.array.view(np.uint8)), 8), grid, (0, 1)).array
        distance_mm = ndimage.distance_transform_edt(inside < inside.max() / 2, step_mm)
        near = np.exp(-0.5 * (distance_mm / _CONTEXT_FADE_MM) ** 2, dtype=np.float32)
        steps = max(1, round(_WALL_MM / step_mm))
        solid = np.pad((image.array > LUNG_HU) & (distance_mm > 0), steps, "edge")
        wall = ndimage.binary_dilation(ndimage.binary_erosion(solid, iterations=steps), iterations=2 * steps)
        wall = wall[(slice(steps, -steps),) * 3]
        beside = np.where(wall & (distance_mm > step_mm), _WALL_WEIGHT * near, near)
        return cls(image, inside, (beside, np.where(wall, 1e-6 * near, near)))

    @property
    def step_mm(self) -> float:
        return float(self.image.grid.spacing_mm[0])

    def similarity(self, image: np.ndarray) -> float:
        """How alike an image on the same grid is, by the less favourable weighting. 1 is the same."""
        matrices = (np.cov(self.image.array.ravel(), image.ravel(), aweights=each.ravel()) for each in self.weightings)
        return min(float(_similarity(matrix[0, 1], matrix[0, 0] + matrix[1, 1])) for matrix in matrices)

    @property
    def contrast_hu(self) -> float:
        return float(np.sqrt(np.cov(self.image.array.ravel(), aweights=self.weightings[0].ravel())))


class Search:
    """A search of every shift of a coarse template at once, so that no start near the answer is needed."""

    def __init__(self, ct: Volume, mask: Volume) -> None:
        self._template = template = Template.of(ct, mask, _SEARCH_STEP_MM)
        self._reach = int(FARTHEST_SHIFT_MM / template.step_mm)
        grid = template.image.grid
        self._grid = grid.crop(tuple(slice(-self._reach, size + self._reach) for size in grid.shape))
        self._shape = [fft.next_fast_len(size, real=True) for size in self._grid.shape]
        self._kernels = []
        for weights in (each / each.sum() for each in template.weightings):
            centred = template.image.array - (weights * template.image.array).sum()
            spectra = (fft.rfftn(each, self._shape).conj() for each in (weights, weights * centred))
            self._kernels.append((*spectra, float((weights * centred**2).sum())))

    def best(self, ct: Volume, expected_mm: np.ndarray, stray_cost: float) -> tuple[np.ndarray, float]:
        """The best shift (x, y, z) in mm, and its similarity. The farthest from `expected_mm` loses `stray_cost`."""
        image = sampled(ct, self._grid).array - LUNG_HU
        plain, squared = (fft.rfftn(each, self._shape) for each in (image, image**2))
        scores = np.zeros((2 * self._reach + 1,) * 3, np.float32)
        for weights, weighted, own_variance in self._kernels:
            mean, mean_square, covariance = map(
                self._at_each_shift, (plain * weights, squared * weights, plain * weighted)
            )
            scores += _similarity(covariance, (mean_square - mean**2).clip(min=0) + own_variance) / len(self._kernels)
        steps_mm = np.arange(-self._reach, self._reach + 1) * self._template.step_mm
        z, y, x = np.ix_(*(((steps_mm - mm) / FARTHEST_SHIFT_MM) ** 2 for mm in expected_mm[::-1]))
        best = np.array(np.unravel_index((scores - stray_cost * (z + y + x)).argmax(), scores.shape))
        return (best + _peak_offset(scores, best) - self._reach)[::-1] * self._template.step_mm, float(scores[*best])

    def _at_each_shift(self, spectrum: np.ndarray) -> np.ndarray:
        return np.asarray(fft.irfftn(spectrum, self._shape)[(slice(0, 2 * self._reach + 1),) * 3])


def _similarity(covariance: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A score up to 1. Unlike a correlation, it tells a tumour from a faint shadow, and finds flat images alike."""
    return (2 * covariance + _NOISE_HU**2) / (variances + _NOISE_HU**2)


def _peak_offset(scores: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The offset in voxels from the best score to the peak of a parabola along each axis."""
    offsets = np.zeros(3)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if 0 < best[axis] < scores.shape[axis] - 1:
            before, at, after = (scores[tuple(best + n * step)] for n in (-1, 0, 1))
            if before + after < 2 * at:
                offsets[axis] = np.clip((before - after) / (2 * (before + after - 2 * at)), -0.5, 0.5)
    return offsets
