"""Shaded 3-D views of a reference and a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import padded, resample
from LungCancerSegLib.imaging.segment import Segment

_SAMPLES, _VIEW_PIXELS = 96, 255
_MARGIN = 1.35
_TOWARDS_LIGHT = np.array([-0.8, -0.45, -0.4]) / np.linalg.norm([0.8, 0.45, 0.4])
_AMBIENT = 0.25
_SCALE_BARS_MM = (100, 50, 20, 10, 5, 2, 1)
# The LPS directions of the front view's depth, rows and columns.
_FRONT = ((0, 1, 0), (0, 0, -1), (1, 0, 0))


@dataclass(frozen=True, eq=False)
class _Surface:
    """One view [row, column]: the depth in samples, infinite beside the shape, and the RGB colour from 0 to 1."""

    depth: np.ndarray
    colour: np.ndarray


def surface_picture(reference: Segment, prediction: Segment) -> Image.Image:
    """Draws each alone from the front, then both from the front and the left. The reference is not empty."""
    masks = [segment.mask.trimmed() for segment in (reference, prediction) if segment.mask.array.any()]
    corners = np.concatenate([mask.grid.corners_lps_mm for mask in masks])
    voxel_mm = max(mask.grid.spacing_mm.max() for mask in masks)
    centre_mm = (corners.min(axis=0) + corners.max(axis=0)) / 2
    width_mm = _MARGIN * (np.ptp(corners, axis=0).max() + voxel_mm)
    grid = _front_view(centre_mm, width_mm)
    front, left = zip(_surfaces(reference, grid), _surfaces(prediction, grid), strict=True)
    views = [(reference.name, front[:1]), (prediction.name, front[1:]), ("Both", front), ("Both, from the left", left)]
    picture = Image.new("RGB", (len(views) * _VIEW_PIXELS, _VIEW_PIXELS))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    for place, (title, surfaces) in enumerate(views):
        start = place * _VIEW_PIXELS
        picture.paste(_nearest(surfaces), (start, 0))
        draw.text((start + _VIEW_PIXELS / 2, 12), title, "white", font, anchor="mm")
    bar_mm = next((mm for mm in _SCALE_BARS_MM if mm < width_mm / 3), _SCALE_BARS_MM[-1])
    bar_end, bar_row = 10 + bar_mm * _VIEW_PIXELS / width_mm, _VIEW_PIXELS - 12
    draw.line((10, bar_row, bar_end, bar_row), "white", 2)
    draw.text((bar_end + 6, bar_row), f"{bar_mm} mm", "white", font, anchor="lm")
    return picture


def _front_view(centre_mm: np.ndarray, width_mm: float) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(_FRONT) * width_mm / _SAMPLES
    affine[:3, 3] = centre_mm - affine[:3, :3].sum(axis=1) * (_SAMPLES - 1) / 2
    return Grid((_SAMPLES,) * 3, affine)


def _surfaces(segment: Segment, front: Grid) -> tuple[_Surface, _Surface]:
    """The views from the front and the left. Only the shading is smoothed, so that it hides the voxels."""
    mask = segment.mask.trimmed()
    # With a border of background, interpolation rounds the outermost voxels like the others.
    field = resample(padded(mask, 1), front, "linear").array
    smooth = ndimage.gaussian_filter(field, np.clip(mask.grid.spacing_mm.max() / front.spacing_mm[0] / 2, 1, 4))
    return _surface(field, smooth, segment), _surface(field.T[::-1], smooth.T[::-1], segment)


def _surface(field: np.ndarray, smooth: np.ndarray, segment: Segment) -> _Surface:
    """One view, from the mask's share in each sample [depth, row, column]."""
    inside = field >= 0.5
    first, hit = inside.argmax(axis=0), inside.any(axis=0)
    points = np.stack([first, *np.indices(first.shape)], axis=-1)

    def sampled(values: np.ndarray, step: ArrayLike) -> np.ndarray:
        return values[*np.moveaxis((points + step).clip(0, _SAMPLES - 1), -1, 0)]

    inwards = np.stack([sampled(smooth, step) - sampled(smooth, -step) for step in np.eye(3, dtype=int)], axis=-1)
    facing = -(inwards @ _TOWARDS_LIGHT) / np.linalg.norm(inwards, axis=-1).clip(min=1e-9)
    brightness = hit * (_AMBIENT + (1 - _AMBIENT) * facing.clip(0, 1))
    before, at = sampled(field, (-1, 0, 0)), sampled(field, 0)
    depth = np.where(hit, first - (at - 0.5) / (at - before).clip(min=1e-9), np.inf)
    return _Surface(depth, brightness[..., None] * segment.colour)


def _nearest(surfaces: Sequence[_Surface]) -> Image.Image:
    """A picture of the nearest surface at each pixel. Where surfaces coincide, their colours mix."""
    depths = np.array([surface.depth for surface in surfaces])
    shown = (depths <= depths.min(axis=0) + 0.25)[..., None]
    colours = (np.array([surface.colour for surface in surfaces]) * shown).sum(axis=0) / shown.sum(axis=0)
    return Image.fromarray((255 * colours).astype(np.uint8)).resize((_VIEW_PIXELS,) * 2, Image.Resampling.BICUBIC)
