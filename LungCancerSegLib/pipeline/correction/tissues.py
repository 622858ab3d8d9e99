"""What a lesion is not: fat, bone, and whatever lies outside the body. Arrays are a window's HU, or masks in it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from LungCancerSegLib.imaging.anatomy import body_on_slices
from LungCancerSegLib.imaging.volume import Volume, nonzero_box
from LungCancerSegLib.pipeline.correction.zoom import Zoom

_FAT_HU, _LUNG_BORDER_HU = (-150, -30), -250
BONE_HU = 200
"""Dense contrast counts as bone, and no tumour is as dense."""
_MARROW_RADIUS_MM = 5
_ROOM_AIR_HU, _TISSUE_HU = -900, -400
_CALCIFICATION_SHARE = 0.7
"""What is as dense as bone is a calcification, if so much of it lies within the lesion and it ends in the window."""


def is_in_bone(ct: Volume, voxel: np.ndarray) -> bool:
    """Whether the voxel of the axial `ct` is bone, or marrow that bone encloses on its slice."""
    radius = np.ceil(_MARROW_RADIUS_MM / ct.grid.spacing_mm[1:]).astype(int)
    rows, columns = np.ogrid[-radius[0] : radius[0] + 1, -radius[1] : radius[1] + 1]
    disc = np.hypot(rows / radius[0], columns / radius[1]) <= 1
    padded = np.pad(ct.array[voxel[0]] > BONE_HU, [(2 * each,) * 2 for each in radius])
    around = padded[voxel[1] : voxel[1] + 4 * radius[0] + 1, voxel[2] : voxel[2] + 4 * radius[1] + 1]
    return bool(ndimage.binary_closing(around, disc)[*(2 * radius)])


def fat_and_bone_share(hu: np.ndarray, part: np.ndarray) -> float:
    """The share of the part that is fat or bone. Beside the lung, a blurred border only looks like fat."""
    is_fat = (hu > _FAT_HU[0]) & (hu < _FAT_HU[1]) & ndimage.minimum_filter(hu > _LUNG_BORDER_HU, 3)
    return float((is_fat | (hu > BONE_HU))[part].mean())


def barred_from_growth(
    ct: Volume, zoom: Zoom, hu: np.ndarray, added: np.ndarray, contour: np.ndarray, prompted: np.ndarray
) -> np.ndarray:
    """Where the contour must not grow: into or through bone, or out of the body.

    `prompted` are voxels [point, axis] of the axial `ct`. What they point at is asked for, and is not barred.
    """
    own = np.unique(_clipped(zoom.from_scan(prompted), hu.shape), axis=0)
    bone = _bone_and_beyond(hu, added, contour, own, zoom.scale * ct.grid.spacing_mm)
    return np.asarray((bone | _outside_the_body(ct, zoom, hu, added, own)) & ~contour)


def _bone_and_beyond(
    hu: np.ndarray, added: np.ndarray, contour: np.ndarray, prompted: np.ndarray, spacing_mm: np.ndarray
) -> np.ndarray:
    """Bone, and the added voxels that it hides from the nearest of the `prompted` voxels [point, axis]."""
    parts, count = ndimage.label(hu > BONE_HU)
    if not count:
        return np.zeros_like(added)
    within = np.bincount(parts[added | contour], minlength=count + 1)
    is_bone = within < _CALCIFICATION_SHARE * np.bincount(parts.ravel())
    for axis in range(3):
        is_bone[parts.take([0, -1], axis)] = True
    is_bone[0] = is_bone[parts[*prompted.T]] = False
    bone = is_bone.take(parts) & ~contour
    if not bone[nonzero_box(added) or ()].any():
        return np.asarray(bone)
    voxels = np.argwhere(added)
    origins = prompted[KDTree(prompted * spacing_mm).query(voxels * spacing_mm)[1]]
    is_hidden = np.zeros(len(voxels), bool)
    for share in np.linspace(0, 1, int(np.abs(voxels - origins).max(initial=0)) + 2)[1:]:
        is_hidden |= bone[*_clipped(origins + share * (voxels - origins), hu.shape).T]
    bone[*voxels[is_hidden].T] = True
    return np.asarray(bone)


def _outside_the_body(ct: Volume, zoom: Zoom, hu: np.ndarray, added: np.ndarray, prompted: np.ndarray) -> np.ndarray:
    """The air round the patient and what lies in it, unless the `prompted` voxels [point, axis] lie there too."""
    outside, box = np.zeros_like(added), nonzero_box(added)
    if box is None or hu[box].min() > _ROOM_AIR_HU:
        return outside
    slices = ct.grid.clip(zoom.scan_box(box))[0]
    body = body_on_slices(ct.crop((slices, *(slice(0, size) for size in ct.grid.shape[1:]))))
    if body is None:
        return outside
    steps = body.grid.spacing_mm / ct.grid.spacing_mm
    positions = [
        (at - first) / step for at, first, step in zip(zoom.positions, (slices.start, 0, 0), steps, strict=True)
    ]
    in_body = Zoom(body.grid.shape, np.zeros(3), np.ones(3)).at(body.array, positions)
    # The body's mask is coarse, so at the skin the CT decides.
    outside = (in_body == 0) | ((in_body < 1) & (hu < _TISSUE_HU))
    return np.asarray(outside & ~outside[*prompted.T].all())


def _clipped(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.rint(voxels).astype(int).clip(0, np.subtract(shape, 1)))
