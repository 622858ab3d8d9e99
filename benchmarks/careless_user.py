"""A simulated person who slips as people do, for measuring the harm that one careless prompt can cause."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from LungCancerSegLib import Volume
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.pipeline.prompts import Click, DrawnSlice
from LungCancerSegLib.pipeline.simulated_user import largest_slice

TIGHT_SLICE, ON_AIR = "Draws a slice 1 to 2 mm too tight", "Excludes lung that the contour holds"

_SURROUNDINGS_MM = 60
_AIR_HU, _SOFT_TISSUE_HU, _BONE_HU = -700, (0, 250), 300
_DRAWING_ERROR_MM = (1, 2)
_NECK_MM = 40


def slips(
    ct: Volume, contour: Volume, reference: Volume, rng: np.random.Generator
) -> Iterator[tuple[str, Click | DrawnSlice]]:
    """One prompt of each kind that the scan has a place for, with what the person does. `ct` has axial slices."""
    grid = Region.of(union([contour, reference], ct.grid).grid).widened(_SURROUNDINGS_MM).on(ct.grid)
    hu = ndimage.uniform_filter(ct.array[ct.grid.box_around(grid)], (1, 3, 3))
    found, true = (resample(mask, grid, "nearest").array for mask in (contour, reference))
    outside_mm, inside_mm = (
        ndimage.distance_transform_edt(side, grid.spacing_mm) for side in (~(true | found), true & found)
    )
    is_soft = _between(hu, *_SOFT_TISSUE_HU)
    places = {
        "Includes 2 to 6 mm beside the tumour": (_between(outside_mm, 2, 6), True),
        "Includes a vessel or other soft tissue, 6 to 20 mm away": (_between(outside_mm, 6, 20) & is_soft, True),
        "Includes soft tissue over 20 mm away": (_between(outside_mm, 21, _SURROUNDINGS_MM) & is_soft, True),
        "Includes bone, up to 20 mm away": (_between(outside_mm, 2, 20) & (hu > _BONE_HU), True),
        "Includes what is inside already": (inside_mm > 0, True),
        "Excludes up to 3 mm inside the tumour": (_between(inside_mm, 0.1, 3), False),
        "Excludes what is outside already": (_between(outside_mm, 0.1, 6), False),
        ON_AIR: (found & ~true & (hu < _AIR_HU), False),
    }
    for name, (where, include) in places.items():
        if where.any():
            yield name, Click(_any_point(Volume(where, grid), rng), include)
    areas = true.sum(axis=(1, 2))
    for name, way in ((TIGHT_SLICE, -1), ("Draws a slice 1 to 2 mm too wide", 1)):
        index = rng.choice(np.flatnonzero(areas >= areas.max() / 3))
        drawn = np.zeros_like(true)
        drawn[index] = _widened(true[index], way * rng.uniform(*_DRAWING_ERROR_MM), grid.spacing_mm[1:])
        if drawn.any():
            yield name, largest_slice(Volume(drawn, grid))


def clicks_outside_the_lungs(
    ct: Volume, chest: Chest, tumour: Volume, count: int, rng: np.random.Generator
) -> Iterator[Click]:
    """Clicks on soft tissue in the mediastinum, the chest wall and the root of the neck, away from the tumour."""
    grid = chest.lungs.grid
    from_lungs_mm = ndimage.distance_transform_edt(~chest.lungs.array, grid.spacing_mm)
    is_soft = _between(resample(ct, grid, "nearest").array, *_SOFT_TISSUE_HU)
    is_tumour = ndimage.binary_dilation(resample(tumour, grid, "nearest").array, iterations=5)
    where = chest.body.array & is_soft & _between(from_lungs_mm, 6, _NECK_MM) & ~is_tumour
    where[: int(chest.lungs.array.sum(axis=(1, 2)).argmax())] = False
    return (Click(_any_point(Volume(where, grid), rng)) for _ in range(count))


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.asarray((values >= low) & (values <= high))


def _any_point(where: Volume, rng: np.random.Generator) -> tuple[float, float, float]:
    x, y, z = where.grid.to_lps(np.unravel_index(rng.choice(np.flatnonzero(where.array)), where.grid.shape)).tolist()
    return x, y, z


def _widened(section: np.ndarray, by_mm: float, spacing_mm: np.ndarray) -> np.ndarray:
    """The section with its border moved outwards, or inwards if `by_mm` is negative."""
    side = ~section if by_mm > 0 else section
    beyond = ndimage.distance_transform_edt(side, spacing_mm) > abs(by_mm) + spacing_mm.min() / 2
    return np.asarray(~beyond if by_mm > 0 else beyond)
