"""Checking what the module has used of Qt and the application against the list of what Slicer is known to have."""

import tomllib
from pathlib import Path

ALLOWED = Path(__file__).with_name("allowed_members.toml")


def unlisted(used):
    members = {kind: {"", *names} for kind, names in tomllib.loads(ALLOWED.read_text("utf-8")).items()}
    missing = (
        (kind, name)
        for kind, name in used
        if not any(name in members.get(base.__name__, ()) for base in (kind.__mro__ if name else [kind]))
    )
    return sorted(f"{kind.__name__}.{name}" for kind, name in missing)
