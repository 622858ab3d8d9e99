"""Warnings about a scan. Each is of something that hides lung from a search, or that touches a contour."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.anatomy import Chest, coarse_copy
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

_METAL_HU = 2800
"""Above any bone, and below the 3071 at which many scanners clip."""

_COARSEST_MM = 5.0
_TOUCHING_MM, _IMPLANT_REACH_MM, _SMALLEST_IMPLANT_MM2 = 5, 25, 100
_STREAK_REACH_MM, _STREAKED_HU, _MOST_STREAKED_CM3 = 60, 50, 15
_HAZY_LUNG_HU = -600
_SOFT_TISSUE_HU = 400
_LOWEST_MUSCLE_HU, _HIGHEST_MEDIAN_HU = 15, 150
_MUSCLE_PERCENTILE = 85
"""This share of the soft tissue reaches beyond the fat even in an obese patient. Noise only raises its HU."""


def search_warnings(ct: Volume, chest: Chest | None) -> Iterator[Caution]:
    """The warnings that matter to a search of the whole scan."""
    if chest is None:
        yield Caution("no_chest", "The scan does not show a whole chest with lungs, so left and right are unknown.")
    else:
        yield from _hidden_lung(coarse_copy(ct), chest)
    yield from quality_warnings(ct, chest)


def warnings_about(scan: Scan) -> tuple[Caution, ...]:
    """The warnings about a scan's files and quality, for when a given contour is corrected or carried on it."""
    return (*scan.warnings, *quality_warnings(scan.ct.canonical(), scan.chest))


def quality_warnings(ct: Volume, chest: Chest | None) -> Iterator[Caution]:
    """The warnings that matter even when the tumour is given. The CT's slices must be axial."""
    coarsest_mm = ct.grid.spacing_mm.max()
    if coarsest_mm > _COARSEST_MM + 0.05:
        text = f"The slices are {coarsest_mm:.1f} mm apart. Above {_COARSEST_MM:.0f} mm, expect misses."
        yield Caution("thick_slices", text)
    if chest and _has_shifted_densities(coarse_copy(ct), chest):
        text = "Muscle and blood do not have their usual HU. The model relies on them, so check every border."
        yield Caution("unusual_densities", text)


def touches_metal(ct: Volume, mask: Volume) -> bool:
    """Whether any metal borders on the mask, or a large piece lies near it on its own slices, where streaks run."""
    near = ct.crop(ct.grid.clip(ct.grid.box_around(Region.of(mask.grid).widened(_IMPLANT_REACH_MM).on(ct.grid))))
    metal, spacing_mm = near.array >= _METAL_HU, near.grid.spacing_mm
    if not metal.any():
        return False
    inside = resample(mask, near.grid, "nearest").array
    distances_mm = np.where(metal, ndimage.distance_transform_edt(~inside, spacing_mm), np.inf)
    areas_mm2 = (distances_mm[inside.any(axis=(1, 2))] <= _IMPLANT_REACH_MM).sum(axis=(1, 2)) * spacing_mm[1:].prod()
    return bool(distances_mm.min() <= _TOUCHING_MM or areas_mm2.max(initial=0) >= _SMALLEST_IMPLANT_MM2)


def _hidden_lung(coarse: Volume, chest: Chest) -> Iterator[Caution]:
    if chest.lungs_are_cut_off:
        yield Caution("lungs_cut_off", "The lungs continue beyond the scan's first or last slice.")
    streaked = _streaked_lung(coarse, chest)
    if len(streaked) * coarse.grid.voxel_volume_cm3 > _MOST_STREAKED_CM3:
        z_mm = coarse.grid.to_lps(streaked)[:, 2]
        place = f"from z = {z_mm.min():z.0f} to {z_mm.max():z.0f} mm"
        yield Caution("metal", f"Streaks from metal or dense contrast cross the lung {place}, and can hide a tumour.")
    if np.median(coarse.array[chest.lungs.array]) > _HAZY_LUNG_HU:
        yield Caution("unusual_densities", "The lungs are hazy throughout, which can hide a tumour.")


def _streaked_lung(coarse: Volume, chest: Chest) -> np.ndarray:
    """The indices of the lung near metal, on the slices where it is much rougher than this scan's lung usually is."""
    metal, spacing_mm = coarse.array >= _METAL_HU, coarse.grid.spacing_mm
    if not metal.any():
        return np.empty((0, 3))
    # A dark streak can open a lung to the air outside, and then its slices are missing from the lungs' mask.
    bridged = ndimage.grey_closing(chest.lungs.array, (round(_STREAK_REACH_MM / spacing_mm[0]), 1, 1))
    air = bridged & (coarse.array < _HAZY_LUNG_HU) | chest.lungs.array
    lungs = ndimage.minimum_filter(ndimage.maximum_filter(air, (1, 3, 3)), (1, 5, 5))
    roughness_hu = np.mean([np.abs(np.diff(coarse.array, axis=axis, append=0)) for axis in (1, 2)], axis=0)
    most_hu, streaked = np.median(roughness_hu[lungs]) + _STREAKED_HU, np.zeros_like(lungs)
    for number in np.flatnonzero(metal.any(axis=(1, 2))):
        near = lungs[number] & (ndimage.distance_transform_edt(~metal[number], spacing_mm[1:]) < _STREAK_REACH_MM)
        streaked[number] = near & (near.any() and np.median(roughness_hu[number][near]) > most_hu)
    return np.argwhere(streaked)


def _has_shifted_densities(coarse: Volume, chest: Chest) -> bool:
    beside_lungs = chest.body.array & chest.lungs.array.any(axis=(1, 2), keepdims=True)
    tissue_hu = coarse.array[beside_lungs & (np.abs(coarse.array) < _SOFT_TISSUE_HU)]
    if not tissue_hu.size:
        return True
    median_hu, muscle_hu = np.percentile(tissue_hu, [50, _MUSCLE_PERCENTILE])
    return bool(muscle_hu < _LOWEST_MUSCLE_HU or median_hu > _HIGHEST_MEDIAN_HU)
