"""A rough body, lungs and thoracic cavity. They say where to search and which side is which, and clip nothing."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.boxes import widened
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

_STEP_MM = 4.0
_TISSUE_HU, _LUNG_HU, _BONE_HU = -400, -500, 200
_NARROWEST_CHEST_MM = 220
_SMALLEST_LUNGS_CM3 = 400
_SMALLER_LUNG_SHARE = 0.2
_AIRWAY_WIDTH_MM = 24
_LUNG_RIM_MM = 40
_SMALLEST_CORE_SHARE = 0.1
_IN_PLANE = ndimage.generate_binary_structure(3, 1) & np.array([False, True, False])[:, None, None]
_BLUR_VOXELS, _BLUR_REACH_VOXELS = 1.2, 3
_HULL_SIDES = 16
_LUNG_SHARE_AT_THE_DOMES = 0.5


@dataclass(frozen=True)
class Chest:
    """Coarse masks of the body and lungs. `midline_x_mm` (LPS) is None unless the scan shows both sides."""

    body: Volume
    lungs: Volume
    midline_x_mm: float | None

    @property
    def lungs_are_cut_off(self) -> bool:
        """Whether the scan's first or last slice cuts through more lung than an airway's cross-section."""
        areas = self.lungs.array.sum(axis=(1, 2))
        return bool(max(areas[0], areas[-1]) > 0.15 * areas.max())

    @property
    def centre_lps_mm(self) -> np.ndarray:
        """The lungs' centre. As a mean over many voxels, it hardly depends on where the scan's voxels lie."""
        return self.lungs.grid.to_lps(np.argwhere(self.lungs.array).mean(axis=0))

    def smooth_lungs(self) -> Volume:
        """The lungs without their vessels, for drawing. Values run from 0 to 1, and are 0 all along the edges."""
        lungs = self.lungs.trimmed()
        solid = np.pad(_filled_holes(lungs.array), _BLUR_REACH_VOXELS + 1).astype(np.float32)
        grid = lungs.grid.crop(widened(lungs.grid.box_around(lungs.grid), _BLUR_REACH_VOXELS + 1))
        return Volume(ndimage.gaussian_filter(solid, _BLUR_VOXELS, radius=_BLUR_REACH_VOXELS), grid)

    def search_region(self, margin_mm: float) -> Region:
        """The lungs' box, mirrored about the midline so that it holds a collapsed lung too."""
        lungs = Region.of(self.lungs.trimmed().grid)
        if self.midline_x_mm is not None:
            mirrored_centre = [2 * self.midline_x_mm - lungs.centre_mm[0], *lungs.centre_mm[1:]]
            lungs = lungs.joined(Region.around(mirrored_centre, lungs.size_mm))
        return lungs.widened(margin_mm)


def find_chest(ct: Volume, smallest_lungs_cm3: float = _SMALLEST_LUNGS_CM3) -> Chest | None:
    """Finds the chest on a CT with axial slices. None if it is narrower than a chest or shows too little lung."""
    if Region.of(ct.grid).size_mm[0] < _NARROWEST_CHEST_MM:
        return None
    coarse = coarse_copy(ct)
    hu = coarse.array
    body = _body(hu)
    lungs = _without_airways(coarse.with_array(_largest_parts(body & (hu < _LUNG_HU), _SMALLER_LUNG_SHARE)))
    if np.count_nonzero(lungs) * coarse.grid.voxel_volume_cm3 < smallest_lungs_cm3:
        return None
    return Chest(coarse.with_array(body), coarse.with_array(lungs), _midline_x_mm(coarse, body, lungs))


def body_on_slices(ct: Volume) -> Volume | None:
    """The coarse body on some whole axial slices of a CT. None if they are narrower than a chest."""
    if Region.of(ct.grid).size_mm[0] < _NARROWEST_CHEST_MM:
        return None
    coarse = coarse_copy(ct)
    return coarse.with_array(_body(coarse.array))


def _body(hu: np.ndarray) -> np.ndarray:
    return _largest_parts(_filled(_without_thin_parts(hu > _TISSUE_HU)), 1.0)


def coarse_copy(ct: Volume) -> Volume:
    """The CT on the coarse grid of a chest's masks."""
    steps = np.maximum(np.round(_STEP_MM / ct.grid.spacing_mm), 1).astype(int)
    coarse = ct.crop(tuple(slice(0, size, int(step)) for size, step in zip(ct.grid.shape, steps, strict=True)))
    return coarse.with_array(np.ascontiguousarray(coarse.array))


