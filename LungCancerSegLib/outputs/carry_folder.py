"""The folder that `carry` writes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.measurements import Measurements, inner_point_lps_mm, measure, whole_mm
from LungCancerSegLib.cautions import UNREVIEWED, Caution, without_repeats
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.identity import Place, ScanRecord
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.motion.carried import CarriedToScan
from LungCancerSegLib.motion.figures import SCAN_ORDERS, ScanOrder, SizeChange, scan_order, size_change
from LungCancerSegLib.outputs.pictures import contour_picture, stacked, text_strip
from LungCancerSegLib.outputs.result_folder import (
    OVERVIEW_FILE,
    Replacement,
    is_same_tumour,
    write_folder,
    written_place,
)

CARRIED_FILE = "carried.seg.nrrd"


class SizeOnScan(msgspec.Struct, frozen=True):
    volume_cm3: float
    diameter_mm: float
    centre_lps_mm: tuple[float, ...] | None
    scan_sha256: str
    scan_place_mm: Place = ()
    longest_mm: float | None = None
    solid_mm: float | None = None


class CarryReport(msgspec.Struct, frozen=True, kw_only=True, tag_field="format", tag="lungcancerseg-carry"):
    """The report.json of `carry`. Users' programs read these keys, so add keys only with defaults."""

    format_version: int = 1
    software_version: str = __version__
    notice: str = UNREVIEWED
    reviewed: bool = False
    before: SizeOnScan
    after: SizeOnScan
    volume_change_percent: float | None
    diameter_change_percent: float | None
    source_scan: ScanOrder | None = None
    alignment_lps: list[list[float]]
    corrector_sha256: str
    warnings: tuple[str, ...]
    files_sha256: dict[str, str]

    def __str__(self) -> str:
        old, new = self.before, self.after
        change = SizeChange((old.volume_cm3, new.volume_cm3), (old.diameter_mm, new.diameter_mm))
        longest, solid = (
            " to ".join(whole_mm(getattr(size, key)) for size in (old, new)) for key in ("longest_mm", "solid_mm")
        )
        staged = f"In any plane it went from {longest} mm, and its solid part from {solid} mm."
        return f"{SCAN_ORDERS[self.source_scan]} {change} {staged}"


class _OnScan(NamedTuple):
    scan: Scan
    segment: Segment
    point_lps_mm: np.ndarray
    role: str

    def reported(self, size: Measurements) -> SizeOnScan:
        scan = self.scan.identity
        return SizeOnScan(
            size.volume_cm3,
            size.diameter_mm,
            size.centre_lps_mm,
            scan.sha256,
            scan.place_mm,
            size.longest_mm,
            size.solid_mm,
        )


def write_carried(
    folder: Path,
    source: Scan,
    contour: Segment,
    target: Scan,
    result: CarriedToScan,
    warnings: Sequence[Caution],
    *,
    replace: bool = False,
) -> CarryReport:
    """Writes the folder for a `contour` on `source` that was carried to `target`. The change runs forward in time."""
    carried, warnings = result.segment, without_repeats([*warnings, *result.warnings])
    order = scan_order(source.identity.date, target.identity.date)
    point = inner_point_lps_mm(contour.mask)
    aligned_point = (result.source_to_target_lps @ np.append(point, 1))[:3]
    target_point = inner_point_lps_mm(carried.mask) if carried.mask.array.any() else aligned_point
    sides = [_OnScan(source, contour, point, "given"), _OnScan(target, carried, target_point, "carried")]
    if order == "later":
        sides.reverse()
    change = size_change(*(side.segment.mask for side in sides))
    sizes = [measure(side.segment.mask, side.scan.ct, None) for side in sides]
    before, after = map(_OnScan.reported, sides, sizes)
    strips = [text_strip(UNREVIEWED, "white"), *(text_strip(str(warning), "khaki") for warning in warnings)]
    for title, size, side in zip(("Before", "After"), sizes, sides, strict=True):
        strips += [
            text_strip(f"{title} ({side.role}):  {size.volume_cm3:.2f} cm³,  {size.lengths_text}", "white"),
            contour_picture(side.scan.ct, [side.segment], side.point_lps_mm.tolist()),
        ]

    def write_files(staging: Path) -> None:
        write_seg_nrrd(staging / CARRIED_FILE, [carried], target)
        stacked(strips).save(staging / OVERVIEW_FILE, compress_level=1)

    def report_of(sha256s: dict[str, str], about_kept_files: list[Caution]) -> CarryReport:
        return CarryReport(
            before=before,
            after=after,
            volume_change_percent=change.volume_percent,
            diameter_change_percent=change.diameter_percent,
            source_scan=order,
            alignment_lps=result.source_to_target_lps.tolist(),
            corrector_sha256=result.carried.model_sha256,
            warnings=tuple(map(str, (*warnings, *about_kept_files))),
            files_sha256=sha256s,
        )

    replacement = Replacement(
        CarryReport, partial(_conflict, folder, source, contour, target), "replace" if replace else "ask"
    )
    return write_folder(folder, replacement, write_files, report_of)


def _conflict(folder: Path, source: Scan, contour: Segment, target: Scan, earlier: CarryReport) -> str:
    sides = (earlier.before, earlier.after)
    on_source, on_target = sides[::-1] if earlier.source_scan == "later" else sides
    place_mm = on_target.scan_place_mm or written_place(
        folder / CARRIED_FILE, earlier.files_sha256.get(CARRIED_FILE, "")
    )
    if ScanRecord((on_target.scan_sha256,), place_mm=place_mm).contradicts(target.identity.record):
        return "a contour that was carried to another scan"
    if ScanRecord((on_source.scan_sha256,), place_mm=on_source.scan_place_mm).contradicts(source.identity.record):
        return "a contour that was carried from another scan"
    return "" if is_same_tumour(contour.mask, on_source.centre_lps_mm) else "the carried contour of another tumour"
