"""Warnings about a scan, which bear on any result on it."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.anatomy import Chest, coarse_copy
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume

METAL_HU = 2800
"""Above any bone, and below the 3071 at which many scanners clip."""

_COARSEST_MM = 5.0
_MOST_METAL_CM3 = 0.5
_HAZY_LUNG_HU = -600
_ABOVE_FAT_HU = np.arange(-30, 301, 10)
_MUSCLE_OR_BLOOD_HU = (15, 200)


def search_warnings(ct: Volume, chest: Chest | None) -> Iterator[Caution]:
    """The warnings that matter to a search of the whole scan."""
    if chest is None:
        yield Caution("no_chest", "The scan does not show a whole chest with lungs, so left and right are unknown.")
    elif chest.lungs_are_cut_off:
        yield Caution("lungs_cut_off", "The lungs continue beyond the scan's first or last slice.")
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
    if chest is None:
        return
    if _metal_cm3(ct, chest) > _MOST_METAL_CM3:
        text = "There is metal or dense contrast at the level of the lungs. Its streaks can hide a tumour or mimic one."
        yield Caution("metal", text)
    if _has_unusual_densities(ct, chest):
        text = (
            "The tissues' densities are unusual, as on cone-beam CT or under strong artefacts. "
            "The model was trained on ordinary CT, so expect misses and false candidates."
        )
        yield Caution("unusual_densities", text)


def _metal_cm3(ct: Volume, chest: Chest) -> float:
    slices = ct.grid.box_around(Region.of(chest.lungs.trimmed().grid).on(ct.grid))[0]
    voxels = sum(np.count_nonzero(plane >= METAL_HU) for plane in ct.array[slices])
    return voxels * ct.grid.voxel_volume_cm3


def _has_unusual_densities(ct: Volume, chest: Chest) -> bool:
    """Whether muscle's peak near 45 HU has moved or the lungs are hazy, as with scatter and streaks."""
    lungs = chest.lungs.array
    hu = coarse_copy(ct).array
    deep = ndimage.minimum_filter(chest.body.array & ~lungs, (1, 3, 3)) & lungs.any(axis=(1, 2), keepdims=True)
    tissue = ndimage.uniform_filter(hu, (1, 2, 2), np.float32)[deep]
    counts = np.convolve(np.histogram(tissue, _ABOVE_FAT_HU)[0], np.ones(3), "valid")
    peak_hu, (lowest, highest) = _ABOVE_FAT_HU[counts.argmax() + 1] + 5, _MUSCLE_OR_BLOOD_HU
    return bool(not lowest <= peak_hu <= highest or np.median(hu[lungs]) > _HAZY_LUNG_HU)
