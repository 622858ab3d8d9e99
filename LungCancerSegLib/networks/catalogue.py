"""The models that ship with the product. Needs nothing that Slicer does not bundle."""

from pathlib import Path

from LungCancerSegLib.resources import resources_dir

DEFAULT_MODEL = "default"
MANIFEST_FILE = "manifest.json"
CARD_FILE = "README.md"
DEVICES = ("auto", "cpu", "cuda", "mps")


def shipped_models() -> dict[str, Path]:
    """Folders by name, the default first."""
    folders = [manifest.parent for manifest in (resources_dir() / "Models").glob(f"*/{MANIFEST_FILE}")]
    return {folder.name: folder for folder in sorted(folders, key=lambda f: (f.name != DEFAULT_MODEL, f.name))}
