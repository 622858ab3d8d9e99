"""Typed values with arrays in them as JSON, and the one reader of JSON that states its format's version.

An array of a few numbers is written in place. Any other is described by its type and shape, and an `ArrayStore` keeps
its voxels under a key.
"""

import base64
import hashlib
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import MAX_VOXELS

DAMAGE = (msgspec.DecodeError, ValueError, LookupError, TypeError, zlib.error)
"""What `decode` raises for data that `encode` did not write."""

_MOST_NUMBERS_IN_PLACE = 16


_T = TypeVar("_T")


class UnreadableDocument(InputError):
    """A stored JSON document is damaged, or is a `NewerFormat`."""


class NewerFormat(UnreadableDocument):
    """A later release wrote the document."""


class ErrorMessages(NamedTuple):
    """What the user is told of a document that cannot be read. "{version}" and "{cause}" are filled in."""

    newer: str
    damaged: str

    @classmethod
    def about(cls, name: object, damaged: str = "is damaged.") -> "ErrorMessages":
        """The usual messages. `damaged` follows the name."""
        return cls(f"{name} has the newer format {{version}}. Update LungCancerSeg.", f"{name} {damaged}")


class ArrayStore(Protocol):
    """Keeps the voxels of arrays outside the JSON, each under a key."""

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


def decode_versioned(
    data: bytes | str,
    kind: type[_T],
    newest_version: int,
    messages: ErrorMessages,
    store: ArrayStore | None = None,
    upgrade: Callable[[str, int], str] | None = None,
) -> _T:
    """Decodes a JSON document that has the key `format_version`, or raises `UnreadableDocument`.

    `store` holds its arrays. `upgrade` is given the JSON and its version, and returns JSON that reads as `kind`.
    """
    with refusing_damage(messages):
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > newest_version:
            raise NewerFormat(messages.newer.replace("{version}", str(version)))
        document: _T = decode(upgrade(text, version) if upgrade else text, kind, store or TextStore())
        return document


@contextmanager
def refusing_damage(messages: ErrorMessages) -> Iterator[None]:
    """Turns `DAMAGE` into `UnreadableDocument`."""
    try:
        yield
    except DAMAGE as error:
        raise UnreadableDocument(messages.damaged.replace("{cause}", str(error))) from error


class TextStore:
    """Keeps arrays as compressed `texts`, named by their hash. What `earlier` has handled is not compressed again."""

    def __init__(self, texts: Mapping[str, str] | None = None, earlier: "TextStore | None" = None) -> None:
        self._source = texts or {}
        self._earlier: dict[int, tuple[np.ndarray, str, str]] = earlier._handled if earlier else {}
        # The array is held so that its id stays its own.
        self._handled: dict[int, tuple[np.ndarray, str, str]] = {}

    @property
    def texts(self) -> dict[str, str]:
        return {key: text for _, key, text in self._handled.values()}

    def put(self, array: np.ndarray) -> str:
        known = self._handled.get(id(array)) or self._earlier.get(id(array))
        if known is None:
            compressed = zlib.compress(array.tobytes(), 1)
            known = (array, _key(compressed), base64.b64encode(compressed).decode())
        self._handled[id(array)] = known
        return known[1]

    def get(self, key: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        compressed = base64.b64decode(self._source[key])
        if _key(compressed) != key:
            raise ValueError(key)
        voxels = zlib.decompressobj().decompress(compressed, math.prod(shape) * dtype.itemsize + 1)
        array = np.frombuffer(voxels, dtype).reshape(shape)
        self._handled[id(array)] = (array, key, self._source[key])
        return array


def _key(compressed: bytes) -> str:
    return f"voxels-{hashlib.sha256(compressed).hexdigest()[:24]}"
