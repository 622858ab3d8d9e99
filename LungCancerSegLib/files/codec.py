"""Typed values with arrays in them, as JSON. The worker, the scene and result folders all use this.

An array of a few numbers is written in place. Any other is described by its type and shape, and an `ArrayStore` keeps
its voxels under a key.
"""

import base64
import hashlib
import math
import zlib
from collections.abc import Mapping
from typing import Any, Protocol

import msgspec
import numpy as np

from LungCancerSegLib.imaging.hounsfield import MAX_VOXELS

DAMAGE = (msgspec.DecodeError, ValueError, LookupError, TypeError, zlib.error)
"""What `decode` raises for data that `encode` did not write."""

_MOST_NUMBERS_IN_PLACE = 16


class NewerFormat(Exception):
    """A later release wrote the data."""


class ArrayStore(Protocol):
    def put(self, array: np.ndarray) -> str: ...

    def get(self, key: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray: ...


class _StoredArray(msgspec.Struct):
    type: str
    shape: tuple[int, ...]
    key: str


class _Versioned(msgspec.Struct):
    format_version: int


def encode(value: object, store: ArrayStore) -> bytes:
    def describe(array: np.ndarray) -> Any:
        if array.dtype == np.float64 and 0 < array.size <= _MOST_NUMBERS_IN_PLACE and np.isfinite(array).all():
            return array.tolist()
        return _StoredArray(array.dtype.str, array.shape, store.put(array))

    return msgspec.json.encode(value, enc_hook=describe)


def decode(data: bytes | str, kind: Any, store: ArrayStore) -> Any:
    def fetch(_: type, described: Any) -> np.ndarray:
        if isinstance(described, list):
            return np.array(described, np.float64)
        stored = msgspec.convert(described, _StoredArray)
        dtype = np.dtype(stored.type)
        if dtype.kind not in "biuf" or not 0 <= math.prod(stored.shape) <= MAX_VOXELS:
            raise ValueError(described)
        return store.get(stored.key, dtype, stored.shape)

    return msgspec.json.decode(data, type=kind, dec_hook=fetch)


def format_version(data: bytes | str, newest_known: int) -> int:
    """Of a JSON document with the key `format_version`, whatever else it holds."""
    version = msgspec.json.decode(data, type=_Versioned).format_version
    if version > newest_known:
        raise NewerFormat(version)
    return version


class TextStore:
    """Arrays as compressed texts, named by their hash. `texts` has those that were put or got.

    An array that `earlier` has met is not compressed again.
    """

    def __init__(self, texts: Mapping[str, str] | None = None, earlier: "TextStore | None" = None) -> None:
        self._source = texts or {}
        self._earlier: dict[int, tuple[np.ndarray, str, str]] = earlier._met if earlier else {}
        # The array is held so that its id stays its own.
        self._met: dict[int, tuple[np.ndarray, str, str]] = {}

    @property
    def texts(self) -> dict[str, str]:
        return {key: text for _, key, text in self._met.values()}

    def put(self, array: np.ndarray) -> str:
        known = self._met.get(id(array)) or self._earlier.get(id(array))
        if known is None:
            compressed = zlib.compress(array.tobytes(), 1)
            known = (array, _key(compressed), base64.b64encode(compressed).decode())
        self._met[id(array)] = known
        return known[1]

    def get(self, key: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        compressed = base64.b64decode(self._source[key])
        if _key(compressed) != key:
            raise ValueError(key)
        voxels = zlib.decompressobj().decompress(compressed, math.prod(shape) * dtype.itemsize + 1)
        array = np.frombuffer(voxels, dtype).reshape(shape)
        self._met[id(array)] = (array, key, self._source[key])
        return array


def _key(compressed: bytes) -> str:
    return f"voxels-{hashlib.sha256(compressed).hexdigest()[:24]}"
