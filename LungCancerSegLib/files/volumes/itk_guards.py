"""Guards round ITK's readers, which print some errors and carry on, and cannot open every path.

In NRRD and MetaImage files, ITK also takes a missing voxel size for 1 mm, ignores units, cannot unpack bzip2, and holds
a sequence's voxels twice. Their text headers are read here for that.
"""

import bz2
import gzip
import itertools
import math
import os
import re
import shutil
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from LungCancerSegLib.atomic import scratch_folder
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import check_size

_STDERR = 2
_DECODER_ERROR = re.compile(rb"Uncompress failed|Corrupt JPEG|Premature end|not read completely")
_UNDECODED = re.compile("[\\udc80-\\udcff]")
_ONE_AT_A_TIME = threading.RLock()
_ITK_ENCODINGS = ("raw", "gz", "gzip", "txt", "text", "ascii", "hex")
_BZIP2 = ("bz2", "bzip2")
_DETACHED = {"datafile", "lineskip", "byteskip"}
_SPATIAL_KINDS = ("domain", "space")
_FIELD = re.compile(rb"([A-Za-z ]+?) *(?::(?!=)|=) *(.*?)\s*")
_OTHER_UNIT = re.compile(r"\b(cm|centimet\w+|m|met(?:er|re)s?|um|microns?|micromet\w+|in|inch\w*)\b")
_LONGEST_LINE_BYTES = 2**20
_CHUNK_BYTES = 2**22
_WIDEST_VOXEL_BYTES = 8


@contextmanager
def decoder_errors_raised() -> Iterator[None]:
    """Holds back the process's error output. An error that a decoder prints there raises RuntimeError, as ITK's do."""
    with _ONE_AT_A_TIME, tempfile.TemporaryFile() as held:
        original = os.dup(_STDERR)
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(original, _STDERR)
            os.close(original)
        held.seek(0)
        output = held.read()
    if found := _DECODER_ERROR.search(output):
        raise RuntimeError(found.group().decode())
    os.write(_STDERR, output)


@contextmanager
def openable(path: Path) -> Iterator[str]:
    """The path, or that of a plainly named copy: ITK needs UTF-8, and on Windows may need ASCII."""
    name = str(path)
    if name.isascii() or (os.name != "nt" and not _UNDECODED.search(name)):
        yield name
    elif path.suffix.lower() in (".nhdr", ".mhd"):
        raise InputError("A header with a separate data file cannot be read from this path. Use an ASCII-only path.")
    else:
        with scratch_folder() as folder:
            yield str(shutil.copyfile(path, folder / f"volume{path.suffix}"))


def check_voxel_size(path: Path) -> None:
    with path.open("rb") as file:
        fields = _fields(_header_lines(file))
    keys = ("spacedirections", "spacings", "elementspacing", "elementsize")
    sizes = next((fields[key] for key in keys if key in fields), "")
    if len(re.findall(r"\([^)n]*\)|[\d.]+(?:e[-+]?\d+)?", sizes)) < 3:
        raise InputError(
            f"{path.name} does not state its voxel size (spacing), so every volume would be wrong. "
            "Export it again with the spacing."
        )
    if unit := _OTHER_UNIT.search(" ".join(fields.get(key, "") for key in ("spaceunits", "units", "distanceunits"))):
        raise InputError(f"{path.name} gives its voxel size in {unit[1]}. Save it again in millimetres.")


@contextmanager
def decodable(path: Path) -> Iterator[Path]:
    """The path, or that of an unpacked copy of a bzip2 NRRD, which ITK cannot read."""
    with path.open("rb") as file:
        lines = _header_lines(file)
        fields = _fields(lines)
        encoding = fields.get("encoding", "raw")
        if any(known.startswith(encoding) for known in _ITK_ENCODINGS):
            yield path
            return
        if encoding not in _BZIP2 or _DETACHED & fields.keys():
            raise InputError(f"The compression of {path.name} ({encoding}) cannot be read. Save it with gzip or raw.")
        sizes = [int(size) for size in re.findall(r"\d+", fields.get("sizes", ""))]
        check_size(sizes[:-4:-1])
        with scratch_folder() as folder:
            with (folder / "volume.nrrd").open("wb") as copy:
                copy.writelines(b"encoding: raw\n" if "encoding" in _fields([line]) else line for line in lines)
                _unpack(file, copy, math.prod(sizes) * _WIDEST_VOXEL_BYTES)
            yield folder / "volume.nrrd"


def read_sequence(path: Path, dtype: np.dtype) -> np.ndarray | None:
    """The voxels of a NRRD that has a list of phases, as [slice, row, column, phase], in half the memory of ITK.

    None unless they follow the header, raw or gzipped. Damage raises RuntimeError, as it does in ITK.
    """
    with path.open("rb") as file:
        fields = _fields(_header_lines(file))
        axes = [axis for axis, kind in enumerate(fields.get("kinds", "").split()) if kind not in _SPATIAL_KINDS]
        if len(axes) != 1 or _DETACHED & fields.keys() or fields.get("encoding") not in ("raw", "gz", "gzip"):
            return None
        stream = file if fields["encoding"] == "raw" else gzip.GzipFile(fileobj=file)
        stored = dtype.newbyteorder(">" if fields.get("endian") == "big" else "<")
        voxels = np.empty([int(size) for size in reversed(fields["sizes"].split())], dtype)
        try:
            for block in np.array_split(voxels.ravel(), voxels.nbytes // _CHUNK_BYTES + 1):
                block[:] = np.frombuffer(stream.read(block.nbytes), stored, block.size)
            stream.read(1)  # gzip verifies its checksum only on reaching the end
        except (EOFError, ValueError, zlib.error, gzip.BadGzipFile) as error:
            raise RuntimeError("truncated or damaged") from error
    return np.moveaxis(voxels, -1 - axes[0], -1)


def _unpack(packed: BinaryIO, target: BinaryIO, most_bytes: int) -> None:
    """Unpacks bzip2. Damage raises RuntimeError, as it does in ITK."""
    with bz2.open(packed) as stream:
        for _ in range(most_bytes // _CHUNK_BYTES + 1):
            try:
                chunk = stream.read(_CHUNK_BYTES)
            except (OSError, EOFError) as error:
                raise RuntimeError("bzip2") from error
            if not chunk:
                return
            target.write(chunk)


def _header_lines(file: BinaryIO) -> list[bytes]:
    """The header's lines, including the last: a blank one in NRRD, and the data file's in MetaImage."""
    first = file.readline(_LONGEST_LINE_BYTES)
    lines = []
    for line in itertools.chain([first], iter(lambda: file.readline(_LONGEST_LINE_BYTES), b"")):
        lines.append(line)
        if b"\0" in line or (not line.strip() if first.startswith(b"NRRD") else b"ElementDataFile" in line):
            break
    return lines


def _fields(lines: list[bytes]) -> dict[str, str]:
    """The header's fields in lower case, without the spaces in their keys."""
    matches = filter(None, map(_FIELD.fullmatch, lines))
    return {match[1].decode().replace(" ", "").lower(): match[2].decode("latin-1").lower() for match in matches}