def _without_airways(air: Volume) -> np.ndarray:
    """The air without the trachea, which joins the lungs to the throat, the mouth and the sinuses.

    The trachea is thinner than any of these, so only what is near a large, wide core is kept.
    """
    lungs = np.zeros(air.grid.shape, bool)
    box = nonzero_box(air.array)
    if box is None:
        return lungs
    within, spacing_mm = air.array[box], air.grid.spacing_mm
    # Vessels would break up the cores.
    solid = _filled_holes(within)
    cores = ndimage.minimum_filter(solid, _voxels_across(_AIRWAY_WIDTH_MM, spacing_mm, in_plane=True), mode="constant")
    areas = cores.sum(axis=(1, 2))
    runs, _ = ndimage.label(areas > 0)
    sizes = np.bincount(runs, areas)
    cores[sizes[runs] < _SMALLEST_CORE_SHARE * sizes.max()] = False
    lungs[box] = within & ndimage.maximum_filter(cores, _voxels_across(2 * _LUNG_RIM_MM, spacing_mm))
    return lungs


def _voxels_across(width_mm: float, spacing_mm: np.ndarray, in_plane: bool = False) -> list[int]:
    """The sides of a filter of that width, as odd numbers of voxels."""
    sides = (2 * np.round(width_mm / spacing_mm / 2 - 0.5).clip(min=0) + 1).astype(int).tolist()
    return [1, *sides[1:]] if in_plane else list(sides)


def _without_thin_parts(mask: np.ndarray) -> np.ndarray:
    """Drops the couch's shell, sheets and wires, which would enclose air that looks like lung."""
    core = ndimage.minimum_filter(mask, (1, 2, 2))
    return np.asarray(ndimage.maximum_filter(core, (1, 2, 2), origin=(0, -1, -1)))


def _filled(tissue: np.ndarray) -> np.ndarray:
    """Fills each slice's holes. A field of view that cuts through the body closes it there."""
    closed = tissue.copy()
    for edge in (closed[:, 0], closed[:, -1], closed[:, :, 0], closed[:, :, -1]):
        edge |= np.logical_or.accumulate(edge, axis=1) & np.logical_or.accumulate(edge[:, ::-1], axis=1)[:, ::-1]
    return _filled_holes(closed)


def _filled_holes(mask: np.ndarray) -> np.ndarray:
    gaps, count = ndimage.label(~mask, _IN_PLANE)
    enclosed = np.ones(count + 1, bool)
    enclosed[gaps[:, [0, -1]]] = enclosed[gaps[:, :, [0, -1]]] = False
    enclosed[0] = True
    return np.asarray(enclosed[gaps])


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


def depth_outside_cavity_mm(chest: Chest, reach_mm: float) -> Volume:
    """How far each coarse voxel lies outside the cavity: 0 inside. It covers the cavity and `reach_mm` around it.

    Above the diaphragm's domes the cavity is all that the lungs enclose, the mediastinum included. Below them, where
    the lungs enclose the liver and the stomach, it is the lungs alone. A collapsed lung holds no air, so each lung
    also stands in for the other.
    """
    grid = chest.search_region(reach_mm).on(chest.lungs.grid)
    lungs = _with_mirror_image(chest.lungs, chest.midline_x_mm)[chest.lungs.grid.box_around(grid)]
    cavity = _hulls(lungs, grid.spacing_mm)
    domes = _lowest_slice_of_the_domes(lungs, cavity)
    cavity[:domes] = lungs[:domes]
    halved = Volume(ndimage.maximum_filter(cavity, 2), grid).crop(tuple(slice(0, size, 2) for size in grid.shape))
    return halved.with_array(ndimage.distance_transform_edt(~halved.array, halved.grid.spacing_mm).astype(np.float32))


def _with_mirror_image(lungs: Volume, midline_x_mm: float | None) -> np.ndarray:
    both = lungs.array.copy()
    if midline_x_mm is not None:
        points_mm = lungs.grid.to_lps(np.argwhere(lungs.array))
        points_mm[:, 0] = 2 * midline_x_mm - points_mm[:, 0]
        indices = np.rint(lungs.grid.to_index(points_mm)).astype(int)
        both[*indices[((indices >= 0) & (indices < both.shape)).all(axis=1)].T] = True
    return both


def _hulls(mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Each slice's smallest polygon, with sides at fixed angles, that holds the mask."""
    rows_mm, columns_mm = np.indices(mask.shape[1:], np.float32) * spacing_mm[1:, None, None].astype(np.float32)
    inside = np.ones(mask.shape, bool)
    for angle in np.linspace(0, 2 * np.pi, _HULL_SIDES, endpoint=False, dtype=np.float32):
        along_mm = rows_mm * np.sin(angle) + columns_mm * np.cos(angle)
        inside &= along_mm <= np.where(mask, along_mm, -np.inf).max(axis=(1, 2), keepdims=True)
    return inside


def _lowest_slice_of_the_domes(lungs: np.ndarray, hulls: np.ndarray) -> int:
    """The last slice, going down, before the diaphragm fills most of what the lungs enclose."""
    areas = lungs.sum(axis=(1, 2))
    widest = int(areas.argmax())
    shares = areas / np.maximum(hulls.sum(axis=(1, 2)), 1)
    below_domes = shares < _LUNG_SHARE_AT_THE_DOMES * shares[widest]
    below_domes |= areas < _LUNG_SHARE_AT_THE_DOMES * areas[widest]
    return int(np.flatnonzero(below_domes[:widest]).max(initial=-1)) + 1
