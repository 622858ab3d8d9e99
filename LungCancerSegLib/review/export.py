"""Writing a review's results: all of them into a new folder, or nothing."""

import itertools
import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from LungCancerSegLib.analysis.candidates import candidate_colour
from LungCancerSegLib.atomic import staging_folder
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.comparison import compare_review
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.review.report import review_report
from LungCancerSegLib.review.summary import summarise


def export_review(
    record: Record,
    ct: Volume,
    references: Sequence[Segment],
    parent_folder: Path,
    dicom_formats: Sequence[Literal["rtstruct", "seg"]] = (),
    dicom_folder: Path = Path(),
) -> tuple[Path, tuple[str, ...]]:
    """Returns the new folder and any warnings. `ct` is in Hounsfield units."""
    ct_sha256 = ct.sha256()
    if not record.image.grid.matches(ct.canonical().grid) or any(r.image_sha256 != ct_sha256 for r in record.runs[-1:]):
        raise InputError("The CT has changed since the model last ran on it. Run again and check the contours.")
    accepted = [entry.as_segment() for entry in record.in_state("accepted")]
    with staging_folder(parent_folder) as staging:
        folder = staging / "export"
        folder.mkdir()
        warnings: tuple[str, ...] = ()
        selector = None
        if accepted and dicom_formats:
            from LungCancerSegLib.review.dicom_export import source_series, write_dicom

            series = source_series(ct, dicom_folder)
            selector, warnings = series.selector, write_dicom(accepted, series, dicom_formats, folder)
        _write_contours(folder, record, accepted, ct, selector)
        _write_record(folder, record, ct, references)
        return folder.rename(_new_folder(parent_folder)), warnings


def _write_contours(folder: Path, record: Record, accepted: Sequence[Segment], ct: Volume, series: str | None) -> None:
    if accepted:
        write_seg_nrrd(folder / "accepted.seg.nrrd", accepted, ct.grid, series)
    for segment in accepted:
        write_nifti_mask(folder / f"accepted-{segment.name}.nii.gz", segment.mask, ct.grid)
    untouched = [
        Segment(f"Run {number} finding {rank}", finding.mask, candidate_colour(rank), "unreviewed")
        for number, run in enumerate(record.runs, 1)
        for rank, finding in enumerate(run.findings, 1)
    ]
    if untouched:
        write_seg_nrrd(folder / "model-output.seg.nrrd", untouched, ct.grid, series)


def _write_record(folder: Path, record: Record, ct: Volume, references: Sequence[Segment]) -> None:
    comparison = compare_review(record, references) if references else None
    summary = summarise(record, comparison, [reference.name for reference in references])
    (folder / "review.json").write_text(json.dumps(summary, indent=2), "utf-8")
    (folder / "report.html").write_text(review_report(record, ct, references, comparison), "utf-8")


def _new_folder(parent: Path) -> Path:
    stem = f"LungCancerSeg-{datetime.now():%Y-%m-%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())
