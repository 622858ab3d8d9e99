"""The models that ship with the product. Needs nothing that Slicer does not bundle."""

from pathlib import Path

DEFAULT_MODEL = "default"
MANIFEST_FILE = "manifest.json"
CARD_FILE = "README.md"
DEVICES = ("auto", "cpu", "cuda", "mps")


def shipped_models() -> dict[str, Path]:
    """The shipped models' folders by name, the default first."""
    folders = [manifest.parent for manifest in (resources_dir() / "Models").glob(f"*/{MANIFEST_FILE}")]
    return {folder.name: folder for folder in sorted(folders, key=lambda f: (f.name != DEFAULT_MODEL, f.name))}


def resources_dir() -> Path:
    """The folder `Resources`: inside the package in a wheel, and beside it in a checkout or an installed extension."""
    package = Path(__file__).resolve().parents[1]
    inside = package / "Resources"
    return inside if inside.is_dir() else package.parent / "Resources"
