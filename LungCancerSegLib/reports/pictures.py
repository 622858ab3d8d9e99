"""Pictures of contours on the CT, as radiologists view it: the patient's right on the picture's left."""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

VIEW_PIXELS = 340
PICTURE_WIDTH_PIXELS = 3 * VIEW_PIXELS

LUNG_WINDOW_HU = (-1150, 350)
MEDIASTINAL_WINDOW_HU = (-180, 220)

_WHOLE_CHEST_MM = 380
_SMALLEST_VIEW_MM = 110
_LEFT, _BACK, _HEAD = np.eye(3)
# The LPS directions of a view's rows and columns, and the letters at its top, left and right.
_AXIAL, _CORONAL, _SAGITTAL = (_BACK, _LEFT, "ARL"), (-_HEAD, _LEFT, "SRL"), (-_HEAD, _BACK, "SAP")


def contour_picture(
    ct: Volume, outlines: Sequence[Segment], centre_lps_mm: Sequence[float], window_hu: tuple[int, int] = LUNG_WINDOW_HU
) -> Image.Image:
    """The whole axial slice through the point, then coronal and sagittal close-ups of it."""
    centre, scan = np.asarray(centre_lps_mm, float), Region.of(ct.grid)
    regions = [Region.of(outline.mask.grid) for outline in outlines]
    near = [region.size_mm.max() for region in regions if region.overlaps(Region.around(centre, 20))]
    close_up_mm = max(_SMALLEST_VIEW_MM, 1.5 * max(near, default=0))
    axial_mm = min(scan.size_mm[:2].max(), _WHOLE_CHEST_MM)
    leeway_mm = axial_mm / 2 - min(close_up_mm, axial_mm) / 3
    axial_centre = np.append(np.clip(scan.centre_mm, centre - leeway_mm, centre + leeway_mm)[:2], centre[2])
    views = [(_AXIAL, axial_centre, axial_mm), (_CORONAL, centre, close_up_mm), (_SAGITTAL, centre, close_up_mm)]
    picture = Image.new("RGB", (PICTURE_WIDTH_PIXELS, VIEW_PIXELS))
    for index, ((down, across, letters), middle, width_mm) in enumerate(views):
        view = _view(ct, zip(outlines, regions, strict=True), _plane(middle, down, across, width_mm), window_hu)
        _mark_directions(view, letters)
        picture.paste(view, (index * VIEW_PIXELS, 0))
    return picture


def _plane(centre_mm: np.ndarray, down: np.ndarray, across: np.ndarray, width_mm: float) -> Grid:
    pixel_mm = width_mm / VIEW_PIXELS
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([np.cross(down, across), down, across]) * pixel_mm
    affine[:3, 3] = centre_mm - (down + across) * (width_mm - pixel_mm) / 2
    return Grid((1, VIEW_PIXELS, VIEW_PIXELS), affine)


def _view(
    ct: Volume, outlines: Iterable[tuple[Segment, Region]], plane: Grid, window_hu: tuple[int, int]
) -> Image.Image:
    low, high = window_hu
    grey = (resample(ct, plane, "linear", outside=low).array[0].clip(low, high) - low) * (255 / (high - low))
    pixels = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)
    shown = Region.of(plane)
    for outline, region in outlines:
        if not region.overlaps(shown):
            continue
        inside = resample(outline.mask, plane, "nearest").array[0]
        if inside.any():
            pixels[inside & ~ndimage.binary_erosion(inside, iterations=2)] = np.multiply(outline.colour, 255)
    pixels[:, -2:] = 0
    return Image.fromarray(pixels)


def _mark_directions(view: Image.Image, letters: str) -> None:
    middle, draw, font = VIEW_PIXELS / 2, ImageDraw.Draw(view), ImageFont.load_default(14)
    for letter, place in zip(letters, ((middle, 10), (10, middle), (VIEW_PIXELS - 12, middle)), strict=True):
        draw.text(place, letter, "white", font, anchor="mm", stroke_width=1, stroke_fill="black")
