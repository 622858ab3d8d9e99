"""Telling whether a cached result still belongs to its inputs."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from LungCancerSegLib import __version__
from LungCancerSegLib.networks.model import file_sha256

_DATA_FILE = re.compile(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)


def fingerprint(paths: Iterable[Path], settings: object) -> str:
    """Of the files' contents, the settings' repr and this release. A folder stands for all files under it."""
    contents = [file_sha256(file) for path in paths for file in _files(path)]
    return hashlib.sha256(repr((contents, settings, __version__)).encode()).hexdigest()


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
