"""Telling whether a cached result still belongs to its inputs."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from LungCancerSegLib import __version__
from LungCancerSegLib.atomic import file_sha256

_DATA_FILE = re.compile(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)


def fingerprint(paths: Iterable[Path], settings: object, release: str = __version__) -> str:
    """A hash of the files' contents, the settings' repr and the release. A folder stands for all files under it."""
    contents = [file_sha256(file) for path in paths for file in _files(path)]
    return hashlib.sha256(repr((contents, settings, release)).encode()).hexdigest()


def stamp_of(paths: Iterable[Path]) -> str:
    """A quick hash of the files' names, sizes and dates, to see that nothing has touched them. Empty if one is gone."""
    try:
        states = [(str(file), file.stat()) for path in paths for file in _files(path)]
    except OSError:
        return ""
    facts = [(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from sorted(filter(Path.is_file, path.rglob("*")))
        return
    yield path
    if path.suffix.lower() in (".mhd", ".nhdr"):
        for name in _DATA_FILE.findall(path.read_text(encoding="utf-8", errors="replace")):
            # A list or a pattern of data files is not a file's name; they lie beside the header.
            data = path.parent / name
            yield from [data] if data.is_file() else sorted(filter(Path.is_file, path.parent.iterdir()))
