"""What is remembered between sessions of Slicer. Nothing here concerns a patient."""

import getpass
import json
from pathlib import Path
from typing import Literal

import qt

from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL, shipped_models

Key = Literal["Reviewer", "Model", "Device", "ModelFolders", "ExportFolder", "BatchFolder", "SpeedUpOffered", "Layout"]


def read(key: Key, default: str = "") -> str:
    return str(qt.QSettings().value(f"LungCancerSeg/{key}") or default)


def write(key: Key, text: str) -> None:
    qt.QSettings().setValue(f"LungCancerSeg/{key}", text)


def reviewer() -> str:
    try:
        return read("Reviewer") or getpass.getuser()
    except (OSError, KeyError):
        return ""


def models() -> dict[str, Path]:
    """The models' folders, by what `load_model` takes: a shipped model's name, or the path of an added one."""
    return shipped_models() | {folder: Path(folder) for folder in json.loads(read("ModelFolders", "[]"))}


def model() -> str:
    return read("Model") if read("Model") in models() else DEFAULT_MODEL


def add_model(folder: str) -> None:
    """Remembers and chooses a model. Missing folders go only now, so an unplugged drive changes nothing silently."""
    kept = [other for other in json.loads(read("ModelFolders", "[]")) if other != folder and Path(other).is_dir()]
    write("ModelFolders", json.dumps([*kept, folder]))
    write("Model", folder)


def device() -> str:
    return read("Device", "auto")
