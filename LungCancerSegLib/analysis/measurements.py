"""The figures that describe one contour."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

Side = Literal["left", "right", "midline", "unknown"]

_MIDLINE_HALF_WIDTH_MM = 10
_SOLID_HU, _VESSEL_WIDTH_MM = -300, 2
_POINTS_AT_ONCE = 256


@dataclass(frozen=True)
class Measurements:
    """A contour's size and place. An empty mask has no centre or mean.

    `diameter_mm` is the longest in an axial slice, `longest_mm` in any plane, and `solid_mm` that of the solid part.
    The last two are None if an earlier release measured the contour. An IGTV has no mean and no solid part.
    """

    volume_cm3: float
    diameter_mm: float
    side: Side
    centre_lps_mm: tuple[float, ...] | None
    mean_hu: float | None
    longest_mm: float | None = None
    solid_mm: float | None = None

    @property
    def lengths_text(self) -> str:
        """The lengths in words, such as "longest 42 mm, solid part 33 mm, axial 38 mm"."""
        if not self.volume_cm3:
            return "empty"
        lengths = {"longest": self.longest_mm, "solid part": self.solid_mm, "axial": self.diameter_mm}
        return ", ".join(
            f"{name} {mm:.0f} mm" if mm else f"no {name}" for name, mm in lengths.items() if mm is not None
        )


def measure(mask: Volume, ct: Volume, midline_x_mm: float | None) -> Measurements:
    """Measures a mask on its CT. `midline_x_mm` is the midline's LPS x, or None if the scan does not show it."""
    if not mask.array.any():
        return Measurements(0.0, 0.0, "unknown", None, None, 0.0, 0.0)
    centre, hu = centroid_lps_mm(mask), resample(ct, mask.grid, "nearest").array
    return Measurements(
        volume_cm3=volume_cm3(mask),
        diameter_mm=axial_diameter_mm(mask),
        side=_side(centre[0], midline_x_mm),
        centre_lps_mm=tuple(centre.tolist()),
        mean_hu=float(hu[mask.array].mean()),
        longest_mm=longest_mm(mask),
        solid_mm=longest_mm(_solid_part(mask.with_array(mask.array & (hu > _SOLID_HU)))),
    )


def whole_mm(length_mm: float | None) -> str:
    """A length for a table's cell."""
    return "–" if length_mm is None else f"{length_mm:.0f}"


def volume_cm3(mask: Volume) -> float:
    return int(np.count_nonzero(mask.array)) * mask.grid.voxel_volume_cm3


def centroid_lps_mm(mask: Volume) -> np.ndarray:
    profiles = [mask.array.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    return mask.grid.to_lps([np.average(np.arange(profile.size), weights=profile) for profile in profiles])


def inner_point_lps_mm(mask: Volume) -> np.ndarray:
    """The voxel of the mask that is nearest to its centre, which lies outside a ring or a merged pair."""
    centre = centroid_lps_mm(mask)
    index = np.rint(mask.grid.to_index(centre)).astype(int)
    if mask.array[tuple(index)]:
        return mask.grid.to_lps(index)
    points = mask.grid.to_lps(np.argwhere(mask.array))
    return points[np.linalg.norm(points - centre, axis=1).argmin()]


def axial_diameter_mm(mask: Volume) -> float:
    """The greatest distance between two voxel centres of one axial slice, and at least one pixel."""
    mask = mask.canonical()
    lengths = [abs(_longest_chord(plane, mask.grid)) for plane in mask.array if plane.any()]
    return max([float(mask.grid.spacing_mm[1:].min()), *lengths])


def longest_mm(mask: Volume) -> float:
    """The greatest distance between two voxel centres, in any direction: at least one pixel, or 0 for an empty mask."""
    if not mask.array.any():
        return 0.0
    # An end of the longest line is the first or the last voxel of its row, of its column and of its pile.
    ends = np.argwhere(mask.array & ~np.any([_is_between(mask.array, axis) for axis in range(3)], axis=0))
    points = mask.grid.to_lps(ends).T[:, :, None]
    squares = (
        sum((along[first : first + _POINTS_AT_ONCE] - along[first:].T) ** 2 for along in points)
        for first in range(0, len(ends), _POINTS_AT_ONCE)
    )
    return max(float(mask.canonical().grid.spacing_mm[1:].min()), float(np.sqrt(max(map(np.max, squares)))))


def _is_between(mask: np.ndarray, axis: int) -> np.ndarray:
    places = np.expand_dims(np.arange(mask.shape[axis]), [other for other in range(3) if other != axis])
    first, from_end = (each.argmax(axis, keepdims=True) for each in (mask, np.flip(mask, axis)))
    return np.asarray((places > first) & (places < mask.shape[axis] - 1 - from_end))


def _solid_part(dense: Volume) -> Volume:
    """The largest piece of a contour's dense voxels, without the vessels and spicules that are thin in their slice."""
    dense = dense.canonical()
    window = (1, *np.rint(_VESSEL_WIDTH_MM / dense.grid.spacing_mm[1:]).clip(min=1).astype(int))
    thick = ndimage.grey_opening(dense.array, window, mode="constant")
    pieces, _ = ndimage.label(thick, np.ones((3, 3, 3)))
    largest = thick & (pieces == np.bincount(pieces[thick], minlength=1).argmax())
    return dense.with_array(dense.array & ndimage.maximum_filter(largest, (1, 3, 3)))  # gives it back its rim


def short_axis_mm(mask: Volume) -> float:
    """RECIST's size of a node: the longest line through it that is perpendicular to an axial slice's longest diameter.

    The greatest of all slices counts. It is 0 for an empty mask, and otherwise at least one pixel.
    """
    mask = mask.canonical()
    pixel_mm, widths = float(mask.grid.spacing_mm[1:].min()), [0.0]
    for plane in filter(np.any, mask.array):
        points = np.argwhere(plane) @ _pixel_steps(mask.grid) * np.exp(-1j * np.angle(_longest_chord(plane, mask.grid)))
        strips = np.rint((points.real - points.real.min()) / pixel_mm).astype(int)
        low, high = np.full(strips.max() + 1, np.inf), np.full(strips.max() + 1, -np.inf)
        np.minimum.at(low, strips, points.imag)
        np.maximum.at(high, strips, points.imag)
        widths += [pixel_mm, float((high - low).max())]
    return max(widths)


def _pixel_steps(grid: Grid) -> np.ndarray:
    """The steps to the next row and to the next column, in mm, as complex numbers."""
    in_plane = np.linalg.qr(grid.affine[:3, 1:3], mode="r")
    return np.asarray(in_plane[0] + 1j * in_plane[1])


def _longest_chord(plane: np.ndarray, grid: Grid) -> complex:
    row_step, column_step = _pixel_steps(grid)
    rows = np.flatnonzero(plane.any(axis=1))
    row_ends = np.stack([plane[rows].argmax(axis=1), plane.shape[1] - 1 - plane[rows, ::-1].argmax(axis=1)])
    points = (rows * row_step + row_ends * column_step).ravel()
    chords = (points[:, None] - points).ravel()
    return complex(chords[np.abs(chords).argmax()])


def _side(x_mm: float, midline_x_mm: float | None) -> Side:
    if midline_x_mm is None:
        return "unknown"
    if abs(x_mm - midline_x_mm) < _MIDLINE_HALF_WIDTH_MM:
        return "midline"
    return "left" if x_mm > midline_x_mm else "right"
