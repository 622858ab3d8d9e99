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
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.reports.overview import overview_picture
from LungCancerSegLib.stopwatch import timed

FORMAT_VERSION = 1
SEGMENTATION_FILE = "candidates.seg.nrrd"
REPORT_FILE = "report.json"
OVERVIEW_FILE = "overview.png"

Report = dict[str, Any]


def write_case(folder: Path, scan: Scan, result: Result, **extra: Any) -> Report:
    """Writes all three files or none. A folder that holds the report holds the files that it describes."""
    result = replace(result, warnings=(*scan.warnings, *result.warnings), timings_s=dict(result.timings_s))
    with staged_files(folder, last=REPORT_FILE) as staging:
        with timed(result.timings_s, "writing"):
            segments = [candidate.as_segment() for candidate in result.candidates]
            write_seg_nrrd(staging / SEGMENTATION_FILE, segments, scan.ct.grid)
            overview_picture(scan.ct, result).save(staging / OVERVIEW_FILE, compress_level=1)
        report = _report(result) | extra
        (staging / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return report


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
