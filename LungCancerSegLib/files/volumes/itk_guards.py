"""Guards round ITK's readers, which print some errors and carry on, and cannot open every path."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from LungCancerSegLib.atomic import scratch_folder
from LungCancerSegLib.errors import InputError

_STDERR = 2
_DECODER_ERROR = re.compile(rb"Uncompress failed|Corrupt JPEG|Premature end|not read completely")
_UNDECODED = re.compile("[\\udc80-\\udcff]")
_ONE_AT_A_TIME = threading.RLock()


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
