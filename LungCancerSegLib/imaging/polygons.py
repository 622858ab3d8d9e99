"""From polygons to pixels and back. Points are (row, column), with whole numbers at pixel centres."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume, nonzero_box

# A pixel's sides, clockwise from the top: the direction in which each runs, and the corner at which it ends.
_ALONG = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_END = np.array([(-0.5, 0.5), (0.5, 0.5), (0.5, -0.5), (-0.5, -0.5)])
_OUTWARD = np.roll(_ALONG, 1, axis=0)
# A point stays a tenth of a pixel from any centre, so that no reader's rounding changes which are inside.
_LEEWAY_PIXELS = 0.4
_SMOOTHING_ROUNDS, _AREA_ROUNDS = 24, 3


def fill(polygons: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie inside an odd number of polygons, so that nested and keyhole outlines give holes."""
    starts = np.concatenate(polygons)
    stops = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    # Both passes along a keyhole's channel must meet a row at exactly the same place.
    upward = (starts[:, 0] > stops[:, 0])[:, None]
    tops, bottoms = np.where(upward, stops, starts), np.where(upward, starts, stops)
    first, last = (np.ceil(ends[:, 0]).clip(0, shape[0]).astype(int) for ends in (tops, bottoms))
    edges = np.repeat(np.arange(len(tops)), last - first)
    rows = np.arange(len(edges)) + (last - np.cumsum(last - first))[edges]
    top, run = tops[edges], (bottoms - tops)[edges]
    columns = np.ceil(top[:, 1] + (rows - top[:, 0]) * run[:, 1] / run[:, 0]).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def trace(mask: np.ndarray, keyholes: bool = False) -> list[np.ndarray]:
    """Smooth outlines that hold exactly the mask's pixel centres, and have its area.

    A hole is an outline of its own, or with `keyholes` is joined to the outline around it by a channel of no width.
    """
    mask = np.pad(mask, 1)
    walls = np.stack([mask & ~np.roll(mask, -step, axis=(0, 1)) for step in _OUTWARD], axis=-1)
    found = np.argwhere(walls)
    pixels, sides = found[:, :2], found[:, 2]
    successors, ends = _successors(walls, pixels, sides), pixels + _END[sides]
    points = _smoothed(ends, sides, successors)
    if keyholes:
        points, successors = _with_channels(mask, ends, points, successors)
    return [points[loop] - 1 for loop in _cycles(successors.tolist())]


def outlines_on(mask: Volume, plane: Grid, label: int = 1) -> list[np.ndarray]:
    """The smooth outlines of a mask, or of one label, in the pixels of a picture, whose grid has one slice.

    They are traced at the size of the mask's voxels, so on one of its own slices they are those of the RTSTRUCT.
    """
    from scipy import ndimage

    voxels_per_pixel = np.abs(np.linalg.solve(mask.grid.affine[:3, :3], plane.affine[:3, 1:3])).max(axis=0)
    _, *first_voxel = plane.to_index(mask.grid.to_lps((0, 0, 0)))
    change = np.diag([1, *1 / voxels_per_pixel, 1])
    change[1:3, 3] = first_voxel
    lattice = Grid((1, 1, 1), plane.affine @ change)
    depth, *sides = lattice.box_around(mask.grid)
    if not depth.start <= 0 < depth.stop:
        return []
    cut = lattice.crop((slice(0, 1), *sides))
    # Not `resample`, for which Slicer's window would have to load SimpleITK.
    to_voxels = np.linalg.solve(mask.grid.affine, cut.affine)
    section = ndimage.affine_transform(mask.array, to_voxels, 0, cut.shape, order=0, mode="grid-constant")[0] == label
    box = nonzero_box(section)
    if box is None:
        return []
    corner = np.array([side.start + part.start for side, part in zip(sides, box, strict=True)])
    outlines = _remembered_trace(section[box].tobytes(), section[box].shape)
    return [(outline + corner) / voxels_per_pixel + first_voxel for outline in outlines]


