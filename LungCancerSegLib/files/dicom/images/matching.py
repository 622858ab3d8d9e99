"""Finding the DICOM series that a volume in memory was loaded from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan, read_series, scan_of_series
from LungCancerSegLib.files.dicom.images.series import MIXED, ImageSeries
from LungCancerSegLib.files.dicom.images.stack import stack_of
from LungCancerSegLib.files.dicom.images.tree import scan_tree
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import AIR_HU
from LungCancerSegLib.imaging.identity import moved_mm, place_of
from LungCancerSegLib.imaging.volume import Volume

_ROUNDING_HU = 2


def as_loaded_from(ct: Volume, paths: Sequence[Path]) -> Scan:
    """The CT, in HU, with what the headers under `paths` say of it. Refuses a volume that mixes several phases."""
    found = scan_tree(*paths).series
    alike = [series for series in found if _lies_like(series, ct.grid)]
    if len(alike) > 1:  # only the pixels tell phases apart
        alike = [series for series in alike if _same_values(read_series(series).ct, ct)]
    if alike:
        return scan_of_series(ct, alike[0])
    if all(path.is_file() for path in paths) and _are_several_phases(found, max(len(paths), ct.grid.shape[0])):
        raise InputError(MIXED.format(scan="CT"))
    # A cropped or resampled copy of a MIP is still a MIP.
    return Scan(ct, found[0].warnings if len(found) == 1 else ())


def source_series(ct: Volume, folder: Path, likely: ImageSeries | None = None) -> ImageSeries:
    """The series under `folder` that has the CT's very voxels in their place. Raises if none has.

    The voxels tell a 4D-CT's phases apart, and their position gives away a hardened transform. `likely` is tried first,
    which spares reading a folder of many patients.
    """

    def is_source(series: ImageSeries) -> bool:
        return _lies_like(series, ct.grid) and _same_values(read_series(series).ct, ct)

    if likely and all(file.is_relative_to(folder) and file.exists() for file in likely.files) and is_source(likely):
        return likely
    for series in filter(is_source, scan_tree(folder).series):
        return series
    raise InputError(
        "No series in that DICOM folder is this CT, so nothing was exported. Choose the folder that it was loaded "
        "from. A CT that was cropped, resampled or hardened under a transform cannot be exported as DICOM."
    )


def _are_several_phases(found: Sequence[ImageSeries], slice_count: int) -> bool:
    """Whether the series are several phases, and not two acquisitions of one series that only overlap."""
    if any(series.mixes_phases for series in found) or len({series.uid for series in found}) > 1:
        return True
    return len(found) > 1 and all(len(series.slices) <= slice_count / 2 for series in found)


def _lies_like(series: ImageSeries, grid: Grid) -> bool:
    try:
        own = stack_of(series).grid
    except InputError:
        return False
    return not moved_mm(place_of(own), place_of(grid))


def _same_values(original: Volume, ct: Volume) -> bool:
    """Whether both have the same HU, though Slicer rounds in its own way and keeps the padding that we read as air."""
    arrays = original.array, ct.oriented_like(original.grid).array
    return arrays[0].shape == arrays[1].shape and not any(
        ((np.abs(ours.astype(np.int32) - theirs) > _ROUNDING_HU) & (ours > AIR_HU)).any()
        for ours, theirs in zip(*arrays, strict=True)
    )
