"""Sending contours back to the planning system, on the CT that it already holds."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from pydicom import Dataset

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.contours.contour_set import ContourSet, wrong_scan
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.dicom.datasets import DAMAGE, is_dicom, open_dataset, quiet_pydicom, refusing_damage, text
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.images.stack import Stack, read_stack, readings_sha256, stack_of
from LungCancerSegLib.files.dicom.images.tree import ct_series_in, scan_tree, several_series
from LungCancerSegLib.files.dicom.provenance import is_ours
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.rtstruct.extend_rtstruct import ExistingStructureSet
from LungCancerSegLib.files.dicom.rtstruct.write_rtstruct import Holes, build_rtstruct, roi_names
from LungCancerSegLib.files.dicom.source import sections_of, source_header
from LungCancerSegLib.files.dicom.structure_sets import mismatch_with
from LungCancerSegLib.files.volumes.volume_files import is_volume_file, require_existing
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import ScanRecord, place_of
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

Format = Literal["rtstruct", "seg"]
NEEDS_DICOM = "DICOM contours must refer to the original images. Give the CT's DICOM folder, not a volume."


@dataclass(frozen=True)
class Export:
    """The new file's UIDs, and the names that the contours have in it."""

    series_uid: str
    instance_uid: str
    names: tuple[str, ...]
    warnings: tuple[Caution, ...]


class LossOnMissingSlices(SettingNeeded):
    """Parts of the contours lie where the CT has no slice to write them on. `warnings` has one for each contour."""

    def __init__(self, warnings: tuple[Caution, ...], lost_cm3: float) -> None:
        remedy = "Give the complete series, or accept the loss{how}."
        super().__init__(" ".join([*map(str, warnings), remedy]), "accept-loss")
        self.args = (warnings, lost_cm3)
        self.warnings, self.lost_cm3 = warnings, lost_cm3


def original_series(
    ct_folder: str | PathLike[str], selector: str | None, contours: Path | None = None, into: Path | None = None
) -> ImageSeries:
    """The CT series to export on. Among several, it is chosen by `selector`, `into` or `contours`, in that order."""
    ct_folder = Path(ct_folder)
    require_existing(ct_folder)
    if is_volume_file(ct_folder):
        raise InputError(NEEDS_DICOM)
    found = ct_series_in(ct_folder, selector)
    if len(found) == 1:
        return found[0]
    if not selector:
        for file in filter(None, (into, contours)):
            if len(named := _named_by(file, found)) == 1:
                return named[0]
    raise several_series(found)


def segments_drawn_on(scan: Scan, path: str | PathLike[str], warn: Warn) -> ContourSet:
    """The segments of a file, unless the file as a whole shows that it belongs to another series than the scan's."""
    series, contours = scan.series, read_segments(path, scan, warn)
    assert series is not None
    for record in contours.scans:
        is_other = (
            record.selector != series.selector
            if is_volume_file(Path(path))
            else record.names_another_series(series.uid)
        )
        if is_other and not record.sha256s:
            raise wrong_scan("they name another series or phase")
    if contours.file_grid and not scan.ct.grid.holds(contours.file_grid):
        raise wrong_scan("their volume covers another region")
    contours[:] = [segment.on(scan.identity) for segment in contours]
    return contours


@quiet_pydicom
def export_on_series(
    segments: Sequence[Segment],
    series: ImageSeries,
    output_file: str | PathLike[str],
    format: Format,
    holes: Holes = "keyhole",
    *,
    accept_loss: bool = False,
    replace_earlier: bool = False,
    into: str | PathLike[str] | None = None,
) -> Export:
    """Writes contours as an RTSTRUCT or a SEG of the series that they were drawn on, which the caller must check.

    They must lie on the CT's own voxels. Raises `LossOnMissingSlices` unless `accept_loss`. Replaces no file, or with
    `replace_earlier` one of our exports. With `into`, an RTSTRUCT of the series, the output is a copy of that with the
    contours appended.
    """
    output_file = Path(output_file)
    if into and format != "rtstruct":
        raise InputError("Only an RTSTRUCT can be extended. Write the SEG as a file of its own.")
    check_output(output_file, replace_earlier, Path(into) if into else None)
    existing = ExistingStructureSet(Path(into), series) if into else None
    stack = stack_of(series)
    segments = [replace(segment, mask=on_own_voxels(segment, stack.grid)) for segment in segments]
    warnings = [*series.warnings, *stack.warnings, *_losses(segments, stack, accept_loss)]
    kept, sections = [], []
    for segment in segments:
        if own := sections_of(segment.mask, stack):
            kept.append(segment)
            sections.append(own)
        else:
            words = "'{subject}' is empty on the CT's slices, and was left out."
            warnings.append(Caution("empty", words, segment.name))
    if not kept:
        raise InputError("There is no contour to export. Choose at least one segment that is not empty.")
    sha256s = [*(segment.scan_sha256 for segment in kept if segment.scan_sha256), *readings_sha256(series)]
    scan = ScanRecord(tuple(dict.fromkeys(sha256s)) or (read_stack(stack).sha256(),), place_mm=place_of(stack.grid))
    if format == "seg":
        from LungCancerSegLib.files.dicom.seg.write_seg import build_seg, segment_labels

        kept = _renamed(kept, segment_labels([segment.name for segment in kept]), warnings)
        dataset = build_seg(kept, sections, stack, scan)
    elif existing:
        source_header(stack.slices[0])  # refuses a CT without the UIDs that contours refer to
        kept = _renamed(kept, roi_names([segment.name for segment in kept], existing.names), warnings)
        dataset = existing.extended(kept, sections, holes, scan)
    else:
        kept = _renamed(kept, roi_names([segment.name for segment in kept]), warnings)
        dataset = build_rtstruct(kept, sections, stack, holes, scan)
    _save(dataset, output_file, replace_earlier)
    names = tuple(segment.name for segment in kept)
    return Export(str(dataset.SeriesInstanceUID), str(dataset.SOPInstanceUID), names, tuple(warnings))


