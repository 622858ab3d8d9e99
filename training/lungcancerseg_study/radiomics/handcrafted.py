"""Hand-crafted features as the IBSI defines them, computed by z-rad on the unfiltered image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from zrad.exceptions import DataStructureError
from zrad.radiomics.glcm import GLCM
from zrad.radiomics.glrlm import GLRLM
from zrad.radiomics.glszm import GLSZM
from zrad.radiomics.intensity import IntensityHistogramFeatures, IntensityStatisticsFeatures
from zrad.radiomics.morphology import MorphologicalFeatures
from zrad.radiomics.ngldm import NGLDM
from zrad.radiomics.ngtdm import NGTDM

from lungcancerseg_study.radiomics.families import DROPPED
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import mask_on, resample
from LungCancerSegLib.imaging.volume import Volume

_IN_PLANE_STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))


@dataclass(frozen=True)
class HandcraftedSettings:
    """Resampling and binning. Voxels outside `hu_range` count only towards shape, and its low end starts the bins."""

    pixel_mm: float = 1.0
    bin_width_hu: float = 25.0
    hu_range: tuple[float, float] | None = None


def handcrafted_features(ct: Volume, mask: Volume, settings: HandcraftedSettings) -> dict[str, float]:
    """The features by IBSI tag. NaN where the contour is too small, too regular or too uniform for one."""
    mask = mask_on(mask, _axial_lattice(ct, settings.pixel_mm))
    image = np.rint(resample(ct, mask.grid, "cubic", outside=None).array)
    features = ibsi_features(image, mask, settings.bin_width_hu, settings.hu_range)
    return {name: value for name, value in features.items() if name not in DROPPED}


def ibsi_features(
    image: np.ndarray, mask: Volume, bin_width: float, value_range: tuple[float, float] | None = None
) -> dict[str, float]:
    """All the features, without resampling. `image` is on the mask's grid; textures are averaged over slices."""
    low, high = value_range or (-np.inf, np.inf)
    values = np.where(mask.array & (image >= low) & (image <= high), image.astype(float), np.nan)
    if np.isnan(values).all():
        raise InputError("The contour holds no pixel after resampling and --hu-range. Check both, and the contour.")
    first_edge = low if value_range else math.floor(np.nanmin(values) / bin_width) * bin_width
    levels = np.floor((values - first_edge) / bin_width) + 1
    textured = levels[_slices_with_texture(levels)].T
    shape = _shape_calculator(mask.grid)
    calculate_shape = partial(shape.calculate_features, mask.array.astype(np.int8), include_correlation=False)
    features = _family(shape.get_feature_names(), calculate_shape, values)
    del features["morph_moran_i"], features["morph_geary_c"]
    for family, array in (
        (IntensityStatisticsFeatures(), values),
        (IntensityHistogramFeatures(), levels),
        *((texture, textured) for texture in (GLCM("2D", "AVER"), GLRLM("2D", "AVER"))),
        *((texture, textured) for texture in (GLSZM("2D"), NGTDM("2D"), NGLDM("2D"))),
    ):
        features |= _family(family.get_feature_names(), family.calculate_features, array)
    return features


def _shape_calculator(grid: Grid) -> MorphologicalFeatures:
    """z-rad's shape features, made to give NaN for an undefined one, as for a sphere, and not give up on all."""

    def or_nan(step: Callable[..., float], *arguments: object) -> float:
        try:
            return step(*arguments)
        except (DataStructureError, ZeroDivisionError):
            return math.nan

    calculator = MorphologicalFeatures(tuple(grid.spacing_mm))
    for name in ("_calc_vol_density_aee", "_calc_area_density_aee", "_calc_centre_of_shift"):
        setattr(calculator, name, partial(or_nan, getattr(calculator, name)))
    return calculator


def _axial_lattice(ct: Volume, pixel_mm: float) -> Grid:
    """The CT's own slices with square pixels. All contours of one CT share it."""
    grid = ct.canonical().grid
    return Grid(grid.shape, grid.affine @ np.diag([1, *(pixel_mm / grid.spacing_mm[1:]), 1]))


def _slices_with_texture(levels: np.ndarray) -> np.ndarray:
    """The slices whose pixel pairs hold two grey levels in every direction, as correlation needs."""
    padded = np.pad(levels, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    usable = np.ones(len(levels), bool)
    for step in _IN_PLANE_STEPS:
        neighbours = np.roll(padded, step, axis=(1, 2))
        highest = np.fmax.reduce(np.maximum(padded, neighbours), axis=(1, 2))
        usable &= highest > np.fmin.reduce(np.minimum(padded, neighbours), axis=(1, 2))
    return usable


def _family(names: list[str], calculate: Callable[[np.ndarray], dict], array: np.ndarray) -> dict[str, float]:
    try:
        with np.errstate(all="ignore"):
            values = calculate(array) if array.size else {}
    except (DataStructureError, ValueError, ZeroDivisionError):
        values = {}
    finite = {name: float(value) for name, value in values.items() if np.isfinite(value)}
    return {name: finite.get(name, math.nan) for name in names}
