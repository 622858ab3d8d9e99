"""Writing a review's results: all of them into a new folder, or nothing."""

import itertools
import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from LungCancerSegLib.atomic import staging_folder
from LungCancerSegLib.cautions import Caution, without_repeats
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.review.comparison import compare_review
from LungCancerSegLib.review.export.checklist import check_review, warnings_to_report
from LungCancerSegLib.review.export.contour_checks import MINOR, Unacknowledged
from LungCancerSegLib.review.export.details import (
    COMPUTED_HAS_NO_SERIES,
    DicomFileWritten,
    ExportContent,
    ExportDetails,
    ExportOptions,
    PhaseFiles,
)
from LungCancerSegLib.review.export.report import review_report
from LungCancerSegLib.review.export.summary import review_summary
from LungCancerSegLib.review.listing import Listing

_LONGEST_LABEL = 32


def export_review(content: ExportContent, scan: Scan, options: ExportOptions) -> tuple[Path, tuple[Caution, ...]]:
    """Writes the accepted contours and the report into a new folder. `scan` is the image that the contours lie on.

    Returns the folder, and the warnings that the reviewer has not been shown yet. Raises `Unacknowledged` or
    `LossOnMissingSlices` as the options say, and then writes nothing.
    """
    listing, parent_folder = content.listing, Path(options.parent_folder)
    _require_unchanged(scan, listing)
    if listing.image.is_computed and options.formats_to_write:
        raise InputError(COMPUTED_HAS_NO_SERIES)
    beside: Sequence[str] = ()
    if options.into:
        from LungCancerSegLib.files.contours.dicom_export import names_in_structure_set

        beside = names_in_structure_set(Path(options.into))
    checked = check_review(content.record, content.image_key, scan, beside)
    if options.is_stopped_by(checked.concerns):
        raise Unacknowledged(checked.concerns)
    accepted = [segment.on(scan.identity) for segment in checked.segments.values()]
    with staging_folder(parent_folder) as staging:
        folder = staging / "export"
        folder.mkdir()
        warnings = warnings_to_report(listing, scan.warnings)
        scan, dicom_files, dicom_warnings = _write_dicom(folder, accepted, scan, options)
        warnings += warnings_to_report(listing, dicom_warnings)
        for phase in content.phase_files:
            for path, data in phase.contents.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)
            dicom_files += phase.dicom_files
            warnings += phase.warnings
        warnings += [warning for segment in accepted for warning in segment.warnings if warning.kind in MINOR]
        is_acknowledged = options.acknowledged is not None
        details = ExportDetails(without_repeats(warnings), checked.concerns, is_acknowledged, tuple(dicom_files))
        _write_contours(folder, listing, accepted, scan)
        comparison = compare_review(listing, content.references, content.reference_use) if content.references else None
        (folder / "review.json").write_text(json.dumps(review_summary(content, comparison, details), indent=2), "utf-8")
        (folder / "report.html").write_text(review_report(content, scan.ct, comparison, details), "utf-8")
        seen = [*listing.warnings, *(doubt for entry in listing.listed for doubt in listing.doubts(entry))]
        unseen = tuple(warning for warning in details.warnings if warning not in seen)
        return folder.rename(_new_folder(parent_folder, options.label)), unseen


def export_phase(listing: Listing, number: int, scan: Scan, options: ExportOptions) -> PhaseFiles:
    """Makes the files of one phase's accepted GTVs, on its own series. `number` is its place in the breath, from 1."""
    gtvs = replace(listing, entries=tuple(entry for entry in listing.entries if not entry.igtv_of))
    _require_unchanged(scan, gtvs)
    accepted = [gtvs.segment(entry).on(scan.identity) for entry in gtvs.in_state("accepted")]
    place = f"phases/{number:02}_{re.sub(r'[^A-Za-z0-9.]+', '', listing.image.label)}".rstrip(".")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scan, written, warnings = _write_dicom(folder, accepted, scan, replace(options, into=""))
        write_seg_nrrd(folder / "accepted.seg.nrrd", accepted, scan)
        contents = {f"{place}/{file.name}": file.read_bytes() for file in folder.iterdir()}
    return PhaseFiles(contents, tuple(replace(each, file=f"{place}/{each.file}") for each in written), tuple(warnings))


def _require_unchanged(scan: Scan, listing: Listing) -> None:
    if not listing.grid.matches(scan.ct.canonical().grid) or any(
        not run.scan.is_same_scan(scan.identity) for run in listing.runs[-1:]
    ):
        raise InputError("The CT has changed since the model last ran on it. Run again and check the contours.")


def _write_dicom(
    folder: Path, accepted: Sequence[Segment], scan: Scan, options: ExportOptions
) -> tuple[Scan, list[DicomFileWritten], list[Caution]]:
    """Writes the DICOM files that were asked for. The scan that is returned has the series that they refer to."""
    if not (accepted and options.formats_to_write):
        return scan, [], []
    from LungCancerSegLib.files.contours.dicom_export import export_on_series
    from LungCancerSegLib.files.dicom.images.matching import source_series

    series = source_series(scan.ct, Path(options.dicom_folder), scan.series)
    files, warnings = [], list[Caution]()
    for kind in options.formats_to_write:
        file = folder / f"{kind}.dcm"
        into = Path(options.into) if options.into and kind == "rtstruct" else None
        written = export_on_series(accepted, series, file, kind, accept_loss=options.accept_loss, into=into)
        warnings += written.warnings
        uids = written.series_uid, written.instance_uid
        files.append(DicomFileWritten(file.name, *uids, written.names, is_extended=bool(into)))
    return replace(scan, series=series), files, warnings


def _write_contours(folder: Path, listing: Listing, accepted: Sequence[Segment], scan: Scan) -> None:
    if accepted:
        write_seg_nrrd(folder / "accepted.seg.nrrd", accepted, scan)
    for segment in accepted:
        write_nifti_mask(folder / f"accepted-{segment.name}.nii.gz", segment, scan)
    untouched = [
        segment.renamed(f"Run {number} finding {rank}")
        for number, run in enumerate(listing.runs, 1)
        for rank, segment in enumerate(run.segments(), 1)
    ]
    if untouched:
        write_seg_nrrd(folder / "model-output.seg.nrrd", untouched, scan)


def _new_folder(parent: Path, label: str) -> Path:
    # The end of a long ID is what differs.
    words = re.findall(r"\w+", label[-_LONGEST_LABEL:])
    stem = "-".join([f"LungCancerSeg-{datetime.now():%Y-%m-%d-%H%M%S}", *words])
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())
