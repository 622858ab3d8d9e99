"""NIfTI volumes.

ITK is not used here: it turns NaN into 0, fills a truncated file with zeros, and refuses or straightens sheared axes.
"""

import gzip
import zlib
from collections.abc import Callable, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

NO_ORIENTATION = "The file does not say how the patient lies, so left and right may be swapped."

_FIELDS = {  # type and offset in NIfTI-1, then in NIfTI-2
    "size": (("i4", 0), ("i4", 0)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scale": (("2f4", 112), ("2f8", 176)),
    "units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quaternion": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "sform": (("(3,4)f4", 280), ("(3,4)f8", 400)),
    "magic": (("S4", 344), ("S4", 4)),
}
_BYTE_ORDERS: tuple[Literal["<", ">"], ...] = ("<", ">")
_HEADERS = [
    np.dtype(
        {
            "names": list(_FIELDS),
            "formats": [layouts[version][0] for layouts in _FIELDS.values()],
            "offsets": [layouts[version][1] for layouts in _FIELDS.values()],
            "itemsize": size,
        }
    ).newbyteorder(order)
    for version, size in enumerate((348, 540))
    for order in _BYTE_ORDERS
]
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MILLIMETRES, _SCANNER_FRAME, _UINT8 = 2, 1, 2
_INT16 = np.iinfo(np.int16)
_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def read_nifti(path: Path, check_shape: Callable[[Sequence[int]], None]) -> tuple[Volume, tuple[str, ...]]:
    """The volume, and warnings about its position.

    `check_shape` sees the sizes, fastest axis first, before any voxel is read.
    """
    with path.open("rb") as raw, np.errstate(all="ignore"):
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            header = _read_header(file)
            check_shape(header["dim"][1 : header["dim"][0] + 1].tolist())
            ijk_to_ras, warnings = _position(header)
            ijk_to_ras[:3] *= _MM_PER_UNIT.get(header["units"] & 7, 1.0)
            grid = Grid.from_ijk_to_lps(header["dim"][3:0:-1], _RAS_LPS @ ijk_to_ras)
            return Volume(_read_voxels(file, header, grid), grid), warnings
        except (EOFError, ValueError, OverflowError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path.name} is truncated, damaged or not NIfTI. Copy or export it again.") from error


def mask_header(grid: Grid) -> bytes:
    """All that comes before the voxels in a NIfTI-1 file of uint8."""
    header = np.zeros((), _HEADERS[0])
    header["size"], header["vox_offset"], header["magic"] = header.itemsize, header.itemsize + 4, b"n+1"
    header["dim"], header["pixdim"] = (3, *grid.shape[::-1], 1, 1, 1, 1), (1, *grid.spacing_mm[::-1], 0, 0, 0, 0)
    header["datatype"], header["bitpix"], header["scale"], header["units"] = _UINT8, 8, (1, 0), _MILLIMETRES
    header["sform_code"], header["sform"] = _SCANNER_FRAME, (_RAS_LPS @ grid.ijk_to_lps)[:3]
    return header.tobytes() + bytes(4)


def _read_header(file: BufferedIOBase) -> np.void:
    start = file.read(_HEADERS[-1].itemsize).ljust(_HEADERS[-1].itemsize)
    for layout in _HEADERS:
        header = np.frombuffer(start, layout, count=1)[0]
        if header["size"] == layout.itemsize and header["magic"] in (b"n+1", b"n+2"):
            return header
    raise ValueError("no NIfTI header")


def _read_voxels(file: BufferedIOBase, header: np.void, grid: Grid) -> np.ndarray:
    if header["datatype"] not in _TYPES:
        raise InputError("The file holds colours or complex numbers. Give the original CT or label volume.")
    stored = np.dtype(_TYPES[header["datatype"]]).newbyteorder(header.dtype["size"].byteorder)
    slope, intercept = np.nan_to_num(header["scale"]).tolist()
    scaled = slope != 0 and (slope, intercept) != (1, 0)
    # The usual rescale of a CT keeps whole numbers, which take half the memory.
    whole = stored.itemsize <= 2 and slope == 1 and intercept.is_integer()
    array = np.empty(grid.shape, (np.int16 if whole else np.float32) if scaled else stored.newbyteorder("="))
    limits = (_INT16.min, _INT16.max) if whole else (-np.inf, np.inf)
    file.seek(max(int(header["vox_offset"]), header.itemsize + 4))
    for plane in array:
        values = np.frombuffer(file.read(plane.size * stored.itemsize), stored).reshape(plane.shape)
        plane[:] = (values * slope + intercept).clip(*limits) if scaled else values
    file.read(1)  # gzip verifies its checksum only on reaching the end
    return array


def _position(header: np.void) -> tuple[np.ndarray, tuple[str, ...]]:
    """The matrix from indices to RAS. Where a file states two, Slicer's choice, so that contours overlay there."""
    spacing = np.abs(header["pixdim"][1:4])
    axes = _rotation(header["quaternion"]) * spacing * (1, 1, -1 if header["pixdim"][0] < 0 else 1)
    qform, sform = (np.vstack([rows, (0, 0, 0, 1)]) for rows in (np.c_[axes, header["qoffset"]], header["sform"]))
    if header["sform_code"] <= 0:
        return (qform, ()) if header["qform_code"] > 0 else (_RAS_LPS @ np.diag([*spacing, 1.0]), (NO_ORIENTATION,))
    directions = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
    sheared = not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)
    if header["qform_code"] <= 0 or sheared or np.allclose(qform, sform, atol=0.02):
        return sform, ()
    name, matrix = ("sform", sform) if header["sform_code"] == _SCANNER_FRAME else ("qform", qform)
    return matrix, (f"The file's qform and sform disagree about its position; the {name} was used, as in Slicer.",)


def _rotation(quaternion: np.ndarray) -> np.ndarray:
    """From the last three parts of a unit quaternion."""
    vector = quaternion.astype(float)
    remainder = 1 - vector @ vector
    scalar, vector = (np.sqrt(remainder), vector) if remainder > 1e-7 else (0.0, vector / np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
