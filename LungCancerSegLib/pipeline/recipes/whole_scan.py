"""nnU-Net's inference: overlapping tiles over the whole scan, averaged over folds, in one stage or as a cascade."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.boxes import shape_of
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.resample import Interpolation
from LungCancerSegLib.imaging.volume import Volume, nonzero_box
from LungCancerSegLib.networks.inputs import stacked, windowed
from LungCancerSegLib.networks.manifest import Channel, NetworkSpec, Prior, WholeScan, Window, ZScore
from LungCancerSegLib.pipeline.inference import Inference, Outline, sigmoid

_EARLIER_STAGE_SHARE = 0.2

ANISOTROPY_LIMIT = 3

_ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}
_NEGLIGIBLE_WEIGHT = 1e-6


def whole_scan(inference: Inference, recipe: WholeScan, chest: Chest | None) -> list[Outline]:
    hu = _searched(inference.ct, recipe, chest).oriented_like(_grid_along(recipe.axes))
    prior, start = None, 0.05
    if recipe.earlier_folds:
        with inference.stage("Searching", start, start := _EARLIER_STAGE_SHARE):
            prior = _mean_logits(inference, recipe.earlier_folds, hu, None) > 0
    with inference.stage("Outlining", start, 0.95):
        probability = hu.with_array(sigmoid(_mean_logits(inference, recipe.folds, hu, prior)))
        return [Outline.above(probability.oriented_like(inference.ct.grid), inference.manifest.threshold)]


def _searched(ct: Volume, recipe: WholeScan, chest: Chest | None) -> Volume:
    if chest and recipe.lung_margin_mm is not None:
        return ct.crop(ct.grid.box_around(chest.search_region(recipe.lung_margin_mm).on(ct.grid)))
    box = nonzero_box(ct.array)
    return ct.crop(box) if box else ct


def _grid_along(axes: str) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = [[(side == towards) - (side == away) for side in axes] for towards, away in ("LR", "PA", "SI")]
    return Grid((1, 1, 1), affine)


def _mean_logits(inference: Inference, folds: Sequence[str], hu: Volume, prior: np.ndarray | None) -> np.ndarray:
    """The folds' mean logits, on the grid of `hu`. They share the first one's preprocessing."""
    member = inference.manifest.members[folds[0]]
    own_mm, wanted_mm = hu.grid.spacing_mm, np.array(member.spacing_mm)
    if member.dimensions == 2:
        wanted_mm[0] = own_mm[0]
    shape = np.round(own_mm / wanted_mm * hu.grid.shape).clip(min=1).astype(int).tolist()
    stepped = stepped_axis(own_mm, wanted_mm)
    padded_shape = _padded_shape(shape, member)
    inside = tuple(slice((full - n) // 2, (full - n) // 2 + n) for n, full in zip(shape, padded_shape, strict=True))
    given: dict[Channel, np.ndarray] = {}
    padding = [(part.start, full - part.stop) for part, full in zip(inside, padded_shape, strict=True)]
    for channel in member.channels:
        if isinstance(channel, Prior) and prior is not None:
            given[channel] = np.pad(resized(prior, shape, "linear", stepped) >= 0.5, padding)
        elif isinstance(channel, Window | ZScore):  # nnU-Net normalises before it resizes and pads
            normalised = _normalised(hu.array, channel)
            given[channel] = np.pad(resized(normalised, shape, member.interpolation, stepped), padding)

    def channels_in(tile: Box) -> np.ndarray:
        return stacked(member, shape_of(tile), {channel: values[tile] for channel, values in given.items()})

    total = np.zeros(shape, np.float32)
    for done, name in enumerate(folds):

        def progress(share: float, done: int = done) -> None:
            inference.advance((done + share) / len(folds))

        total += inference.loaded_model.tiled(name, padded_shape, channels_in, progress)[inside]
    total /= len(folds)
    return resized(total, hu.grid.shape, "linear", stepped_axis(wanted_mm, own_mm))


def _padded_shape(shape: Sequence[int], member: NetworkSpec) -> tuple[int, ...]:
    """The shape with the sides that one tile covers grown to what the network accepts."""
    sides = zip(shape, member.tiling.multiple, member.tiling.max_size, strict=True)
    return tuple(size if size > largest else size + -size % multiple for size, multiple, largest in sides)


def _normalised(hu: np.ndarray, channel: Channel) -> np.ndarray:
    values = hu.astype(np.float32)
    if isinstance(channel, Window):
        return windowed(values, channel)
    return np.asarray((values - values.mean()) / values.std())


def stepped_axis(own_mm: np.ndarray, wanted_mm: np.ndarray) -> int | None:
    """The axis, if any, whose voxels are so long that it takes the nearest value and is not interpolated."""
    for spacing in (own_mm, wanted_mm):
        if spacing.max() / spacing.min() > ANISOTROPY_LIMIT:
            longest = np.flatnonzero(np.isclose(spacing, spacing.max()))
            return int(longest[0]) if len(longest) == 1 else None
    return None


def resized(array: np.ndarray, shape: Sequence[int], interpolation: Interpolation, stepped: int | None) -> np.ndarray:
    """nnU-Net's resampling of a 3-D array to another shape and the same extent, as float32 within its own range."""
    result = np.ascontiguousarray(array, np.float32)
    for axis in sorted(range(3), key=lambda axis: shape[axis] / array.shape[axis]):
        if shape[axis] != array.shape[axis]:
            weights = _weights(array.shape[axis], shape[axis], 0 if axis == stepped else _ORDERS[interpolation])
            result = _along(result, axis, weights)
    return result.clip(array.min(), array.max()) if interpolation == "cubic" else result


def _weights(old: int, new: int, order: int) -> np.ndarray:
    """The matrix [new, old] of what interpolation makes of each unit impulse."""
    positions = (np.arange(new) + 0.5) * (old / new) - 0.5
    columns = [ndimage.map_coordinates(impulse, [positions], order=order, mode="nearest") for impulse in np.eye(old)]
    weights = np.stack(columns, axis=1)
    return np.where(np.abs(weights) > _NEGLIGIBLE_WEIGHT, weights, 0).astype(np.float32)


def _along(array: np.ndarray, axis: int, weights: np.ndarray) -> np.ndarray:
    if axis == 0:
        return np.tensordot(weights, array, 1)
    return np.asarray(weights @ array if axis == 1 else array @ weights.T)
