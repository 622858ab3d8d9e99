"""Making up for ITK's handling of NRRD and MetaImage headers.

It takes a missing voxel size for 1 mm, ignores units, cannot unpack bzip2, and holds a sequence's voxels twice.
"""

import bz2
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from LungCancerSegLib.atomic import scratch_folder
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import check_size

_ITK_ENCODINGS = ("raw", "gz", "gzip", "txt", "text", "ascii", "hex")
_BZIP2 = ("bz2", "bzip2")
_DETACHED = {"datafile", "lineskip", "byteskip"}
_SPATIAL_KINDS = ("domain", "space")
_FIELD = re.compile(rb"([A-Za-z ]+?) *(?::(?!=)|=) *(.*?)\s*")
_OTHER_UNIT = re.compile(r"\b(cm|centimet\w+|m|met(?:er|re)s?|um|microns?|micromet\w+|in|inch\w*)\b")
_LONGEST_LINE_BYTES = 2**20
_CHUNK_BYTES = 2**22
_WIDEST_VOXEL_BYTES = 8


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


@contextmanager
def as_scalars(path: Path) -> Iterator[tuple[Path, int] | None]:
    """A header that points to a NRRD's own voxels without marking their list of phases, and that list's axis.

    None if the file has no such list, or cannot be pointed to.
    """
    with path.open("rb") as file:
        lines = _header_lines(file)
    fields, name = _fields(lines), str(path.absolute())
    axes = [axis for axis, kind in enumerate(fields.get("kinds", "").split()) if kind not in _SPATIAL_KINDS]
    if len(axes) != 1 or _DETACHED & fields.keys() or "%" in name or not name.isascii():
        yield None
        return
    layout = [f"{key}: {fields[key]}" for key in ("type", "dimension", "sizes", "endian", "encoding") if key in fields]
    with scratch_folder() as folder:
        header = folder / "volume.nhdr"
        header.write_text("\n".join(["NRRD0004", *layout, f"line skip: {len(lines)}", f"data file: {name}\n"]))
        yield header, axes[0]


def _unpack(packed: BinaryIO, target: BinaryIO, most_bytes: int) -> None:
    """Damage raises RuntimeError, as it does in ITK."""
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
    """With the line that ends the header: a blank one in NRRD, and the data file's in MetaImage."""
    first = file.readline(_LONGEST_LINE_BYTES)
    lines = []
    for line in itertools.chain([first], iter(lambda: file.readline(_LONGEST_LINE_BYTES), b"")):
        lines.append(line)
        if b"\0" in line or (not line.strip() if first.startswith(b"NRRD") else b"ElementDataFile" in line):
            break
    return lines


def _fields(lines: list[bytes]) -> dict[str, str]:
    """In lower case, and without the spaces in the keys."""
    matches = filter(None, map(_FIELD.fullmatch, lines))
    return {match[1].decode().replace(" ", "").lower(): match[2].decode("latin-1").lower() for match in matches}
