"""Reading a CT from a volume file or from DICOM."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.volumes.volume_files import (
    VOLUME_SUFFIXES,
    VolumeFile,
    is_volume_file,
    read_volume_file,
    require_existing,
    require_no_series,
)
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.identity import Identifiers, ScanIdentity, ScanRecord, place_of
from LungCancerSegLib.imaging.volume import Volume

if TYPE_CHECKING:
    from LungCancerSegLib.files.dicom.images.series import ImageSeries
    from LungCancerSegLib.imaging.anatomy import Chest


_NOTICEABLE_SHEAR_DEGREES = 0.02


@dataclass(frozen=True)
class Scan:
    """A CT with what is known of its origin, as `read_ct` returns it.

    Attributes:
        ct: int16 Hounsfield units, indexed [slice, row, column] on the file's own grid, which is in LPS mm.
        warnings: What reading it showed, such as missing slices.
        series: The DICOM series, or None for a volume file.

    Example:
        >>> scan = read_ct("ct.nii.gz")
        >>> slice_mm, row_mm, column_mm = scan.ct.grid.spacing_mm
    """

    ct: Volume
    warnings: tuple[Caution, ...] = ()
    series: ImageSeries | None = None

    @cached_property
    def identity(self) -> ScanIdentity:
        """The hash and position of the voxels, with the patient, frame of reference, date and phase from DICOM."""
        sha256, place_mm, series = self.ct.sha256(), place_of(self.ct.grid), self.series
        if series is None:
            return ScanIdentity(sha256, place_mm=place_mm)
        header = (series.frame_uid or "", series.uid, series.phase, series.patient_id, series.date, series.name_digest)
        return ScanIdentity(sha256, *header, place_mm)

    @cached_property
    def chest(self) -> Chest | None:
        """A rough body and lungs; None if the scan shows no whole chest."""
        from LungCancerSegLib.imaging.anatomy import find_chest

        return find_chest(self.ct.canonical())

    @property
    def identifiers(self) -> Identifiers:
        return self.series.identifiers if self.series else Identifiers()

    @cached_property
    def record(self) -> ScanRecord:
        """What a contour file records of this scan, so that it can be refused on any other."""
        if self.series is None:
            return self.identity.record
        from LungCancerSegLib.files.dicom.images.stack import readings_sha256

        sha256s = dict.fromkeys([self.identity.sha256, *readings_sha256(self.series)])
        return ScanRecord(tuple(sha256s), self.series.selector, place_mm=self.identity.place_mm)


def read_ct(path: str | PathLike[str], series: str | None = None, *, any_values: bool = False) -> Scan:
    """Reads a CT in Hounsfield units, without resampling it.

    Args:
        path: A NIfTI, NRRD or MetaImage file, a DICOM folder, or a multi-frame DICOM file.
        series: Chooses among a folder's CT series: a UID, number, description, or phase such as "50%".
        any_values: Admits a scan that does not look like a patient, such as a uniform phantom.

    Raises:
        InputError: There is no single, whole CT at `path`.

    Example:
        >>> scan = read_ct("dicom-folder", series="3")
        >>> print(scan.ct.array.shape, *scan.warnings)
    """
    path = Path(path)
    require_existing(path)
    if not is_volume_file(path):
        from LungCancerSegLib.files.dicom.images.tree import find_series

        return read_series(find_series(path, series), any_values=any_values)
    require_no_series(path, series)
    return scan_of_file(read_volume_file(path), any_values=any_values)


def scan_of_file(file: VolumeFile, layer: int = 0, *, any_values: bool = False) -> Scan:
    ct = as_hounsfield(Volume(file.layers[layer], file.grid), any_values=any_values)
    return Scan(ct, file.warnings + _shear_warnings(ct.grid))


def read_series(series: ImageSeries, *, any_values: bool = False) -> Scan:
    """Reads a series that `scan_tree` listed."""
    from LungCancerSegLib.files.dicom.images.stack import read_stack, stack_of

    return scan_of_series(as_hounsfield(read_stack(stack_of(series)), any_values=any_values), series)


def scan_of_series(ct: Volume, series: ImageSeries) -> Scan:
    """A scan from a series and its voxels in HU, which have been read already."""
    from LungCancerSegLib.files.dicom.images.stack import stack_of

    return Scan(ct, series.warnings + stack_of(series).warnings + _shear_warnings(ct.grid), series)


def case_name(path: Path) -> str:
    """The file's name without its image extensions: 'a.1.nii.gz' gives 'a.1'."""
    for suffix in (".seg.nrrd", *VOLUME_SUFFIXES, ".dcm"):
        if path.name.lower().endswith(suffix) and len(path.name) > len(suffix):
            return path.name[: -len(suffix)]
    return path.name


def _shear_warnings(grid: Grid) -> tuple[Caution, ...]:
    axes = grid.affine[:3, :3] / grid.spacing_mm
    degrees = np.degrees(np.arcsin(np.abs(np.triu(axes.T @ axes, 1)).max()))
    if degrees < _NOTICEABLE_SHEAR_DEGREES:
        return ()
    text = f"The scan's axes are skewed by {degrees:.2g}°, as by gantry tilt. Contours follow the true positions."
    return (Caution("skewed_axes", text),)
