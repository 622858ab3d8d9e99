"""Opening DICOM files, and finding attributes wherever a file keeps them.

DICOM files and their folders are often named after the patient. Every read goes through `refusing_damage` or
`scan_tree`, and no error that leaves them holds a path. Use a dataset only there, through `text` or
`numbers`, or under `quiet_pydicom`.
"""

import logging
import re
import struct
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError

from LungCancerSegLib.errors import InputError

DAMAGE = (
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    NotImplementedError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)
"""What pydicom raises on a broken file, when reading it or on the first use of an attribute."""

_UNDEFINED_LENGTH = 0xFFFFFFFF
_FIRST_TAG = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00([A-Z]{2}|[\x00-\xff]\x00\x00\x00)")
_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class _QuietPydicom(ContextDecorator):
    """Holds back the warnings and the log of pydicom, which quote values and paths, patients' names included.

    It lasts only while some thread is inside it, so Slicer's other extensions still get theirs.
    `warnings.catch_warnings` would not do, as threads leave it in any order.
    """

    _FILTER = ("ignore", None, UserWarning, re.compile("pydicom|highdicom"), 0)

    def __init__(self) -> None:
        self._lock, self._depth = threading.RLock(), 0
        self._logger, self._did_propagate = logging.getLogger("pydicom"), True

    def __enter__(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._did_propagate, self._logger.propagate = self._logger.propagate, False
            # On every entry, since an import on another thread may have put back an earlier list of filters.
            if self._FILTER not in warnings.filters:
                cast(list, warnings.filters).insert(0, self._FILTER)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self._logger.propagate = self._did_propagate
                with suppress(ValueError):
                    cast(list, warnings.filters).remove(self._FILTER)


quiet_pydicom = _QuietPydicom()


def is_dicom(path: Path) -> bool:
    """Whether the file starts as DICOM does: with a preamble or, as some planning systems write, an attribute."""
    with _without_path(), path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or _FIRST_TAG.match(start) is not None


@quiet_pydicom
def open_dataset(path: Path, **options: Any) -> Dataset:
    with _without_path():
        dataset = pydicom.dcmread(path, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = _SYNTAXES[dataset.original_encoding]  # type: ignore[index]
    return dataset


def require_complete(dataset: Dataset) -> None:
    """Raises EOFError for a file that breaks off, which pydicom reads as if its last attribute were merely short."""
    last = dataset.get_item(max(dataset.keys()))
    if isinstance(last, RawDataElement) and last.length != _UNDEFINED_LENGTH and len(last.value or b"") < last.length:
        raise EOFError


def starts_encapsulated(pixel_data: bytes) -> bool:
    """Whether the pixels start with an item's tag, as compressed ones do."""
    return pixel_data.startswith(b"\xfe\xff\x00\xe0")


def describe_file(path: Path) -> str:
    """Describes a file so that it can be found without its name: by its place in its folder, its size and its time."""
    try:
        names, status = sorted(file.name.casefold() for file in path.parent.iterdir() if file.is_file()), path.stat()
        place = f"number {names.index(path.name.casefold()) + 1} of {len(names)} by name in its folder"
        changed = datetime.fromtimestamp(status.st_mtime)
    except (OSError, ValueError):
        return "it is gone, or its folder is locked"
    return f"{place}, {status.st_size} bytes, last changed {changed:%Y-%m-%d %H:%M}"


def damaged(path: Path) -> InputError:
    return InputError(f"A DICOM file is truncated or damaged ({describe_file(path)}). Copy or export it again.")


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turns `DAMAGE` into an InputError. The cause is not chained, since it may quote the path."""
    try:
        with quiet_pydicom:
            yield
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(
                f"A DICOM file could not be read ({describe_file(path)}): {error.strerror}. "
                "Check its permissions and the free space."
            ) from None
        raise damaged(path) from None


def new_item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def frame_attributes(dataset: Dataset) -> list[Dataset]:
    """For each frame, the dataset with that frame's functional groups laid over it."""
    frames = dataset.get("PerFrameFunctionalGroupsSequence")
    if not frames:
        return [dataset]
    common = {**dict(dataset.items()), **_group_elements(dataset.get("SharedFunctionalGroupsSequence") or [])}
    return [Dataset({**common, **_group_elements([frame])}) for frame in frames]


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """A decimal attribute; empty if it is absent. Many times faster than pydicom's objects, one for each number."""
    value = dataset.get_item(keyword).value if keyword in dataset else None
    value = value.encode() if isinstance(value, str) else value
    if isinstance(value, bytes):
        value = value.strip(b" \0")
        return tuple(map(float, value.split(b"\\"))) if value else ()
    return () if value is None else tuple(np.ravel(value).astype(float).tolist())


@quiet_pydicom
def text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    return "" if value is None else str(value)


@contextmanager
def _without_path() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror) from None


def _group_elements(groups: list[Dataset]) -> dict:
    macros = [macro for group in groups for macro in group if macro.VR == "SQ" and not macro.is_private]
    return {tag: element for macro in macros for item in macro.value[:1] for tag, element in item.items()}
