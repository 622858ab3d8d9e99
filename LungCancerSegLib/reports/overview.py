"""overview.png: each candidate outlined on the CT."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from LungCancerSegLib.analysis.candidates import NO_CANDIDATE, Candidate
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.reports.pictures import PICTURE_WIDTH_PIXELS, contour_picture

_MOST_PICTURES = 30
_LINE_PIXELS = 24
_LINE_CHARACTERS = 130


def overview_picture(ct: Volume, result: Result) -> Image.Image:
    segments = result.segments()
    strips = [_text("Unreviewed model output. Research use only.", "white")]
    strips += [_text(str(warning), "khaki") for warning in result.warnings]
    for candidate, segment in zip(result.candidates[:_MOST_PICTURES], segments, strict=False):
        colour = tuple(round(255 * part) for part in segment.colour)
        point = inner_point_lps_mm(candidate.mask).tolist()
        strips += [_text(_caption(candidate), colour), contour_picture(ct, segments, point)]
    if len(segments) > _MOST_PICTURES:
        strips.append(
            _text(f"{len(segments) - _MOST_PICTURES} smaller candidates have no picture of their own.", "khaki")
        )
    if not result.candidates:
        strips += [_text(NO_CANDIDATE, "khaki"), contour_picture(ct, [], Region.of(ct.grid).centre_mm.tolist())]
    if result.unlikely:
        strips.append(_text(f"{len(result.unlikely)} unlikely finding(s) are listed in report.json.", "khaki"))
    return Image.fromarray(np.concatenate([np.asarray(strip) for strip in strips]))


def _caption(candidate: Candidate) -> str:
    figures = candidate.measurements
    return (
        f"{candidate.name}:  {figures.volume_cm3:.2f} mL,  {figures.diameter_mm:.0f} mm,  "
        f"side {figures.side},  confidence {candidate.confidence:.2f}"
    )


def _text(text: str, colour: str | tuple[int, ...]) -> Image.Image:
    lines = textwrap.wrap(text, _LINE_CHARACTERS)
    strip = Image.new("RGB", (PICTURE_WIDTH_PIXELS, _LINE_PIXELS * len(lines) + 4))
    for row, line in enumerate(lines):
        ImageDraw.Draw(strip).text((8, 5 + row * _LINE_PIXELS), line, colour, ImageFont.load_default(16))
    return strip
