"""Where the shipped models and other resources are."""

from pathlib import Path


def resources_dir() -> Path:
    """`Resources/`: inside the package in a wheel, beside it in a checkout or an installed extension."""
    package = Path(__file__).resolve().parent
    inside = package / "Resources"
    return inside if inside.is_dir() else package.parent / "Resources"
