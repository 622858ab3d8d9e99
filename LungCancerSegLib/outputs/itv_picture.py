"""The picture of `itv`: the IGTV on the average and the MIP, each phase's GTV, and the centre's path."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.cautions import UNREVIEWED
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.motion.figures import Motion
from LungCancerSegLib.motion.igtv import IgtvResult
from LungCancerSegLib.outputs.pictures import (
    PICTURE_WIDTH_PIXELS,
    close_up,
    side_by_side,
    stacked,
    text_strip,
    write_on,
)

_PHASES_IN_A_ROW = 5
_ROOM_MM = 50
_GTV_COLOUR = (0.2, 0.85, 0.35)
_PLOT_PIXELS, _PLOT_MARGIN = 230, 45
_SMALLEST_RANGE_MM = 5
_AXES = (("to the left", "salmon"), ("to the back", "lightgreen"), ("to the head", "lightskyblue"))


def itv_picture(result: IgtvResult) -> Image.Image:
    igtv = result.igtv
    centre, width_mm = inner_point_lps_mm(igtv.mask), Region.of(igtv.mask.grid).size_mm.max() + _ROOM_MM
    strips = [text_strip(UNREVIEWED, "white"), *(text_strip(str(warning), "khaki") for warning in result.warnings)]
    for name, ct in (("average", result.average), ("MIP", result.mip)):
        strips += [
            text_strip(f"IGTV, {volume_cm3(igtv.mask):.2f} cm³, on the {name} of the phases", "white"),
            side_by_side([close_up(ct, [igtv], centre, width_mm, view) for view in ("axial", "coronal", "sagittal")]),
        ]
    strips.append(text_strip("The GTV on each phase, in one sagittal plane", "white"))
    tiles = []
    for phase, figures in zip(result.phases, result.motion.phases, strict=True):
        tile = close_up(
            phase.ct,
            [igtv, replace(phase.gtv, colour=_GTV_COLOUR)],
            centre,
            width_mm,
            "sagittal",
            PICTURE_WIDTH_PIXELS // _PHASES_IN_A_ROW,
        )
        caption = f"{phase.label}:  {figures.volume_cm3:.2f} cm³"
        write_on(tile, (6, tile.height - 22), caption, "khaki" if phase.warnings else "white", 14)
        tiles.append(tile)
    strips += [
        side_by_side(tiles[first : first + _PHASES_IN_A_ROW]) for first in range(0, len(tiles), _PHASES_IN_A_ROW)
    ]
    return stacked([*strips, text_strip("The centre's path, in mm from its mean", "white"), _path_plot(result.motion)])


def _path_plot(motion: Motion) -> Image.Image:
    plot = Image.new("RGB", (PICTURE_WIDTH_PIXELS, _PLOT_PIXELS))
    draw, font = ImageDraw.Draw(plot), ImageFont.load_default(14)
    phases = [phase for phase in motion.phases if phase.centre_lps_mm]
    offsets_mm = np.array([phase.centre_lps_mm for phase in phases])
    offsets_mm -= offsets_mm.mean(axis=0)
    range_mm = int(max(np.ceil(np.abs(offsets_mm).max()), _SMALLEST_RANGE_MM))
    across = np.linspace(1.5 * _PLOT_MARGIN, 0.75 * PICTURE_WIDTH_PIXELS, len(phases)).tolist()
    middle, scale = _PLOT_PIXELS / 2 - 10, (_PLOT_PIXELS - _PLOT_MARGIN) / (2 * range_mm)
    for mm in (-range_mm, 0, range_mm):
        draw.line([(across[0], middle - mm * scale), (across[-1], middle - mm * scale)], "dimgrey")
        draw.text((_PLOT_MARGIN, middle - mm * scale), str(mm), "white", font, "rm")
    for phase, x in zip(phases, across, strict=True):
        draw.text((x, _PLOT_PIXELS - 6), phase.label, "white", font, "md")
    for axis, (name, colour) in enumerate(_AXES):
        points = list(zip(across, (middle - offsets_mm[:, axis] * scale).tolist(), strict=True))
        draw.line(points, colour, 2)
        legend = f"{name}: {motion.travel_mm[axis]:.1f} mm"
        draw.text((across[-1] + _PLOT_MARGIN, middle + 24 * (axis - 1)), legend, colour, font, "lm")
    return plot
