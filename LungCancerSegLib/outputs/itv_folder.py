"""The folder that `itv` writes."""

import dataclasses
import re
from functools import partial
from os import PathLike
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, measure, volume_cm3
from LungCancerSegLib.cautions import UNREVIEWED, Caution
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.imaging.identity import Place, ScanRecord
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
from LungCancerSegLib.outputs.result_folder import (
    OVERVIEW_FILE,
    Replacement,
    is_same_tumour,
    write_folder,
    written_place,
)
from LungCancerSegLib.stopwatch import timed

ITV_FILE = "itv.seg.nrrd"
_PHASES_IN_A_ROW = 5
_ROOM_MM = 50
_GTV_COLOUR = (0.2, 0.85, 0.35)
_PLOT_PIXELS, _PLOT_MARGIN = 230, 45
_SMALLEST_RANGE_MM = 5
_AXES = (("to the left", "salmon"), ("to the back", "lightgreen"), ("to the head", "lightskyblue"))


class PhaseReport(msgspec.Struct, frozen=True):
    label: str
    volume_cm3: float
    centre_lps_mm: tuple[float, ...] | None
    flags: tuple[str, ...]
    file: str
    scan_sha256: str
    longest_mm: float | None = None
    solid_mm: float | None = None


class ItvReport(msgspec.Struct, frozen=True, kw_only=True, tag_field="format", tag="lungcancerseg-itv"):
    """The report.json of `itv`. Users' programs read these keys, so add keys only with defaults."""

    format_version: int = 1
    software_version: str = __version__
    notice: str = UNREVIEWED
    reviewed: bool = False
    igtv_volume_cm3: float
    travel_mm: tuple[float, ...]
    longest_travel_mm: float
    start_phase: str
    planning_scan: str
    phases: tuple[PhaseReport, ...]
    corrector_sha256: str
    warnings: tuple[str, ...]
    timings_s: dict[str, float]
    files_sha256: dict[str, str]


def write_envelope(folder: str | PathLike[str], envelope: IgtvResult, *, replace: bool = False) -> ItvReport:
    """Writes the folder that `itv` writes: the IGTV, each phase's GTV, a picture and a report. It writes all or none.

    Args:
        folder: Is made if it does not exist. Files in it that someone has edited are kept under another name.
        envelope: What `find_envelope` returned.
        replace: Allows replacing the result of another 4D-CT or another tumour.

    Returns:
        The contents of report.json, with volumes in cm³, travel in mm and positions in LPS mm.

    Example:
        >>> report = write_envelope("itv", find_envelope(breathing, gtv, breathing.phases[0], segmenter))
        >>> print(report.igtv_volume_cm3)
    """
    folder, timings_s = Path(folder), dict(envelope.timings_s)
    phase_files = [f"gtv-{re.sub('[% ]', '', phase.label).lower()}.seg.nrrd" for phase in envelope.phases]

    def write_files(staging: Path) -> None:
        with timed(timings_s, "writing"):
            write_seg_nrrd(staging / ITV_FILE, [envelope.igtv], envelope.scan)
            for phase, name in zip(envelope.phases, phase_files, strict=True):
                write_seg_nrrd(staging / name, [phase.gtv], phase.scan)
            itv_picture(envelope).save(staging / OVERVIEW_FILE, compress_level=1)

    def report_of(sha256s: dict[str, str], warnings: list[Caution]) -> ItvReport:
        sizes = (measure(phase.gtv.mask, phase.ct, None) for phase in envelope.phases)
        phases = (
            PhaseReport(
                phase.label,
                size.volume_cm3,
                size.centre_lps_mm,
                tuple(warning.kind for warning in phase.warnings),
                file,
                phase.scan.record.sha256s[0],
                size.longest_mm,
                size.solid_mm,
            )
            for phase, size, file in zip(envelope.phases, sizes, phase_files, strict=True)
        )
        return ItvReport(
            igtv_volume_cm3=volume_cm3(envelope.igtv.mask),
            travel_mm=envelope.motion.travel_mm,
            longest_travel_mm=envelope.motion.longest_travel_mm,
            start_phase=envelope.start_label,
            planning_scan=envelope.planning_label,
            phases=tuple(phases),
            corrector_sha256=envelope.corrector_sha256,
            warnings=tuple(map(str, (*envelope.warnings, *warnings))),
            timings_s={stage: round(seconds, 3) for stage, seconds in timings_s.items()},
            files_sha256=sha256s,
        )

    replacement = Replacement(ItvReport, partial(_conflict, folder, envelope), "replace" if replace else "ask")
    return write_folder(folder, replacement, write_files, report_of)


def _conflict(folder: Path, envelope: IgtvResult, earlier: ItvReport) -> str:
    """What the earlier result is, if the new one must not replace it unasked. Otherwise empty.

    It is of the same 4D-CT if some phases are the same and none of them has moved. Phases may be added or left out.
    """

    def place_mm(file: str) -> Place:
        return written_place(folder / file, earlier.files_sha256.get(file, ""))

    before = [ScanRecord((phase.scan_sha256,), place_mm=place_mm(phase.file)) for phase in earlier.phases]
    now = [phase.scan.record for phase in envelope.phases]
    shared = [(old, new) for old in before for new in now if old.shares_voxels_with(new)]
    if not shared or any(old.contradicts(new) for old, new in shared):
        return "the result of another 4D-CT"
    centres = (phase.centre_lps_mm for phase in earlier.phases)
    return "" if any(is_same_tumour(envelope.igtv.mask, centre) for centre in centres) else "the IGTV of another tumour"


def itv_picture(result: IgtvResult) -> Image.Image:
    """The IGTV on the average and the MIP, each phase's GTV, and the centre's path."""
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
        outlines = [igtv, dataclasses.replace(phase.gtv, colour=_GTV_COLOUR)]
        tile = close_up(phase.ct, outlines, centre, width_mm, "sagittal", PICTURE_WIDTH_PIXELS // _PHASES_IN_A_ROW)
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
