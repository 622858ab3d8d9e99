"""The folder that `segment` writes, and `batch` writes for each case."""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

import msgspec
from PIL import Image

from LungCancerSegLib.analysis.candidates import NO_CANDIDATE, Candidate
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.seal import REPORT_FILE, SEGMENTATION_FILE
from LungCancerSegLib.imaging.identity import SAME_PLACE_MM, ScanRecord
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs.case_report import NOTICE, CaseReport
from LungCancerSegLib.outputs.pictures import contour_picture, stacked, text_strip
from LungCancerSegLib.outputs.result_folder import (
    OVERVIEW_FILE,
    Replacement,
    outdate,
    report_in,
    write_folder,
    written_place,
)
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.stopwatch import timed

_MOST_PICTURES = 30
_RESULT_FORMAT = 1
RESULT_FILE = "result.json"
CASE_FILES = (REPORT_FILE, SEGMENTATION_FILE, OVERVIEW_FILE, RESULT_FILE)


class _ResultDocument(msgspec.Struct):
    """result.json: a whole result with its masks and probabilities, from which a review can start."""

    format_version: int
    result: msgspec.Raw
    voxels: dict[str, str]


def write_result(
    folder: str | PathLike[str],
    scan: Scan,
    result: Result,
    *,
    replace: bool = False,
    fingerprint: str = "",
    in_training_set: bool | None = None,
) -> CaseReport:
    """Writes the folder that `segment` writes: the contours, a picture and the reports. It writes all or none.

    Args:
        folder: Is made if it does not exist. Files in it that someone has edited are kept under another name.
        scan: The scan that was segmented.
        result: What the `Segmenter` returned for it.
        replace: Allows replacing another scan's result, or replacing a search or another point's outline by an
            outline at a point.
        fingerprint: For `batch`: the hash of the case's inputs. The result that it replaces moves to `outdated/`.
        in_training_set: For `batch`: whether the model was trained on the patient, or None if that is unknown.

    Returns:
        The contents of report.json, with volumes in cm³ and positions in LPS mm.

    Example:
        >>> report = write_result("result", scan, Segmenter().segment(scan))
    """
    if not result.scan.is_same_scan(scan.identity):
        raise InputError("The result is from another scan. Give the scan that was segmented.")
    folder, timings_s = Path(folder), dict(result.timings_s)
    result = dataclasses.replace(result, scan=dataclasses.replace(result.scan, place_mm=scan.identity.place_mm))

    def write_files(staging: Path) -> None:
        with timed(timings_s, "writing"):
            write_seg_nrrd(staging / SEGMENTATION_FILE, result.segments(), scan)
            overview_picture(scan.ct, result).save(staging / OVERVIEW_FILE, compress_level=1)
            _write_result_file(staging / RESULT_FILE, result)

    def report_of(sha256s: dict[str, str], warnings: list[Caution]) -> CaseReport:
        reported = dataclasses.replace(result, warnings=(*result.warnings, *warnings), timings_s=timings_s)
        report = CaseReport.of(reported, sha256s[SEGMENTATION_FILE])
        return msgspec.structs.replace(report, fingerprint=fingerprint, in_training_set=in_training_set)

    if fingerprint:
        replacement = Replacement(CaseReport, on_conflict="outdate")
    else:
        replacement = result_replacement(folder, scan, result.prompt.point_lps_mm if result.prompt else None, replace)
    return write_folder(folder, replacement, write_files, report_of)


def result_replacement(
    folder: Path, scan: Scan, point_lps_mm: Sequence[float] | None, replace: bool
) -> Replacement[CaseReport]:
    """What a search of the scan, or its outline at a point, may replace in the folder."""
    return Replacement(CaseReport, partial(_conflict, folder, scan, point_lps_mm), "replace" if replace else "ask")