@lru_cache(64)
def _remembered_trace(pixels: bytes, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Spares the views from tracing the same slice again whenever they pan, zoom or show another contour's change."""
    return trace(np.frombuffer(pixels, bool).reshape(shape))


def is_hole(outline: np.ndarray) -> bool:
    """Whether an outline from `trace` is a hole, which runs the other way round."""
    rows, columns = outline.T
    return bool(columns @ np.roll(rows, -1) < rows @ np.roll(columns, -1))


def _smoothed(ends: np.ndarray, sides: np.ndarray, after: np.ndarray) -> np.ndarray:
    """One point for each wall, which slides between the two pixel centres that the wall parts.

    Wherever the points stop, the same centres are inside. Each round slides them towards a smoother curve, and then
    slides each outline in or out until it has the area of its pixels. Points are complex numbers here.
    """
    before, loops = np.argsort(after), np.zeros(len(after), int)
    for number, loop in enumerate(_cycles(after.tolist())):
        loops[loop] = number

    def areas(points: np.ndarray) -> np.ndarray:
        return np.bincount(loops, (points * points[after].conj()).imag) / 2

    def blurred(points: np.ndarray) -> np.ndarray:
        for _ in range(2):
            points = (points[before] + 2 * points + points[after]) / 4
        return points

    corners, outward = ends @ (1, 1j), _OUTWARD[sides] @ (1, 1j)
    middles, wanted, slides = (corners + corners[before]) / 2, areas(corners), np.zeros(len(after))
    for number in range(_SMOOTHING_ROUNDS + _AREA_ROUNDS):
        points = middles + slides * outward
        normals = (points[after] - points[before]) * 1j / 2
        gains = (normals * outward.conj()).real  # the area that a point adds by sliding out one pixel
        lacking = wanted - areas(points)
        if number < _SMOOTHING_ROUNDS:
            # A blur shrinks a curve. Leaving out the part that is itself smooth removes only the steps.
            pulls = blurred(points) - points
            slides += ((pulls - blurred(pulls)) * normals.conj()).real * gains / np.abs(normals) ** 2
        gains *= slides * np.sign(lacking[loops]) < _LEEWAY_PIXELS
        slides += gains * (lacking / np.bincount(loops, gains**2).clip(min=1))[loops]
        slides = slides.clip(-_LEEWAY_PIXELS, _LEEWAY_PIXELS)
    points = middles + slides * outward
    return np.column_stack([points.real, points.imag])


def _with_channels(
    mask: np.ndarray, ends: np.ndarray, points: np.ndarray, successors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points and their successors, with a channel from the first corner of each hole up to the next outline."""
    from scipy import ndimage

    background, _ = ndimage.label(~mask, np.ones((3, 3)))
    for label, (rows, _) in enumerate(ndimage.find_objects(background)[1:], 2):
        column = int((background[rows.start] == label).argmax())
        top = np.flatnonzero(~mask[: rows.start, column - 1 : column + 1].all(axis=1))[-1] + 1
        outer, inner = ((ends == (row - 0.5, column - 0.5)).all(axis=1).argmax() for row in (top, rows.start))
        mouth, foot = ((points[wall] + points[successors[wall]]) / 2 for wall in (outer, inner))
        down, up = len(points), len(points) + 2
        points = np.vstack([points, mouth, foot, foot, mouth])
        successors = np.append(successors, [down + 1, successors[inner], up + 1, successors[outer]])
        successors[[outer, inner]] = down, up
    return points, successors


def _successors(walls: np.ndarray, pixels: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The wall that follows each one: round the same pixel if it can, else straight on, else round the next corner."""
    ahead = pixels + _ALONG[sides]
    options = [(pixels, (sides + 1) % 4), (ahead, sides), (ahead + _OUTWARD[sides], (sides - 1) % 4)]
    places = [np.ravel_multi_index((*pixel.T, side), walls.shape) for pixel, side in options]
    return np.searchsorted(np.flatnonzero(walls), np.select([walls.ravel()[place] for place in places], places))


def _cycles(successors: list[int]) -> Iterator[np.ndarray]:
    seen = [False] * len(successors)
    for start in range(len(successors)):
        cycle, index = [], start
        while not seen[index]:
            seen[index] = True
            cycle.append(index)
            index = successors[index]
        if cycle:
            yield np.array(cycle)
