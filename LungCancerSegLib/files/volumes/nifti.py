"""Reading and writing NIfTI volumes with nibabel.

ITK is not used here: it turns NaN into 0, fills a truncated file with zeros, and refuses or straightens sheared axes.
"""

import gzip
import math
import zlib
from collections.abc import Callable, Sequence
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Extension, Nifti1Header, Nifti1Image
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import RAS_LPS, Grid
from LungCancerSegLib.imaging.volume import Volume

_DAMAGE = (EOFError, ValueError, KeyError, OverflowError, zlib.error, gzip.BadGzipFile, HeaderDataError)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER_FRAME = 1
_TAGS_START = b"LungCancerSeg."
_LONGEST_EXTENSIONS_BYTES = 2**16
_BEST_GZIP_RATIO = 1032
_INT16 = np.iinfo(np.int16)


def read_nifti(
    path: Path, check_shape: Callable[[Sequence[int]], None]
) -> tuple[np.ndarray, Grid, tuple[Caution, ...] | None, str, float]:
    """The voxels [layer, slice, row, column], their grid, warnings about it, our tags, and the step between values.

    The warnings are None without an orientation. The step is 0 unless whole numbers are stored with a scale factor.
    `check_shape` sees the sizes, fastest axis first, before any voxel is read.
    """
    with path.open("rb") as raw, np.errstate(all="ignore"):
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            header = _read_header(file)
            check_shape(header.get_data_shape())
            room_bytes = path.stat().st_size * (1 if file is raw else _BEST_GZIP_RATIO)
            if math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize > room_bytes:
                raise EOFError
            tags = _read_tags(file, header)
            ijk_to_ras, warnings = _position(header)
            ijk_to_ras[:3] *= _MM_PER_UNIT.get(header["xyzt_units"] & 7, 1.0)
            grid = Grid.from_ijk_to_lps(header.get_data_shape()[2::-1], RAS_LPS @ ijk_to_ras)
            step = abs(float(np.nan_to_num(header["scl_slope"]))) if header.get_data_dtype().kind in "iu" else 0.0
            return _read_voxels(file, header, grid).reshape(-1, *grid.shape), grid, warnings, tags, step
        except _DAMAGE as error:
            raise InputError(f"{path.name} is truncated, damaged or not NIfTI. Copy or export it again.") from error


def mask_image(mask: Volume, grid: Grid, tags: str) -> Nifti1Image:
    """A mask that is a crop of `grid`, as uint8 on the whole grid. The tags go in a comment extension."""
    voxels = np.zeros(grid.shape, np.uint8)
    voxels[grid.box_around(mask.grid)] = mask.array
    image = Nifti1Image(voxels.T, None)
    image.header.set_zooms(grid.spacing_mm[::-1])
    image.header.set_xyzt_units("mm")
    image.header.set_sform(RAS_LPS @ grid.ijk_to_lps, _SCANNER_FRAME)
    image.header.extensions.append(Nifti1Extension("comment", tags.encode() + b"\0"))
    return image


def _read_tags(file: BufferedIOBase, header: Nifti1Header) -> str:
    file.seek(header.single_vox_offset)
    extensions = file.read(min(max(header.get_data_offset() - header.single_vox_offset, 0), _LONGEST_EXTENSIONS_BYTES))
    _, start, rest = extensions.partition(_TAGS_START)
    return (start + rest.partition(b"\0")[0]).decode("ascii", "replace")


def _read_header(file: BufferedIOBase) -> Nifti1Header:
    start = file.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["magic"] == kind.single_magic:
                return header
    raise ValueError("no NIfTI header")


def _read_voxels(file: BufferedIOBase, header: Nifti1Header, grid: Grid) -> np.ndarray:
    """Reads and rescales the voxels slice by slice, because nibabel would rescale the whole scan as float64."""
    stored = header.get_data_dtype()
    if stored.kind not in "iuf":
        raise InputError("The file holds colours or complex numbers. Give the original CT or label volume.")
    slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]]).tolist()
    scaled = slope != 0 and (slope, intercept) != (1, 0)
    # The usual rescale of a CT keeps whole numbers, which take half the memory.
    whole = stored.itemsize <= 2 and slope == 1 and intercept.is_integer()
    shape = (math.prod(header.get_data_shape()[2:]), *grid.shape[1:])
    array = np.empty(shape, (np.int16 if whole else np.float32) if scaled else stored.newbyteorder("="))
    limits = (_INT16.min, _INT16.max) if whole else (-np.inf, np.inf)
    file.seek(max(header.get_data_offset(), header.single_vox_offset))
    for plane in array:
        values = np.frombuffer(file.read(plane.size * stored.itemsize), stored).reshape(plane.shape)
        plane[:] = (values * slope + intercept).clip(*limits) if scaled else values
    file.read(1)  # gzip verifies its checksum only on reaching the end
    return array


def _position(header: Nifti1Header) -> tuple[np.ndarray, tuple[Caution, ...] | None]:
    """The matrix from indices to RAS. Where a file states two, Slicer's choice, so that contours overlay there."""
    header["pixdim"][:4] = (-1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:4]))
    sform, qform = header.get_sform(), header.get_qform() if header["qform_code"] > 0 else None
    if header["sform_code"] <= 0:
        return (RAS_LPS @ np.diag([*header["pixdim"][1:4], 1.0]), None) if qform is None else (qform, ())
    directions = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
    sheared = not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)
    if qform is None or sheared or np.allclose(qform, sform, atol=0.02):
        return sform, ()
    name, matrix = ("sform", sform) if header["sform_code"] == _SCANNER_FRAME else ("qform", qform)
    text = f"The file's qform and sform disagree about its position; the {name} was used, as in Slicer."
    return matrix, (Caution("two_positions", text),)
