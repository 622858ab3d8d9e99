"""overview.png: each candidate outlined on the CT."""

from PIL import Image

from LungCancerSegLib.analysis.candidates import NO_CANDIDATE, Candidate
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs.pictures import contour_picture, stacked, text_strip
from LungCancerSegLib.pipeline.result import Result

_MOST_PICTURES = 30


def overview_picture(ct: Volume, result: Result) -> Image.Image:
    segments = result.segments()
    strips = [text_strip("Unreviewed model output. Research use only.", "white")]
    strips += [text_strip(str(warning), "khaki") for warning in result.warnings]
    for candidate, segment in zip(result.candidates[:_MOST_PICTURES], segments, strict=False):
        colour = tuple(round(255 * part) for part in segment.colour)
        point = inner_point_lps_mm(candidate.mask).tolist()
        strips += [text_strip(_caption(candidate), colour), contour_picture(ct, segments, point)]
    if len(segments) > _MOST_PICTURES:
        strips.append(
            text_strip(f"{len(segments) - _MOST_PICTURES} smaller candidates have no picture of their own.", "khaki")
        )
    if not result.candidates:
        strips += [text_strip(NO_CANDIDATE, "khaki"), contour_picture(ct, [], Region.of(ct.grid).centre_mm.tolist())]
    if result.unlikely:
        strips.append(text_strip(f"{len(result.unlikely)} unlikely finding(s) are listed in report.json.", "khaki"))
    return stacked(strips)


def _caption(candidate: Candidate) -> str:
    figures = candidate.measurements
    return (
        f"{candidate.name}:  {figures.volume_cm3:.2f} cm³,  {figures.diameter_mm:.0f} mm,  "
        f"side {figures.side},  confidence {candidate.confidence:.2f}"
    )
