"""Writing a review's results: all of them into a new folder, or nothing."""

import itertools
import json
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from LungCancerSegLib.atomic import staging_folder
from LungCancerSegLib.cautions import Caution, said_once
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.comparison import ReferenceUse, compare_review
from LungCancerSegLib.review.export.checklist import check_review, warnings_for
from LungCancerSegLib.review.export.contour_checks import MINOR, Concern, Unacknowledged
from LungCancerSegLib.review.export.details import COMPUTED_HAS_NO_SERIES, DicomFileWritten, ExportDetails, PhaseFiles
from LungCancerSegLib.review.export.pet_figures import PetFigures
from LungCancerSegLib.review.export.report import review_report
from LungCancerSegLib.review.export.summary import summarise
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.record import Record


def export_review(
    listing: Listing,
    scan: Scan,
    references: Sequence[Segment],
    parent_folder: Path,
    dicom_formats: Sequence[Literal["rtstruct", "seg"]] = (),
    dicom_folder: Path = Path(),
    accept_loss: bool = False,
    *,
    into: Path | None = None,
    acknowledged: Collection[Concern] | None = (),
    reference_use: ReferenceUse | None = None,
    record: Record | None = None,
    phase_files: Sequence[PhaseFiles] = (),
    pet: PetFigures | None = None,
) -> tuple[Path, tuple[Caution, ...]]:
    """Returns the new folder, and the warnings that the reviewer has not been shown yet.

    Unless `accept_loss`, raises `LossOnMissingSlices` if a DICOM file could not hold the whole of a contour.
    Raises `Unacknowledged` unless all the check's concerns are in `acknowledged`. If that is None, they are only
    recorded, as not acknowledged. With `into`, the RTSTRUCT is a copy of that one with the contours appended.
    For a 4D-CT, `record` is the whole review, and `phase_files` are from `export_phase`.
    """
    _require_unchanged(scan, listing)
    if listing.image.is_computed and (dicom_formats or into):
        raise InputError(COMPUTED_HAS_NO_SERIES)
    checked = check_review(listing, scan, record)
    accepted, concerns = [segment.on(scan.identity) for segment in checked.segments.values()], checked.concerns
    if acknowledged is not None and not set(concerns) <= set(acknowledged):
        raise Unacknowledged(concerns)
    dicom_formats = list(dict.fromkeys([*dicom_formats, "rtstruct"])) if into else dicom_formats
    with staging_folder(parent_folder) as staging:
        folder = staging / "export"
        folder.mkdir()
        warnings = warnings_for(listing, scan.warnings)
        scan, dicom_files, news = _write_dicom(folder, accepted, scan, dicom_formats, dicom_folder, accept_loss, into)
        warnings += warnings_for(listing, news)
        for phase in phase_files:
            _write_contents(folder, phase.contents)
            dicom_files += phase.dicom_files
            warnings += phase.warnings
        minor = (warning for segment in accepted for warning in segment.warnings if warning.kind in MINOR)
        warnings = list(said_once([*warnings, *minor]))
        details = ExportDetails(tuple(warnings), concerns, acknowledged is not None, tuple(dicom_files), record, pet)
        _write_contours(folder, listing, accepted, scan)
        _write_record(folder, listing, scan.ct, references, reference_use, details)
        seen = [*listing.warnings, *(doubt for entry in listing.listed for doubt in listing.doubts(entry))]
        unseen = tuple(warning for warning in details.warnings if warning not in seen)
        return folder.rename(_new_folder(parent_folder)), unseen


def export_phase(
    listing: Listing,
    number: int,
    scan: Scan,
    dicom_formats: Sequence[Literal["rtstruct", "seg"]],
    dicom_folder: Path,
    accept_loss: bool,
) -> PhaseFiles:
    """The GTVs that are accepted on one phase, on its own series. `number` is its place in the breath, from 1."""
    gtvs = replace(listing, entries=tuple(entry for entry in listing.entries if not entry.igtv_of))
    _require_unchanged(scan, gtvs)
    accepted = [gtvs.segment(entry).on(scan.identity) for entry in gtvs.in_state("accepted")]
    place = f"phases/{number:02}_{re.sub(r'[^A-Za-z0-9.]+', '', listing.image.label)}".rstrip(".")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scan, written, warnings = _write_dicom(folder, accepted, scan, dicom_formats, dicom_folder, accept_loss)
        write_seg_nrrd(folder / "accepted.seg.nrrd", accepted, scan)
        contents = {f"{place}/{file.name}": file.read_bytes() for file in folder.iterdir()}
    return PhaseFiles(contents, tuple(replace(each, file=f"{place}/{each.file}") for each in written), tuple(warnings))


def _require_unchanged(scan: Scan, listing: Listing) -> None:
    if not listing.grid.matches(scan.ct.canonical().grid) or any(
        not run.scan.is_same_scan(scan.identity) for run in listing.runs[-1:]
    ):
        raise InputError("The CT has changed since the model last ran on it. Run again and check the contours.")


def _write_dicom(
    folder: Path,
    accepted: Sequence[Segment],
    scan: Scan,
    formats: Sequence[Literal["rtstruct", "seg"]],
    dicom_folder: Path,
    accept_loss: bool,
    into: Path | None = None,
) -> tuple[Scan, list[DicomFileWritten], list[Caution]]:
    """Returns the scan with the series that it was found to be."""
    if not (accepted and formats):
        return scan, [], []
    from LungCancerSegLib.files.contours.dicom_export import export_on_series
    from LungCancerSegLib.files.dicom.images.matching import source_series

    series = source_series(scan.ct, dicom_folder, scan.series)
    files, warnings = [], list[Caution]()
    for kind in formats:
        file, theirs = folder / f"{kind}.dcm", into if kind == "rtstruct" else None
        written = export_on_series(accepted, series, file, kind, accept_loss=accept_loss, into=theirs)
        warnings += written.warnings
        uids = written.series_uid, written.instance_uid
        files.append(DicomFileWritten(file.name, *uids, written.names, is_extended=bool(theirs)))
    return replace(scan, series=series), files, warnings


def _write_contents(folder: Path, contents: Mapping[str, bytes]) -> None:
    for path, content in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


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


def _write_record(
    folder: Path,
    listing: Listing,
    ct: Volume,
    references: Sequence[Segment],
    use: ReferenceUse | None,
    details: ExportDetails,
) -> None:
    comparison = compare_review(listing, references, use) if references else None
    summary = summarise(listing, comparison, [reference.name for reference in references], details)
    (folder / "review.json").write_text(json.dumps(summary, indent=2), "utf-8")
    (folder / "report.html").write_text(review_report(listing, ct, references, comparison, details), "utf-8")


def _new_folder(parent: Path) -> Path:
    stem = f"LungCancerSeg-{datetime.now():%Y-%m-%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())
