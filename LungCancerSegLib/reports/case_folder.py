"""The folder that `segment` writes, and `batch` writes for each case."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.candidates import NO_CANDIDATE
from LungCancerSegLib.atomic import staged_files
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.labelmaps import write_seg_nrrd
from LungCancerSegLib.networks.model import file_sha256
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.reports.overview import overview_picture
from LungCancerSegLib.stopwatch import timed

FORMAT_VERSION = 1
SEGMENTATION_FILE = "candidates.seg.nrrd"
REPORT_FILE = "report.json"
OVERVIEW_FILE = "overview.png"
CASE_FILES = (REPORT_FILE, SEGMENTATION_FILE, OVERVIEW_FILE)

Report = dict[str, Any]


def write_case(folder: Path, scan: Scan, result: Result, **extra: Any) -> Report:
    """Writes all three files or none. A folder that holds the report holds the files that it describes."""
    result = replace(result, warnings=(*scan.warnings, *result.warnings), timings_s=dict(result.timings_s))
    with staged_files(folder, last=REPORT_FILE) as staging:
        with timed(result.timings_s, "writing"):
            segments = [candidate.as_segment() for candidate in result.candidates]
            series = scan.series.selector if scan.series else None
            write_seg_nrrd(staging / SEGMENTATION_FILE, segments, scan.ct.grid, series)
            overview_picture(scan.ct, result).save(staging / OVERVIEW_FILE, compress_level=1)
        report = _report(result) | extra
        report["segmentation_sha256"] = file_sha256(staging / SEGMENTATION_FILE)
        _keep_edited_segmentation(folder, report["segmentation_sha256"], report["warnings"])
        (staging / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return report


def read_report(folder: Path) -> Report | None:
    """None unless the folder holds a whole case."""
    if not all((folder / name).is_file() for name in CASE_FILES):
        return None
    try:
        return dict(json.loads((folder / REPORT_FILE).read_bytes()))
    except (ValueError, TypeError):
        return None


def set_aside(folder: Path) -> None:
    """Moves a case's files to `outdated/`, so that they cannot be taken for the result of a run that failed."""
    _keep_edited_segmentation(folder, "", [])
    for name in CASE_FILES:
        if (folder / name).exists():
            (folder / "outdated").mkdir(exist_ok=True)
            (folder / name).replace(folder / "outdated" / name)


def _keep_edited_segmentation(folder: Path, new_sha256: str, warnings: list[str]) -> None:
    """Someone may have corrected the last run's contours and saved them in place."""
    old = folder / SEGMENTATION_FILE
    if old.is_file():
        sha256 = file_sha256(old)
        if sha256 not in (new_sha256, (read_report(folder) or {}).get("segmentation_sha256")):
            kept = old.replace(folder / f"edited-{sha256[:8]}.seg.nrrd")
            warnings.append(f"The last run's {SEGMENTATION_FILE} had been changed. It is kept as {kept.name}.")


def _report(result: Result) -> Report:
    return {
        "format_version": FORMAT_VERSION,
        "software_version": __version__,
        "notice": "Unreviewed model output. Research use only." + ("" if result.candidates else f" {NO_CANDIDATE}"),
        "reviewed": False,
        "candidates": [
            {"rank": candidate.rank, **asdict(candidate.measurements), "confidence": candidate.confidence}
            for candidate in result.candidates
        ],
        "hidden_specks": result.hidden_specks,
        "min_volume_cm3": result.min_volume_cm3,
        "threshold": result.threshold,
        "model": result.model_name,
        "model_sha256": result.model_sha256,
        "device": result.device,
        "warnings": list(result.warnings),
        "timings_s": {stage: round(seconds, 3) for stage, seconds in result.timings_s.items()},
    }
