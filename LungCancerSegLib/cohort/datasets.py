"""Datasets of volumes: images/ beside labels/, or imagesTr/ beside labelsTr/ as the Decathlon and nnU-Net have it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec

from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.volumes.volume_files import is_volume_file

DESCRIPTION_FILE = "dataset.json"
IGNORE_LABEL = "ignore"

_SUFFIXES = ("", "Tr", "Ts")


class _Description(msgspec.Struct):
    """dataset.json. The Decathlon maps values to names, and nnU-Net names to values."""

    labels: dict[str, int | str | list[int]] = {}


def labelled_images(dataset: Path, suffixes: Sequence[str] = _SUFFIXES) -> list[Path]:
    """The dataset's folders of images that have a folder of labels, in the order of the suffixes."""
    folders = [dataset / f"images{suffix}" for suffix in suffixes]
    return [folder for folder in folders if folder.is_dir() and sibling_folder(folder, "labels")]


def sibling_folder(images: Path, kind: str) -> Path | None:
    """The folder of "labels" or "lungs" that belongs to a folder of images."""
    if images.name not in [f"images{suffix}" for suffix in _SUFFIXES]:
        return None
    folder = images.with_name(images.name.replace("images", kind))
    return folder if folder.is_dir() else None


def holds_masks(folder: Path) -> bool:
    """Whether it is a dataset's folder of labels or lungs."""
    return any(
        folder.name in (f"labels{suffix}", f"lungs{suffix}") and folder.with_name(f"images{suffix}").is_dir()
        for suffix in _SUFFIXES
    )


def description_of(labels: Path) -> Path | None:
    """The dataset.json that names the values in a folder of labels."""
    file = labels.parent / DESCRIPTION_FILE
    return file if labels.name.startswith("labels") and file.is_file() else None


def volumes_by_key(folder: Path) -> dict[str, list[Path]]:
    """The folder's volumes by patient key, without the hidden '._' files of the Decathlon's archives."""
    found = defaultdict(list)
    for path in filter(is_volume_file, sorted(folder.glob("[!.]*"))):
        found[patient_key(path.name)].append(path)
    return dict(found)


def named_labels(description: Path) -> dict[str, tuple[int, ...]]:
    """The values of each label in a dataset.json, without the background."""
    try:
        labels = msgspec.json.decode(description.read_text(encoding="utf-8-sig"), type=_Description).labels
        pairs = [
            (value, key) if key.isdigit() and not str(value).isdigit() else (key, value)
            for key, value in labels.items()
        ]
        values = {str(name): tuple(map(int, value if isinstance(value, list) else [value])) for name, value in pairs}
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{description} is not valid: {error}. Correct it.") from error
    return {name: value for name, value in values.items() if value != (0,)}


def tumour_values(labels: dict[str, tuple[int, ...]], wanted: Sequence[str], option: str) -> tuple[int, ...]:
    """The values of the labels that are wanted, by name or by value; those of the only label if none is wanted."""
    known: dict[str, tuple[int, ...]] = {
        label_key(str(value)): (value,) for values in labels.values() for value in values
    }
    known |= {label_key(name): values for name, values in labels.items()}
    keys = [key for key in map(label_key, wanted or labels) if key in known]
    if not keys or (not wanted and len(labels) > 1):
        raise InputError(f"The dataset's labels are: {', '.join(labels)}. Name the tumour with {option} NAME.")
    return tuple(sorted({value for key in keys for value in known[key]}))


def label_key(name: str) -> str:
    """A key that is the same for 'GTV-1' and 'gtv-1 ', and for 'Label 2' and '2'."""
    return name.strip().casefold().removeprefix("label ")
