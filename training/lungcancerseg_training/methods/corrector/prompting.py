"""The person whom the corrector learns from, who is less exact than the one that it is scored with."""

import numpy as np

from LungCancerSegLib.imaging.volume import nonzero_box
from LungCancerSegLib.networks.guidance import Mark, PlaneMark, PointMarks

_CARELESS_MM = 3.0
_DEEPEST_COLUMNS = 12
_STROKE_STEP_COLUMNS = 1.5
_DRAWN_AXES = (0.7, 0.15, 0.15)


def next_mark(
    contour: np.ndarray, truth: np.ndarray, spacing_mm: np.ndarray, is_first: bool, rng: np.random.Generator
) -> Mark:
    """The simulated person's next prompt. The contour must differ from the truth."""
    aspect = spacing_mm / spacing_mm[2]
    voxel = _wrong_voxel(contour, truth, aspect, rng)
    include = bool(truth[*voxel])
    if truth.any() and rng.random() < (0.22 if is_first else 0.03):
        return _drawn_slice(truth, None if is_first else voxel, aspect, rng)
    kind = rng.random()
    if kind < 0.08:
        return PointMarks(_stroke(voxel, truth == include, contour != truth, aspect, rng), include)
    if kind < 0.33:
        voxel = _careless(voxel, truth == include, spacing_mm, rng)
    return PointMarks(voxel[None] + rng.uniform(-0.4, 0.4, 3), include)


def _wrong_voxel(contour: np.ndarray, truth: np.ndarray, aspect: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A voxel to click: mostly about the deepest in any error, and now and then a shallow one."""
    box = nonzero_box(contour != truth)
    assert box
    depths = _squared_depths(np.stack([truth[box] & ~contour[box], contour[box] & ~truth[box]]), aspect)
    share = rng.uniform(0.1, 0.6) if rng.random() < 0.1 else rng.uniform(0.75, 1)
    _, *voxel = np.unravel_index(rng.choice(np.flatnonzero(depths >= share * depths.max())), depths.shape)
    return np.asarray(np.add(voxel, [part.start for part in box]))


def _squared_depths(masks: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Squared depths in quarters of a squared column. They are capped, which is five times as fast as scipy."""
    depths = np.pad(masks, ((0, 0), *[(1, 1)] * 3)) * np.int16(4 * _DEEPEST_COLUMNS**2)
    for axis_stride, step in zip(np.array(depths.strides[1:]) // depths.itemsize, aspect, strict=True):
        # The padding ends every line, so a shift of the flat array that runs on into the next line does no harm.
        flat, before, shift = depths.reshape(-1), depths.flatten(), 1
        while (cost := round(4 * (shift * step) ** 2)) < flat.max():
            raised, offset = before + np.int16(cost), shift * axis_stride
            np.minimum(flat[offset:], raised[:-offset], out=flat[offset:])
            np.minimum(flat[:-offset], raised[offset:], out=flat[:-offset])
            shift += 1
    return np.asarray(depths[:, 1:-1, 1:-1, 1:-1])


def _careless(voxel: np.ndarray, right: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The voxel moved by a shaky hand, though mostly still on the right side of the true border."""
    for _ in range(1 if rng.random() < 0.3 else 5):
        direction = rng.normal(size=3)
        shift_mm = direction / np.linalg.norm(direction) * rng.uniform(1, _CARELESS_MM)
        moved = np.rint(voxel + shift_mm / spacing_mm).astype(int).clip(0, np.array(right.shape) - 1)
        if right[*moved]:
            break
    return np.asarray(moved)


def _stroke(
    voxel: np.ndarray, right: np.ndarray, wrong: np.ndarray, aspect: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The longest of a few arcs through the voxel, in one view, that stay in the error or just overshoot it."""
    in_plane = np.delete(np.eye(3), rng.choice(3, p=_DRAWN_AXES), axis=0) / aspect * _STROKE_STEP_COLUMNS
    arcs = []
    for angle, bend in zip(rng.uniform(0, np.pi, 4), rng.normal(0, 0.08, 4), strict=True):
        points, overshoot = [voxel], rng.integers(0, 3)
        for way in (1, -1):
            angles = angle + way * bend * np.arange(rng.integers(2, 10))
            path = voxel + way * np.cumsum(np.c_[np.cos(angles), np.sin(angles)] @ in_plane, axis=0)
            at = tuple(np.rint(path).astype(int).clip(0, np.array(right.shape) - 1).T)
            points += list(path[np.logical_and.accumulate(right[at]) & (np.cumsum(~wrong[at]) <= overshoot)])
        arcs.append(np.array(points))
    return max(arcs, key=len)


def _drawn_slice(truth: np.ndarray, voxel: np.ndarray | None, aspect: np.ndarray, rng: np.random.Generator) -> Mark:
    """A true slice, through the voxel if the lesion shows there, or else where it is large."""
    axis = int(rng.choice(3, p=_DRAWN_AXES))
    areas = truth.sum(axis=tuple({0, 1, 2} - {axis}), keepdims=True)
    chances = (areas.ravel() / areas.max()) ** rng.choice([1, 8, 30])
    shows = voxel is not None and areas.flat[voxel[axis]]
    index = voxel[axis] if voxel is not None and shows else rng.choice(areas.size, p=chances / chances.sum())
    distance = (np.arange(areas.size) - index - rng.uniform(-0.4, 0.4)) * aspect[axis]
    side = 2 * truth.take([index], axis).astype(np.float32) - 1
    return PlaneMark(distance.astype(np.float32).reshape(areas.shape), side)
