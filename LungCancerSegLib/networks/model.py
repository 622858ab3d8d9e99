"""Opening a model folder and checking that it is whole."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from LungCancerSegLib.atomic import file_sha256
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL, MANIFEST_FILE, shipped_models
from LungCancerSegLib.networks.manifest import FORMAT_VERSION, Manifest, graph_file, weights_file

FOLDS_FOLDER = "folds"


@dataclass(frozen=True)
class Model:
    """A checked model folder. `sha256` is the hash of its manifest, which holds those of the other files."""

    folder: Path
    manifest: Manifest
    sha256: str

    @property
    def name(self) -> str:
        return self.manifest.name

    def require_use_of_lungs(self) -> None:
        if not self.manifest.lungs:
            raise InputError(f"The model '{self.name}' uses no lung mask. Leave it out, or use the model 'luca'.")


def load_model(name_or_folder: str | Path = DEFAULT_MODEL) -> Model:
    """Opens a model and checks its files against their hashes. No network is loaded yet.

    Args:
        name_or_folder: The name of a shipped model, or a model folder. A `Path` always means a folder.

    Raises:
        InputError: The model is absent, damaged or of a newer format.

    Example:
        >>> segmenter = Segmenter(load_model("default"))
    """
    shipped = shipped_models()
    folder = shipped.get(name_or_folder) if isinstance(name_or_folder, str) else None
    folder = folder or Path(name_or_folder).resolve()
    if not (folder / MANIFEST_FILE).is_file():
        raise InputError(
            f"'{name_or_folder}' is not a model. Give a folder that holds {MANIFEST_FILE}, or one of: "
            f"{', '.join(shipped)}."
        )
    text = (folder / MANIFEST_FILE).read_bytes()
    messages = codec.ErrorMessages.about(folder / MANIFEST_FILE, "is not valid: {cause}. Correct it or copy it again.")
    manifest = codec.decode_versioned(text, Manifest, FORMAT_VERSION, messages)
    for name in (file(member) for member in manifest.members for file in (weights_file, graph_file)):
        if not (folder / name).is_file() or file_sha256(folder / name) != manifest.files.get(name):
            raise InputError(f"The model's file {folder / name} is missing or damaged. Copy the model folder again.")
    return Model(folder, manifest, hashlib.sha256(text).hexdigest())


def load_folds(model: Model) -> list[Model]:
    """The models in the model's folds folder, in the order of their numbers, which start at 1."""
    folds = []
    for number, sha256 in enumerate(model.manifest.folds, 1):
        folder = model.folder / FOLDS_FOLDER / str(number)
        if not (folder / MANIFEST_FILE).is_file() or file_sha256(folder / MANIFEST_FILE) != sha256:
            raise InputError(f"The model's fold {folder} is missing or has changed. Copy the model folder again.")
        folds.append(load_model(folder))
    return folds
