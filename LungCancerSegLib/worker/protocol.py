"""What the client and the worker say to each other.

Each job has a number and a folder of that name, inside a folder that only the user can read. The client writes
`Command` lines to the worker's standard input; the worker appends `Event` lines to a file, which can be polled on any
system without a thread. The request and the reply lie in the job's folder, as JSON beside a file of raw arrays.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from LungCancerSegLib.files import codec

REQUEST, REPLY, CT = "request", "reply", "ct"

_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Command:
    job: int
    kind: Literal["start", "cancel"]


@dataclass(frozen=True)
class Event:
    """The worker's news of a job. `text` is its stage or its error, and `share` its progress from 0 to 1."""

    job: int
    kind: Literal["progress", "done", "input_error", "failed", "cancelled"]
    text: str = ""
    share: float = 0.0


def as_line(message: Command | Event) -> bytes:
    return msgspec.json.encode(message) + b"\n"


class _ArrayFile:
    """Arrays end to end in one file. A key is an offset in bytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unwritten: list[np.ndarray] = []
        self._size_bytes = 0

    def put(self, array: np.ndarray) -> str:
        offset, self._size_bytes = self._size_bytes, self._size_bytes + array.nbytes
        self.unwritten.append(array)
        return str(offset)

    def get(self, key: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        return np.fromfile(self.path, dtype, math.prod(shape), offset=int(key)).reshape(shape)


def writing(folder: Path, name: str, value: object) -> Iterator[None]:
    """Writes a few megabytes at each step, so that a window can stay alive between steps."""
    arrays = _ArrayFile(folder / f"{name}.bin")
    (folder / f"{name}.json").write_bytes(codec.encode(value, arrays))
    with arrays.path.open("wb") as file:
        for array in arrays.unwritten:
            step = max(1, _CHUNK_BYTES * len(array) // max(array.nbytes, 1))
            for start in range(0, len(array), step):
                file.write(np.ascontiguousarray(array[start : start + step]).data)
                yield


def write(folder: Path, name: str, value: object) -> None:
    for _ in writing(folder, name, value):
        pass


def exists(folder: Path, name: str) -> bool:
    return (folder / f"{name}.json").exists()


def take(folder: Path, name: str, kind: Any) -> Any:
    """Reads the value and deletes its arrays. Deleting a CT's in the client would hold up the window."""
    value = read(folder, name, kind)
    (folder / f"{name}.bin").unlink()
    return value


def read(folder: Path, name: str, kind: Any) -> Any:
    return codec.decode((folder / f"{name}.json").read_bytes(), kind, _ArrayFile(folder / f"{name}.bin"))
