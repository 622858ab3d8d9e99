"""Telling which cases are of one patient. Every comparison of their names goes through `patient_key`."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from LungCancerSegLib.files.ct import case_name

CASE_COLUMNS = ("case", "case_id", "id")
PATIENT_COLUMNS = ("patient", "patient_id", "subject", "subject_id")

_SEPARATORS = re.compile(r'[\x00-\x1f<>:"/\\|?*\s_-]+')
_FIRST_CHANNEL = re.compile(r"(?<=.)(_0000)+$")
_IDLE_PREFIX = re.compile(r"^msd_(?=lung_\d+$)|^0+(?=\d+$)")


def patient_key(name: str) -> str:
    """A key that is the same for all ways to write one name.

    It ignores letter case, the kind of separator, a file's extension, nnU-Net's channel number, the 'MSD-' that
    the shipped models put before the Decathlon's names, and the leading zeros that spreadsheets drop from numbers.
    """
    key = _SEPARATORS.sub("_", unicodedata.normalize("NFC", name.strip()).casefold())
    return _IDLE_PREFIX.sub("", without_channel(case_name(Path(key))))


def without_channel(name: str) -> str:
    """The name without nnU-Net's channel number: 'p1_0000' gives 'p1'."""
    return _FIRST_CHANNEL.sub("", name)


def linked_keys(groups: Iterable[Collection[str]]) -> dict[str, frozenset[str]]:
    """For each key, all the keys of its patient. Each group is of one patient, and so are groups that share a key."""
    patients = DisjointSet()
    for keys in groups:
        for key in sorted(keys):
            patients.add(key)
            patients.merge(key, min(keys))
    return {key: keys for keys in map(frozenset, patients.subsets()) for key in keys}
