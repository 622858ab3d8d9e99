"""Hearing what ITK's codecs complain of. They print it, and often carry on with wrong voxels."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STDERR = 2
_COMPLAINT = re.compile(rb"Uncompress failed|Corrupt JPEG|Premature end|not read completely")
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def complaints_raised() -> Iterator[None]:
    """Holds back the process's error output. A codec's complaint raises RuntimeError, as ITK's own errors do."""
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
    if complaint := _COMPLAINT.search(output):
        raise RuntimeError(complaint.group().decode())
    os.write(_STDERR, output)
