"""Sending contours back to the planning system, on the CT that it already holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.contours import read_contour_file
from LungCancerSegLib.files.dicom.datasets import is_dicom, open_dataset, refusing_damage, text
from LungCancerSegLib.files.dicom.provenance import MANUFACTURER
from LungCancerSegLib.files.dicom.series import CtSeries
from LungCancerSegLib.files.dicom.source import sections_of
from LungCancerSegLib.files.dicom.stack import stack_of
from LungCancerSegLib.files.dicom.tree import find_series
from LungCancerSegLib.files.dicom.write_rtstruct import Holes, build_rtstruct, roi_names
from LungCancerSegLib.files.labelmaps import contoured_series, labelmap_segments, mask_within
from LungCancerSegLib.files.segmentations import named_apart
from LungCancerSegLib.files.volumes import is_volume_file, read_volume_file, require_existing
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

Format = Literal["rtstruct", "seg"]

_ON_VOXEL = 0.1


@dataclass(frozen=True)
class Export:
    """The new file's UIDs, and the names that the contours have in it."""

    series_uid: str
    instance_uid: str
    names: tuple[str, ...]
    warnings: tuple[Caution, ...]


def original_series(ct_folder: Path, selector: str | None) -> CtSeries:
    require_existing(ct_folder)
    if is_volume_file(ct_folder):
        raise InputError("DICOM contours must refer to the original images. Give the CT's DICOM folder, not a volume.")
    return find_series(ct_folder, selector)


def segments_drawn_on(series: CtSeries, path: Path, warn: Callable[[Caution], None]) -> list[Segment]:
    """The segments of a file, unless the file as a whole shows that it belongs to another CT."""
    require_existing(path)
    grid = stack_of(series).grid
    if not is_volume_file(path):
        return named_apart(read_contour_file(path, grid, series, warn))
    file = read_volume_file(path)
    if contoured_series(file) - {series.selector}:
        raise _wrong_ct("they name another series or phase")
    if not _lies_inside(file.grid, grid):
        raise _wrong_ct("their volume covers another region")
    return named_apart(labelmap_segments(file))


def export_on_series(
    segments: Sequence[Segment], series: CtSeries, output_file: Path, format: Format, holes: Holes = "keyhole"
) -> Export:
    """Contours must lie on the CT's own voxels."""
    _check_replaceable(output_file)
    stack = stack_of(series)
    warnings = [*series.warnings, *stack.warnings]
    kept, sections = [], []
    for segment in segments:
        if own := sections_of(_on_ct(segment, stack.grid), stack):
            kept.append(segment)
            sections.append(own)
        else:
            warnings.append(
                Caution("empty", "'{subject}' is empty on the CT's slices, and was left out.", segment.name)
            )
    if not kept:
        raise InputError("There is no contour to export. Choose at least one segment that is not empty.")
    if format == "seg":
        from LungCancerSegLib.files.dicom.write_seg import build_seg, segment_labels

        kept = _renamed(kept, segment_labels([segment.name for segment in kept]), warnings)
        dataset = build_seg(kept, sections, stack)
    else:
        kept = _renamed(kept, roi_names([segment.name for segment in kept]), warnings)
        dataset = build_rtstruct(kept, sections, stack, holes)
    _save(dataset, output_file)
    names = tuple(segment.name for segment in kept)
    return Export(str(dataset.SeriesInstanceUID), str(dataset.SOPInstanceUID), names, tuple(warnings))


def _wrong_ct(evidence: str) -> InputError:
    return InputError(f"The contours were not drawn on this CT: {evidence}. Give the series that they were drawn on.")


def _lies_inside(part: Grid, grid: Grid) -> bool:
    return all(map(grid.contains, part.corners_lps_mm))


def _on_ct(segment: Segment, grid: Grid) -> Volume:
    mask = segment.mask.trimmed().oriented_like(grid)
    if mask.array.any() and not _lies_inside(mask.grid, grid):
        raise _wrong_ct(f"'{segment.name}' lies outside it")
    if mask.array.any() and not _shares_voxels(mask.grid, grid):
        raise _wrong_ct(f"'{segment.name}' lies on other voxels, as on another scan or a resampled copy")
    return mask_within(mask, grid)


def _shares_voxels(part: Grid, grid: Grid) -> bool:
    probes = np.array([(0, 0, 0), *np.diag(part.shape)])
    offsets = grid.to_index(part.to_lps(probes)) - probes
    return bool(np.abs(offsets - np.rint(offsets[0])).max() < _ON_VOXEL)


def _renamed(segments: Sequence[Segment], names: Sequence[str], warnings: list[Caution]) -> list[Segment]:
    pairs = list(zip(segments, names, strict=True))
    warnings += [
        Caution("renamed", f"'{{subject}}' is named '{name}' in the file.", old.name)
        for old, name in pairs
        if old.name != name
    ]
    return [replace(segment, name=name) for segment, name in pairs]


def _check_replaceable(path: Path) -> None:
    """A mistyped name must not cost a CT slice, a clinician's structure set or the segmentation itself."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of the file to write.")
    if path.exists() and path.stat().st_size:
        with refusing_damage(path):
            ours = is_dicom(path) and text(open_dataset(path, stop_before_pixels=True), "Manufacturer") == MANUFACTURER
        if not ours:
            raise InputError(f"{path.name} exists and is not an earlier export, so it was kept. Choose another name.")


def _save(dataset: Dataset, path: Path) -> None:
    with staged_file(path) as staged:
        dataset.save_as(staged, enforce_file_format=True)
