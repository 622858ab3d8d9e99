"""Reading an RTSTRUCT or a SEG, after checking that it belongs to the CT."""

from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.contours.belonging import check_drawn_on
from LungCancerSegLib.files.contours.contour_set import ContourSet, WrongScan, wrong_scan
from LungCancerSegLib.files.contours.tags import recorded_scan
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.dicom.datasets import is_dicom, open_dataset, refusing_damage, require_complete, text
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.images.stack import stack_of
from LungCancerSegLib.files.dicom.images.tree import scan_tree
from LungCancerSegLib.files.dicom.planes import TargetSlices
from LungCancerSegLib.files.dicom.provenance import is_ours, tags_of
from LungCancerSegLib.files.dicom.references import (
    identifiers_of,
    items,
    referenced_frames,
    referenced_images,
    referenced_series,
)
from LungCancerSegLib.files.dicom.rtstruct.read_rtstruct import read_rtstruct
from LungCancerSegLib.files.dicom.seg.read_seg import read_seg
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.upgrades.contour_files import upgrade_contours

_MOST_SLICES = 0.6


def read_contour_file(path: Path, scan: Scan | None, warn: Warn) -> ContourSet:
    """Reads an RTSTRUCT or a SEG. `path` may be a folder with one such file."""
    with refusing_damage(path):
        if not path.exists():
            raise InputError("No such file or folder of contours. Check the path.")
        path = _only_contour_file(path) if path.is_dir() else path
    with refusing_damage(path):
        dataset = _open_contours(path)
        target = _target(dataset, scan, warn) if scan else None
        if dataset.Modality == "SEG":
            contours = read_seg(dataset, target, warn)
        elif target:
            contours = read_rtstruct(dataset, target, warn)
        else:
            raise SettingNeeded("An RTSTRUCT has no voxels of its own. Give the CT that it was drawn on{how}.", "ct")
        contours.scans, contours.identifiers = _recorded_scans(dataset), identifiers_of(dataset)
        if is_ours(dataset):
            upgrade_contours(contours, path, text(dataset, "SoftwareVersions"))
        if scan and scan.series:
            # They have been found to be this CT's, whatever an anonymiser has made of their header.
            contours.identifiers = scan.identifiers.completed_by(contours.identifiers)
        if scan and not _has_lost_slices(dataset, scan):
            check_drawn_on(scan, contours)
    return contours


def _only_contour_file(folder: Path) -> Path:
    files = scan_tree(folder).contours
    if len(files) != 1:
        raise InputError(f"The folder holds {len(files)} RTSTRUCT or SEG files. Give one file.")
    return files[0].path


def _open_contours(path: Path) -> Dataset:
    if not is_dicom(path):
        raise InputError("The file is not a label volume, RTSTRUCT or DICOM SEG. Give one of these.")
    dataset = open_dataset(path)
    require_complete(dataset)
    if (modality := text(dataset, "Modality")) not in ("RTSTRUCT", "SEG"):
        raise InputError(f"The file is DICOM {modality}, not contours. Give an RTSTRUCT or SEG file.")
    return dataset


def _recorded_scans(dataset: Dataset) -> list[ScanRecord]:
    described = items(dataset, "StructureSetROISequence") + items(dataset, "SegmentSequence")
    series_uid = min(referenced_series(dataset), default="")
    records = [replace(recorded_scan(tags), selector=series_uid) for tags in map(tags_of, described) if tags]
    return list(dict.fromkeys(records)) or ([ScanRecord((), series_uid)] if is_ours(dataset) and series_uid else [])


def _has_lost_slices(dataset: Dataset, scan: Scan) -> bool:
    """Whether this is the very series that the file refers to, whose hash has changed because images are missing."""
    if scan.series is None:
        return False
    images, own = referenced_images(dataset), scan.series.image_uids
    return bool(images & own) and bool(images - own or stack_of(scan.series).warnings)


def _target(dataset: Dataset, scan: Scan, warn: Warn) -> TargetSlices:
    series = scan.series
    if not (series and series.frame_uid) and len(referenced_frames(dataset)) > 1:
        raise InputError(
            "The contours lie in several frames of reference, and this CT does not say which is its own. "
            "Give the CT's DICOM folder."
        )
    if series is None:
        return TargetSlices(scan.ct.grid)
    images, drawn_on = referenced_images(dataset), referenced_series(dataset)
    listed = [number for number, item in enumerate(series.slices) if item.file.uid in images]
    absent = images - series.image_uids
    frame_uid = _frame_uid(dataset, series, len(absent) < len(images) / 2, warn)
    is_other_series = not listed and bool(drawn_on) and series.uid not in drawn_on
    if not listed and is_ours(dataset):
        raise wrong_scan("they name another series or phase")
    if is_other_series:
        message = (
            "The contours were drawn on another series in the same frame of reference, and were placed by position."
        )
        warn(Caution("other_series", message))
    elif absent:
        message = f"The contours refer to {len(absent)} image(s) that this CT lacks, and were placed by position."
        warn(Caution("absent_images", message))
    # A thinner reconstruction may share the series UID, or even every third image.
    is_own = bool(listed) and (is_ours(dataset) or len(listed) > _MOST_SLICES * (listed[-1] - listed[0] + 1))
    return TargetSlices(scan.ct.grid, stack_of(series), is_own, frame_uid)


def _frame_uid(dataset: Dataset, series: ImageSeries, images_match: bool, warn: Warn) -> str:
    """What the file calls the CT's frame of reference. Refuses another frame or patient, unless `images_match`."""
    own = identifiers_of(dataset)
    is_other_frame = replace(own, patient_id="", name_digest="").same_frame(series.identifiers) is False
    if is_other_frame and not images_match:
        raise WrongScan(
            "The contours were drawn on another CT: the frames of reference differ. Give the CT that they belong to."
        )
    if own.same_patient(series.identifiers) is False:
        if not images_match:
            raise wrong_scan("they have another patient ID or name")
        warn(Caution("other_patient_id", "The contours refer to this CT, but have another patient ID or name."))
    if not is_other_frame:
        return series.frame_uid or ""
    if len(own.frame_uids) > 1:
        raise InputError(
            "The contours name this CT's images, but several frames of reference that are not this CT's. "
            "Export the CT and its contours together."
        )
    message = "The contours name this CT's images but another frame of reference, as after anonymising. Check them."
    warn(Caution("other_frame_uid", message))
    return min(own.frame_uids)
