"""Pictures of contours on the CT, as radiologists view it: the patient's right on the picture's left."""

import re
import textwrap
from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.polygons import outlines_on
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume

VIEW_PIXELS = 340
PICTURE_WIDTH_PIXELS = 3 * VIEW_PIXELS

_LINE_PIXELS, _LINE_CHARACTERS = 24, 130
_OUTLINE_PIXELS, _FINER = 1.6, 3
_WHOLE_CHEST_MM = 380
_SMALLEST_VIEW_MM = 110
_LEFT, _BACK, _HEAD = np.eye(3)
# The LPS directions of a view's rows and columns, and the letters at its top, left and right.
_VIEWS = {"axial": (_BACK, _LEFT, "ARL"), "coronal": (-_HEAD, _LEFT, "SRL"), "sagittal": (-_HEAD, _BACK, "SAP")}

View = Literal["axial", "coronal", "sagittal"]


def contour_picture(
    ct: Volume, outlines: Sequence[Segment], centre_lps_mm: Sequence[float], window: tuple[float, float] = LUNG_WINDOW
) -> Image.Image:
    """The whole axial slice through the point, then coronal and sagittal close-ups of it."""
    centre, scan = np.asarray(centre_lps_mm, float), Region.of(ct.grid)
    regions = [Region.of(outline.mask.grid) for outline in outlines]
    near = [region.size_mm.max() for region in regions if region.overlaps(Region.around(centre, 20))]
    close_up_mm = max(_SMALLEST_VIEW_MM, 1.5 * max(near, default=0))
    axial_mm = min(scan.size_mm[:2].max(), _WHOLE_CHEST_MM)
    leeway_mm = axial_mm / 2 - min(close_up_mm, axial_mm) / 3
    axial_centre = np.append(np.clip(scan.centre_mm, centre - leeway_mm, centre + leeway_mm)[:2], centre[2])
    return side_by_side(
        [
            close_up(ct, outlines, axial_centre, axial_mm, "axial", window=window),
            close_up(ct, outlines, centre, close_up_mm, "coronal", window=window),
            close_up(ct, outlines, centre, close_up_mm, "sagittal", window=window),
        ]
    )


def close_up(
    ct: Volume,
    outlines: Sequence[Segment],
    centre_lps_mm: np.ndarray,
    width_mm: float,
    view: View,
    pixels: int = VIEW_PIXELS,
    window: tuple[float, float] = LUNG_WINDOW,
) -> Image.Image:
    picture = _view(ct, outlines, plane_through(centre_lps_mm, view, width_mm, pixels), window)
    middle, draw, font = pixels / 2, ImageDraw.Draw(picture), ImageFont.load_default(14)
    for letter, place in zip(_VIEWS[view][2], ((middle, 10), (10, middle), (pixels - 12, middle)), strict=True):
        draw.text(place, letter, "white", font, anchor="mm", stroke_width=1, stroke_fill="black")
    return picture


def text_strip(text: str, colour: str | tuple[int, ...]) -> Image.Image:
    lines = textwrap.wrap(text, _LINE_CHARACTERS)
    strip = Image.new("RGB", (PICTURE_WIDTH_PIXELS, _LINE_PIXELS * len(lines) + 4))
    for row, line in enumerate(lines):
        write_on(strip, (8, 5 + row * _LINE_PIXELS), line, colour, 16)
    return strip


def write_on(
    picture: Image.Image, place: tuple[float, float], text: str, colour: str | tuple[int, ...], size: int
) -> None:
    """Draws text with its top left corner at `place`, in pixels. Pillow's font has no ³, so a small 3 stands in."""
    draw, (x, y) = ImageDraw.Draw(picture), place
    for part in re.split("(³)", text):
        font, part = ImageFont.load_default(0.7 * size if part == "³" else size), part.replace("³", "3")
        draw.text((x, y), part, colour, font, stroke_width=1, stroke_fill="black")
        x += draw.textlength(part, font)


def side_by_side(views: Sequence[Image.Image]) -> Image.Image:
    row = Image.new("RGB", (PICTURE_WIDTH_PIXELS, views[0].height))
    for number, view in enumerate(views):
        row.paste(view, (number * view.width, 0))
    return row


def stacked(strips: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.concatenate([np.asarray(strip) for strip in strips]))


def draw_outline(picture: Image.Image, plane: Grid, mask: Volume, colour: Colour, width_pixels: float) -> None:
    """Draws the mask's smooth outline on a picture of that plane. Pillow's lines are jagged, so it draws them finer."""
    if outlines := outlines_on(mask, plane):
        ink = Image.new("L", (_FINER * picture.width, _FINER * picture.height))
        for outline in outlines:
            points = (np.vstack([outline, outline[:2]])[:, ::-1] + 0.5) * _FINER
            ImageDraw.Draw(ink).line(points.ravel().tolist(), 255, round(_FINER * width_pixels), "curve")
        picture.paste(tuple(round(255 * part) for part in colour), mask=ink.reduce(_FINER))


def plane_through(centre_mm: np.ndarray, view: View, width_mm: float, pixels: int) -> Grid:
    """The grid of a square picture around an LPS point."""
    (down, across, _), pixel_mm = _VIEWS[view], width_mm / pixels
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([np.cross(down, across), down, across]) * pixel_mm
    affine[:3, 3] = centre_mm - (down + across) * (width_mm - pixel_mm) / 2
    return Grid((1, pixels, pixels), affine)


def _view(ct: Volume, outlines: Sequence[Segment], plane: Grid, window: tuple[float, float]) -> Image.Image:
    width_hu, level_hu = window
    low, high = level_hu - width_hu / 2, level_hu + width_hu / 2
    grey = (resample(ct, plane, "linear", outside=low).array[0].clip(low, high) - low) * (255 / (high - low))
    picture = Image.fromarray(grey.astype(np.uint8)).convert("RGB")
    for outline in outlines:
        draw_outline(picture, plane, outline.mask, outline.colour, _OUTLINE_PIXELS)
    picture.paste("black", (picture.width - 2, 0, picture.width, picture.height))
    return picture