def names_in_structure_set(path: Path) -> list[str]:
    """The ROIs' names. Empty for any other file, which `export_on_series` refuses."""
    try:
        dataset = open_dataset(path, stop_before_pixels=True)
        return [text(roi, "ROIName") for roi in items(dataset, "StructureSetROISequence")]
    except DAMAGE:
        return []


def check_output(path: Path, replace_earlier: bool, source: Path | None = None) -> None:
    """Refuses to write over `source`, which is being exported, or over any file that is not one of our exports."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of the file to write.")
    if source and source.exists():
        inputs = [file.path for file in scan_tree(source).contours] if source.is_dir() else [source]
        if any(map(path.samefile, inputs)):
            raise InputError(f"{path.name} is the input, so it was kept. Choose another name.")
    if path.stat().st_size and not _is_earlier_export(path):
        raise InputError(f"{path.name} exists and is not an earlier export, so it was kept. Choose another name.")
    if path.stat().st_size and not replace_earlier:
        raise kept_file(path)


def kept_file(path: Path) -> SettingNeeded:
    return SettingNeeded(f"{path.name} exists, so it was kept. Choose another name, or replace it{{how}}.", "replace")


def _named_by(file: Path, listed: Sequence[ImageSeries]) -> list[ImageSeries]:
    """The series that a contour file says that it was drawn on."""
    if not file.is_file():
        return []
    if is_volume_file(file):
        recorded = {record.selector for record in read_segments(file).scans}
        return [series for series in listed if series.selector in recorded]
    with refusing_damage(file):
        dataset = open_dataset(file, stop_before_pixels=True) if is_dicom(file) else Dataset()
        return [series for series in listed if not mismatch_with(dataset, series)]


def _is_earlier_export(path: Path) -> bool:
    """Whether we wrote the whole file. An extended structure set holds other people's work too."""
    try:
        return is_dicom(path) and is_ours(open_dataset(path, stop_before_pixels=True))
    except DAMAGE:
        return False


def _losses(segments: Sequence[Segment], stack: Stack, accept_loss: bool) -> tuple[Caution, ...]:
    warnings, total_cm3 = [], 0.0
    for segment in segments:
        if lost_cm3 := stack.volume_on_cm3(segment.mask, stack.interpolated_slices):
            whole_cm3 = stack.volume_on_cm3(segment.mask, range(stack.grid.shape[0]))
            digits = 2 if lost_cm3 >= 0.01 else 4
            text = (
                f"'{{subject}}' crosses missing slices, so {lost_cm3:.{digits}f} cm³ of its {whole_cm3:.2f} cm³ "
                "cannot be written as DICOM."
            )
            warnings.append(Caution("lost_on_missing_slices", text, segment.name))
            total_cm3 += lost_cm3
    if warnings and not accept_loss:
        raise LossOnMissingSlices(tuple(warnings), total_cm3)
    return tuple(warnings)


def on_own_voxels(segment: Segment, grid: Grid) -> Volume:
    """The contour as a crop of the CT's grid. One that lies outside it, or between its voxels, is refused."""
    mask = segment.mask.trimmed().oriented_like(grid)
    if mask.array.any() and not grid.holds(mask.grid):
        raise wrong_scan(f"'{segment.name}' lies outside it")
    if mask.array.any() and not grid.shares_voxels(mask.grid):
        raise wrong_scan(f"'{segment.name}' lies on other voxels, as on another scan or a resampled copy")
    return mask_within(mask, grid)


def _renamed(segments: Sequence[Segment], names: Sequence[str], warnings: list[Caution]) -> list[Segment]:
    pairs = list(zip(segments, names, strict=True))
    for old, name in pairs:
        if "^new" in name and "^new" not in old.name:
            text = f"The structure set already has '{{subject}}', which is kept. The new contour is named '{name}'."
            warnings.append(Caution("name_taken", text, old.name))
        elif old.name != name:
            warnings.append(Caution("renamed", f"'{{subject}}' is named '{name}' in the file.", old.name))
    return [segment.renamed(name) for segment, name in pairs]


def _save(dataset: Dataset, path: Path, replace_earlier: bool) -> None:
    # In memory first, because pydicom turns a failed write into an error with a traceback for its text.
    encoded = io.BytesIO()
    dataset.save_as(encoded, enforce_file_format=True)
    with staged_file(path) as staged:
        staged.write_bytes(encoded.getbuffer())
        check_output(path, replace_earlier)  # another export may have got there meanwhile
