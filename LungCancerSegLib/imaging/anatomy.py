"""A rough body and lungs, by thresholds. They say where to search and which side is which, and clip nothing."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume

_STEP_MM = 4.0
_TISSUE_HU, _LUNG_HU, _BONE_HU = -400, -500, 200
_NARROWEST_CHEST_MM = 220
_SMALLEST_LUNGS_CM3 = 400
_SMALLER_LUNG_SHARE = 0.2
_IN_PLANE = ndimage.generate_binary_structure(3, 1) & np.array([False, True, False])[:, None, None]


@dataclass(frozen=True)
class Chest:
    """`body` and `lungs` are coarse masks. `midline_x_mm` is None unless the scan shows both sides of the body."""

    body: Volume
    lungs: Volume
    midline_x_mm: float | None

    @property
    def lungs_are_cut_off(self) -> bool:
        """At the scan's first or last slice, by more than an airway's cross-section."""
        areas = self.lungs.array.sum(axis=(1, 2))
        return bool(max(areas[0], areas[-1]) > 0.15 * areas.max())

    def search_region(self, margin_mm: float) -> Region:
        """The lungs' box, mirrored about the midline so that it holds a collapsed lung too."""
        lungs = Region.of(self.lungs.trimmed().grid)
        if self.midline_x_mm is not None:
            mirrored_centre = [2 * self.midline_x_mm - lungs.centre_mm[0], *lungs.centre_mm[1:]]
            lungs = lungs.joined(Region.around(mirrored_centre, lungs.size_mm))
        return lungs.widened(margin_mm)


def find_chest(ct: Volume) -> Chest | None:
    """None if the scan is narrower than a chest or shows too little lung. The CT's slices must be axial."""
    if Region.of(ct.grid).size_mm[0] < _NARROWEST_CHEST_MM:
        return None
    steps = np.maximum(np.round(_STEP_MM / ct.grid.spacing_mm), 1).astype(int)
    coarse = ct.crop(tuple(slice(0, size, int(step)) for size, step in zip(ct.grid.shape, steps, strict=True)))
    hu = np.ascontiguousarray(coarse.array)
    body = _largest_parts(_filled(_without_thin_parts(hu > _TISSUE_HU)), 1.0)
    lungs = _largest_parts(body & (hu < _LUNG_HU), _SMALLER_LUNG_SHARE)
    if np.count_nonzero(lungs) * coarse.grid.voxel_volume_cm3 < _SMALLEST_LUNGS_CM3:
        return None
    return Chest(coarse.with_array(body), coarse.with_array(lungs), _midline_x_mm(coarse, body, lungs))


def _without_thin_parts(mask: np.ndarray) -> np.ndarray:
    """Drops the couch's shell, sheets and wires, which would enclose air that looks like lung."""
    core = ndimage.minimum_filter(mask, (1, 2, 2))
    return np.asarray(ndimage.maximum_filter(core, (1, 2, 2), origin=(0, -1, -1)))


def _filled(tissue: np.ndarray) -> np.ndarray:
    """Fills each slice's holes. A field of view that cuts through the body closes it there."""
    closed = tissue.copy()
    for edge in (closed[:, 0], closed[:, -1], closed[:, :, 0], closed[:, :, -1]):
        edge |= np.logical_or.accumulate(edge, axis=1) & np.logical_or.accumulate(edge[:, ::-1], axis=1)[:, ::-1]
    air, count = ndimage.label(~closed, _IN_PLANE)
    enclosed = np.ones(count + 1, bool)
    enclosed[air[:, [0, -1]]] = enclosed[air[:, :, [0, -1]]] = False
    enclosed[0] = True
    return np.asarray(enclosed[air])


def _largest_parts(mask: np.ndarray, share_of_largest: float) -> np.ndarray:
    parts, _ = ndimage.label(mask)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return np.asarray((sizes >= max(share_of_largest * sizes.max(), 1))[parts])


def _midline_x_mm(ct: Volume, body: np.ndarray, lungs: np.ndarray) -> float | None:
    """The median of the bones beside the lungs, since disease moves the lungs and the heart but not the spine."""
    beside_lungs = body & lungs.any(axis=(1, 2), keepdims=True)
    bones = np.asarray(beside_lungs & (ct.array > _BONE_HU))
    x_mm = ct.grid.to_lps(np.argwhere(bones if bones.any() else beside_lungs))[:, 0]
    midline, scan = float(np.median(x_mm)), Region.of(ct.grid)
    shows_both_sides = min(midline - scan.low_mm[0], scan.high_mm[0] - midline) > _NARROWEST_CHEST_MM / 4
    return midline if shows_both_sides else None
