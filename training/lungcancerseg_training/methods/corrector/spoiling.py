"""The ways in which a contour goes wrong, or in which two doctors differ. All arrays are of the corrector's window."""

import numpy as np

from LungCancerSegLib.imaging.smoothing import along_axes, blurred, tent_weights
from LungCancerSegLib.pipeline.correction.proposing import parts_touching


def spoiled(mask: np.ndarray, hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask with one more random error."""
    if not mask.any():
        return mask
    spoil = (_leaking, _bitten, _cut_short, _with_moved_border, _with_stray_part)
    return spoil[rng.choice(len(spoil), p=(0.33, 0.22, 0.1, 0.31, 0.04))](mask, hu, rng)


def smooth_noise(shape: tuple[int, ...], cells: int, rng: np.random.Generator) -> np.ndarray:
    matrices = [tent_weights(np.linspace(0, cells - 1, size), cells) for size in shape]
    return along_axes(rng.normal(size=(cells,) * 3), matrices)


def lump_beside(
    mask: np.ndarray, sizes: tuple[float, float], rng: np.random.Generator, away: float = 0.3
) -> np.ndarray:
    """An uneven ellipsoid at the mask's edge. Its radius and its distance are in radii of the mask."""
    voxels = np.transpose(np.unravel_index(rng.choice(np.flatnonzero(mask), 24), mask.shape)) / mask.shape
    direction = rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    mask_radius = (np.count_nonzero(mask) / mask.size * 3 / (4 * np.pi)) ** (1 / 3)
    radius = max(mask_radius, 0.06) * np.exp(rng.uniform(*np.log(sizes)))
    centre = voxels[(voxels @ direction).argmax()] + direction * radius * rng.normal(away, 0.3)
    z, y, x = (
        np.square((np.arange(size) / size - middle) / (radius * rng.lognormal(0, 0.25)), dtype=np.float32)
        for size, middle in zip(mask.shape, centre, strict=True)
    )
    return np.asarray(z[:, None, None] + (y[:, None] + x) < 1 + 0.4 * smooth_noise(mask.shape, 8, rng))


def with_collapse(hu: np.ndarray, lump: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The HU with the lung in the lump as dense as a tumour."""
    tissue = rng.uniform(-10, 70) + 12 * smooth_noise(hu.shape, 12, rng)
    return np.asarray(hu + blurred(lump, 1.5) * (tissue - hu) * ((-130 - hu) / 100).clip(0, 1))


def _leaking(mask: np.ndarray, hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask with a leak, mostly into dense tissue: the largest of up to three tries."""
    open_to_leak = ~mask & (hu > rng.choice([-1100, -750, -500, -300, -150, -40]))
    leak = max((lump_beside(mask, (0.4, 1.5), rng) & open_to_leak for _ in range(rng.integers(1, 4))), key=np.sum)
    return parts_touching(mask | (blurred(mask | leak, (1.5, 2.5, 2.5)) > 0.5), mask)


def _bitten(mask: np.ndarray, hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask with a part missing; now and then only its less dense tissue, as in a part-solid nodule."""
    if rng.random() < 0.2:
        rest = mask & ~(lump_beside(mask, (1, 3), rng, away=-0.2) & (hu < rng.uniform(-600, -100)))
    else:
        rest = mask & ~lump_beside(mask, (0.4, 1.5), rng, away=0.1)
    return np.asarray(mask & (blurred(rest, (1.5, 2.5, 2.5)) > 0.45))


def _cut_short(mask: np.ndarray, _hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask without its first or its last slices."""
    slices = np.flatnonzero(mask.any(axis=(1, 2)))[:: rng.choice([-1, 1])]
    short = mask.copy()
    short[slices[: int(len(slices) * rng.uniform(0.05, 0.4))]] = False
    return short


def _with_moved_border(mask: np.ndarray, _hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    level = 0.47 + rng.normal(0, 0.16) + rng.uniform(0.03, 0.2) * smooth_noise(mask.shape, int(rng.integers(3, 8)), rng)
    return np.asarray(
        blurred(mask, rng.uniform(2.5, 7) * np.array([rng.uniform(0.3, 0.8), 1, 1])) > level.clip(0.06, 0.94)
    )


def _with_stray_part(mask: np.ndarray, hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(mask | (blurred(lump_beside(mask, (0.3, 1), rng, away=2) & (hu > -500), 2) > 0.5))
