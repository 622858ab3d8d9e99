"""The table in docs/slicer-api.md is the allow list: Qt 6 has members that Slicer's Qt 5.15 and PythonQt lack."""

import re
from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "slicer-api.md"


def listed():
    """Member names by class name."""
    members = defaultdict(set)
    for name, cell in re.findall(r"^\| `(\w+)` \|([^|]*)\|", PAGE.read_text("utf-8"), re.MULTILINE):
        members[name] |= {"", *re.findall(r"`([^`]+)`", cell)}
    return members


def unlisted(used):
    members = listed()
    missing = (
        (kind, name)
        for kind, name in used
        if not any(name in members.get(base.__name__, ()) for base in (kind.__mro__ if name else [kind]))
    )
    return sorted(f"{kind.__name__}.{name}" for kind, name in missing)