def read_report(folder: Path) -> CaseReport | None:
    """The folder's report. None unless it is sound, and its contours and its picture are there."""
    report = report_in(folder, CaseReport)
    return report if all((folder / name).is_file() for name in (SEGMENTATION_FILE, OVERVIEW_FILE)) else None


def read_result(folder: str | PathLike[str]) -> Result:
    """Reads back the `Result` that `write_result` or `segment` wrote, with its masks and probabilities.

    Args:
        folder: A result folder, or one case's folder of a batch.

    Raises:
        InputError: The result is incomplete, damaged or of a newer format.

    Example:
        >>> volumes_cm3 = [each.measurements.volume_cm3 for each in read_result("result").candidates]
    """
    folder = Path(folder)
    report = read_report(folder)
    if report is None or not (folder / RESULT_FILE).is_file():
        raise InputError(f"The folder holds no whole result with a {RESULT_FILE}. Segment the scan again.")
    result, scan = _read_result_file(folder / RESULT_FILE), reported_scan(folder, report)
    if result.scan.record.contradicts(scan):
        raise InputError(f"The folder's {RESULT_FILE} is of another scan than its report. Segment the scan again.")
    return dataclasses.replace(result, scan=dataclasses.replace(result.scan, place_mm=scan.place_mm))


def reported_scan(folder: Path, report: CaseReport) -> ScanRecord:
    """The scan of the folder's result. Where the report has no position, the contours' grid gives it."""
    place_mm = report.scan_place_mm or written_place(folder / SEGMENTATION_FILE, report.segmentation_sha256)
    return ScanRecord(tuple(report.scan_sha256.split()), place_mm=place_mm)


def set_aside(folder: Path) -> None:
    """Moves a case's files to `outdated/`, so that they cannot be taken for the result of a run that failed."""
    outdate(folder, CaseReport, CASE_FILES)


def _conflict(folder: Path, scan: Scan, point_lps_mm: Sequence[float] | None, earlier: CaseReport) -> str:
    """What the earlier result is, if the new one must not replace it unasked. Otherwise empty."""
    earlier_scan = reported_scan(folder, earlier)
    if not earlier_scan.sha256s:
        return "an old result that does not record its scan"
    if earlier_scan.contradicts(scan.identity.record):
        is_moved = earlier_scan.shares_voxels_with(scan.identity.record)
        return "the result of a copy of this scan that lies elsewhere" if is_moved else "the result of another scan"
    if point_lps_mm is None:
        return ""
    with suppress(InputError, FileNotFoundError):  # a result that cannot be read counts as a search
        if prompt := _read_result_file(folder / RESULT_FILE).prompt:
            is_near = math.dist(prompt.point_lps_mm, point_lps_mm) <= SAME_PLACE_MM
            return "" if is_near else "the outline at another point"
    return "a search of the whole scan"


def overview_picture(ct: Volume, result: Result) -> Image.Image:
    """The picture for overview.png: each candidate outlined on the CT."""
    segments = result.segments()
    strips = [text_strip(NOTICE, "white")]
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
        f"{candidate.name}:  {figures.volume_cm3:.2f} cm³,  {figures.lengths_text},  "
        f"side {figures.side},  confidence {candidate.confidence:.2f}"
    ) + (f",  {candidate.grade} border" if candidate.grade else "")


def _write_result_file(path: Path, result: Result) -> None:
    store = codec.TextStore()
    encoded = msgspec.Raw(codec.encode(result, store))
    path.write_bytes(msgspec.json.encode(_ResultDocument(_RESULT_FORMAT, encoded, store.texts)))


def _read_result_file(path: Path) -> Result:
    messages = codec.ErrorMessages.about(path.name, "is damaged. Segment the scan again.")
    document = codec.decode_versioned(path.read_bytes(), _ResultDocument, _RESULT_FORMAT, messages)
    with codec.refusing_damage(messages):
        result: Result = codec.decode(bytes(document.result), Result, codec.TextStore(document.voxels))
    return result
