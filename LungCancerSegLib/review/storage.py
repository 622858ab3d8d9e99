"""A record as a dictionary of texts, which a Slicer scene can hold.

The text "record" is JSON. Masks and probabilities are texts of their own, named by their hash, so that a decision
rewrites none of them. Every later release must read what this writes: add fields with defaults, or raise the version.
"""

import base64
import hashlib
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.naming import is_valid
from LungCancerSegLib.review.record import Record

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Versioned:
    format_version: int


@dataclass(frozen=True)
class _Document(_Versioned):
    review: Record


class Storage:
    """Remembers the arrays that it has packed or unpacked, so keep one for each review."""

    def __init__(self) -> None:
        self._packed: dict[int, tuple[np.ndarray, str, str]] = {}

    def dump(self, record: Record) -> dict[str, str]:
        known, self._packed = self._packed, {}

        def pack(array: np.ndarray) -> Any:
            if array.dtype.kind == "f":
                return array.tolist()
            _, key, _ = self._packed[id(array)] = self._packed.get(id(array)) or known.get(id(array)) or _packed(array)
            return {"shape": array.shape, "type": array.dtype.name, "text": key}

        document = msgspec.json.encode(_Document(FORMAT_VERSION, record), enc_hook=pack).decode()
        return {"record": document} | {key: text for _, key, text in self._packed.values()}

    def load(self, texts: Mapping[str, str]) -> Record:
        def unpack(_: type, stored: Any) -> np.ndarray:
            if isinstance(stored, list):
                return np.array(stored, float).reshape(4, 4)
            key, shape = stored["text"], stored["shape"]
            compressed = base64.b64decode(texts[key])
            if _key(compressed) != key:
                raise ValueError(key)
            voxels = zlib.decompressobj().decompress(compressed, math.prod(shape) + 1)
            array = np.frombuffer(voxels, bool if stored["type"] == "bool" else np.uint8).reshape(shape)
            self._packed[id(array)] = (array, key, texts[key])
            return array

        try:
            if msgspec.json.decode(texts["record"], type=_Versioned).format_version > FORMAT_VERSION:
                raise InputError(
                    "This CT's review was saved by a newer LungCancerSeg, and is left as it is. "
                    "Update the extension to open it."
                )
            record = msgspec.json.decode(texts["record"], type=_Document, dec_hook=unpack).review
            _check(record)
        except (msgspec.DecodeError, ValueError, LookupError, zlib.error) as error:
            raise InputError(
                "This CT's saved review is damaged, and is left as it is. "
                "Its contours are still in the Segmentations module."
            ) from error
        return record


def _check(record: Record) -> None:
    """What the types cannot say. A name becomes part of a file's name, so a scene must not bring just any."""
    for run in record.runs:
        datetime.fromisoformat(run.time)
    for entry in record.entries:
        record.findings(entry)
        if entry.name and not is_valid(entry.name):
            raise ValueError(entry.name)
    if not record.image.grid.voxel_volume_cm3 > 0:
        raise ValueError(record.image.grid)


def _packed(array: np.ndarray) -> tuple[np.ndarray, str, str]:
    compressed = zlib.compress(array.tobytes(), 1)
    return array, _key(compressed), base64.b64encode(compressed).decode()


def _key(compressed: bytes) -> str:
    return f"voxels-{hashlib.sha256(compressed).hexdigest()[:24]}"
