"""From polygons to pixels and back. Points are (row, column), with whole numbers at pixel centres."""

from collections.abc import Iterator, Sequence

import numpy as np

# A pixel's sides, clockwise from the top: the direction in which each runs, and the corner at which it ends.
_ALONG = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_END = np.array([(-0.5, 0.5), (0.5, 0.5), (0.5, -0.5), (-0.5, -0.5)])
_OUTWARD = np.roll(_ALONG, 1, axis=0)
_RIGHT, _LEFT = 1, 3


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


def trace(mask: np.ndarray, keyholes: bool) -> list[np.ndarray]:
    """Outlines along the pixels' edges, so that their area is the mask's.

    A hole is an outline of its own, or with `keyholes` is joined to the outline around it by a channel of no width.
    """
    mask = np.pad(mask, 1)
    walls = np.stack([mask & ~np.roll(mask, -step, axis=(0, 1)) for step in _OUTWARD], axis=-1)
    if keyholes:
        _cut_channels(mask, walls)
    found = np.argwhere(walls)
    pixels, sides = found[:, :2], found[:, 2]
    successors = _successors(walls, pixels, sides)
    corners, turns = pixels + _END[sides] - 1, sides != sides[successors]
    return [corners[loop[turns[loop]]] for loop in _cycles(successors.tolist())]


def is_hole(outline: np.ndarray) -> bool:
    """Whether an outline from `trace` is a hole, which runs the other way round."""
    rows, columns = outline.T
    return bool(columns @ np.roll(rows, -1) < rows @ np.roll(columns, -1))


def _cut_channels(mask: np.ndarray, walls: np.ndarray) -> None:
    """Cuts a keyhole's channel straight up from the first corner of each hole, to the next outline."""
    from scipy import ndimage

    background, _ = ndimage.label(~mask, np.ones((3, 3)))
    for label, (rows, _) in enumerate(ndimage.find_objects(background)[1:], 2):
        column = int((background[rows.start] == label).argmax())
        top = np.flatnonzero(~mask[: rows.start, column - 1 : column + 1].all(axis=1))[-1] + 1
        walls[top : rows.start, column - 1, _RIGHT] = walls[top : rows.start, column, _LEFT] = True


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
