"""Writing a review's results: all of them into a new folder, or nothing."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from LungCancerSegLib.atomic import staging_folder
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.comparison import compare_review
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.report import review_report
from LungCancerSegLib.review.summary import summarise


def export_review(
    listing: Listing,
    scan: Scan,
    references: Sequence[Segment],
    parent_folder: Path,
    dicom_formats: Sequence[Literal["rtstruct", "seg"]] = (),
    dicom_folder: Path = Path(),
    accept_loss: bool = False,
) -> tuple[Path, tuple[Caution, ...]]:
    """Returns the new folder, and the warnings that the reviewer has not been shown yet.

    Unless `accept_loss`, raises `LossOnMissingSlices` if a DICOM file could not hold the whole of a contour.
    """
    sha256 = scan.identity.sha256
    if not listing.grid.matches(scan.ct.canonical().grid) or any(
        run.scan.sha256 != sha256 for run in listing.runs[-1:]
    ):
        raise InputError("The CT has changed since the model last ran on it. Run again and check the contours.")
    accepted = [replace(entry.as_segment(), scan_sha256=sha256) for entry in listing.in_state("accepted")]
    with staging_folder(parent_folder) as staging:
        folder = staging / "export"
        folder.mkdir()
        warnings = [*listing.warnings, *scan.warnings]
        if accepted and dicom_formats:
            from LungCancerSegLib.files.dicom.matching import source_series
            from LungCancerSegLib.files.export import export_on_series

            series = source_series(scan.ct, dicom_folder)
            scan = replace(scan, series=series)
            for kind in dicom_formats:
                written = export_on_series(accepted, series, folder / f"{kind}.dcm", kind, accept_loss=accept_loss)
                warnings += written.warnings
        warnings = list(dict.fromkeys(warnings))
        _write_contours(folder, listing, accepted, scan)
        _write_record(folder, listing, scan.ct, references, warnings)
        unseen = tuple(warning for warning in warnings if warning not in listing.warnings)
        return folder.rename(_new_folder(parent_folder)), unseen


def _write_contours(folder: Path, listing: Listing, accepted: Sequence[Segment], scan: Scan) -> None:
    if accepted:
        write_seg_nrrd(folder / "accepted.seg.nrrd", accepted, scan)
    for segment in accepted:
        write_nifti_mask(folder / f"accepted-{segment.name}.nii.gz", segment, scan)
    untouched = [
        replace(segment, name=f"Run {number} finding {rank}")
        for number, run in enumerate(listing.runs, 1)
        for rank, segment in enumerate(run.segments(), 1)
    ]
    if untouched:
        write_seg_nrrd(folder / "model-output.seg.nrrd", untouched, scan)


def _write_record(
    folder: Path, listing: Listing, ct: Volume, references: Sequence[Segment], warnings: Sequence[Caution]
) -> None:
    comparison = compare_review(listing, references) if references else None
    summary = summarise(listing, comparison, [reference.name for reference in references], warnings)
    (folder / "review.json").write_text(json.dumps(summary, indent=2), "utf-8")
    (folder / "report.html").write_text(review_report(listing, ct, references, comparison, warnings), "utf-8")


def _new_folder(parent: Path) -> Path:
    stem = f"LungCancerSeg-{datetime.now():%Y-%m-%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())
