"""Reading NIfTI, NRRD and MetaImage files, whatever their voxels mean."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.volumes.itk_guards import (
    check_voxel_size,
    decodable,
    decoder_errors_raised,
    openable,
    read_sequence,
)
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import check_size

NO_ORIENTATION = Caution(
    "no_orientation", "The file does not say how the patient lies, so left and right may be swapped."
)

FOR_PHASES = "To follow a tumour through the phases of a 4D-CT, use 'lungcancerseg itv'."

TAGS_FIELD = "LungCancerSeg_Tags"
"""Holds the tags of a file that has no list of segments."""

_ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
_NO_MEMORY = re.compile("Failed to allocate|bad.alloc")
VOLUME_SUFFIXES = (".nii.gz", ".nii", *_ITK_READERS)
"""Lower case; files may have any case."""


@dataclass(frozen=True)
class VolumeFile:
    """A file's voxels as [layer, slice, row, column]. `value_step` is the scale factor of whole numbers, or else 0."""

    layers: np.ndarray
    grid: Grid
    fields: dict[str, str] = field(default_factory=dict)
    warnings: tuple[Caution, ...] = ()
    value_step: float = 0.0


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES) and not path.is_dir()


def require_existing(path: Path) -> None:
    if not path.exists():
        raise InputError(f"No such file or folder: {path}. Check the path.")


def require_no_series(path: Path, series: str | None) -> None:
    if series:
        raise InputError(f"{path.name} is one volume, so it has no series to choose among. Leave the series out.")


def volume_files_in(folder: Path) -> list[Path]:
    """The folder's volume files, without hidden files and segmentations."""
    files = sorted(filter(is_volume_file, folder.glob("[!.]*")))
    return [file for file in files if not file.name.lower().endswith(".seg.nrrd")]


def read_volume_file(path: Path, *, phases: bool = False) -> VolumeFile:
    """Reads a volume file. A 4-D file is refused, unless `phases` asks for its phases as layers."""
    reader = _ITK_READERS.get(path.suffix.lower())
    if reader:
        file = _read_with_itk(path, reader, phases)
    else:
        from LungCancerSegLib.files.volumes.nifti import read_nifti

        layers, grid, warnings, tags, value_step = read_nifti(path, partial(_check_shape, phases=phases))
        warnings = (NO_ORIENTATION,) if warnings is None else warnings
        file = VolumeFile(layers, grid, {TAGS_FIELD: tags}, warnings, value_step)
    if not (np.isfinite(file.grid.affine).all() and file.grid.voxel_volume_cm3 > 0):
        raise InputError(f"The position or voxel size of {path.name} is missing or zero. Export it again.")
    return file


def _read_with_itk(path: Path, image_io: str, phases: bool) -> VolumeFile:
    import SimpleITK as sitk

    from LungCancerSegLib.imaging.itk import array_of, grid_of

    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    try:
        with decodable(path) as plain, openable(plain) as name, decoder_errors_raised():
            reader.SetFileName(name)
            reader.ReadImageInformation()
            fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
            layers = reader.GetNumberOfComponents()
            _check_shape(reader.GetSize(), 1 if any(key.startswith("Segment") for key in fields) else layers, phases)
            check_voxel_size(path)
            array = None
            if phases and layers > 1:
                array = read_sequence(plain, array_of(sitk.Image([1, 1], reader.GetPixelID())).dtype)
            if array is None:
                array = array_of(reader.Execute())
    except RuntimeError as error:
        if _NO_MEMORY.search(str(error)):
            raise MemoryError from error
        raise InputError(
            f"{path.name} is truncated, damaged or lacks its data file. Copy or export it again."
        ) from error
    grid = grid_of(reader)
    warnings = (NO_ORIENTATION,) if image_io == "NrrdImageIO" and "NRRD_space" not in fields else ()
    stacked = np.moveaxis(array.reshape(-1, *grid.shape, layers), -1, 0).reshape(-1, *grid.shape)
    return VolumeFile(stacked, grid, fields, warnings)


def _check_shape(sizes: Sequence[int], channels: int = 1, phases: bool = False) -> None:
    """Refuses an image that is 2-D, 4-D without `phases`, or too large. `sizes` starts with the fastest axis."""
    if len(sizes) < 3:
        raise InputError("The file is a single 2-D slice, and a volume is needed. Give the whole series.")
    if (count := math.prod(sizes[3:]) * channels) > 1 and not phases:
        raise InputError(
            f"The file is 4-D, with {count} phases or channels. Save one of them as a 3-D volume. {FOR_PHASES}"
        )
    check_size(sizes[2::-1] if count == 1 else (count, *sizes[2::-1]))
