"""What can be set for a training run, and the presets."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.manifest import Count, Positive, Size, Strict

Share = Annotated[float, Meta(ge=0, lt=1)]
Filters = Annotated[tuple[Size, ...], Meta(min_length=3, max_length=8)]


class Settings(Strict, frozen=True, kw_only=True):
    """The settings of every method.

    `test_share` applies unless test data is named; `validation_share` is a share of what is left. With a number of
    `folds`, so many models are trained, each without its share of the patients. Batch sizes are for each process.
    """

    name: str = ""
    licence: str = ""
    seed: Count = 0
    test_share: Share = 0.0
    validation_share: Share = 0.1
    folds: Annotated[int, Meta(ge=2)] | Literal["all"] = "all"
    epochs: Size
    learning_rate: Positive


class LucaSettings(Settings, frozen=True, kw_only=True):
    """LuCa's settings, by default the paper's. `patch_pixels` and `batches_per_epoch` apply only with `blend`."""

    test_share: Share = 0.2
    validation_share: Share = 0.2
    epochs: Size = 100
    learning_rate: Positive = 1e-3
    batch_size: Size = 128
    filters: Filters = (16, 32, 64, 128, 256)
    dropout: Share = 0.2
    size_pixels: Size = 256
    plateau_epochs: Size = 3
    patience_epochs: Size = 10
    stop_early: bool = True
    balance_sizes: bool = False
    optimiser: Literal["adam", "muon"] = "adam"
    blend: bool = False
    patch_pixels: Size = 96
    batches_per_epoch: Size = 100

    def __post_init__(self) -> None:
        if self.stop_early and not self.validation_share:
            raise ValueError("stop_early needs a validation_share above 0")
        if self.size_pixels % 2 ** len(self.filters):
            raise ValueError(f"size_pixels must be a multiple of {2 ** len(self.filters)}")


class NnUNetSettings(Settings, frozen=True, kw_only=True):
    """The settings of an nnU-Net configuration. The planner chooses what is None."""

    configuration: Literal["2d", "3d_fullres", "3d_lowres", "cascade"]
    epochs: Size = 400
    batches_per_epoch: Size = 250
    learning_rate: Positive = 1e-2
    validation_share: Share = 0.0
    halve_in_plane: bool = False
    batch_size: Size | None = None
    patch_voxels: Annotated[int, Meta(ge=4096)] | None = None
    base_features: Size = 32
    mirror_at_inference: bool = False


class DefaultSettings(Settings, frozen=True, kw_only=True):
    """The default model's settings.

    `width` scales each network's filters and `patch_scale` its patches' sides; they exist for small trials.
    `train_members` chooses which networks of an initial model to train; without it, all that the model has. With
    `slim_finder`, the initial model's finder is cut down to these filters, and learns to answer as it did.
    `workers` is the number of processes that draw batches ahead; without it, as many as a GPU leaves cores idle.
    """

    validation_share: Share = 0.15
    epochs: Size = 120
    batches_per_epoch: Size = 250
    learning_rate: Positive = 3e-3
    batch_size: Size = 16
    width: Positive = 1.0
    patch_scale: Positive = 1.0
    train_members: tuple[Literal["finder", "refiner", "slicewise", "corrector", "verifier"], ...] | None = None
    slim_finder: Filters | None = None
    tune: bool = True
    workers: Count | None = None


PRESETS: dict[str, Settings] = {
    "default": DefaultSettings(),
    "luca": LucaSettings(),
    "luca-narrow": LucaSettings(filters=(8, 16, 32, 64, 128), batch_size=8),
    "luca-blended": LucaSettings(
        blend=True,
        balance_sizes=True,
        stop_early=False,
        optimiser="muon",
        learning_rate=3e-3,
        dropout=0.02,
        batch_size=24,
        epochs=200,
        test_share=0,
        validation_share=0,
    ),
    "2d": NnUNetSettings(configuration="2d"),
    "3d_fullres": NnUNetSettings(configuration="3d_fullres"),
    "3d_lowres": NnUNetSettings(configuration="3d_lowres"),
    "cascade": NnUNetSettings(configuration="cascade", folds=5),
}


def read_settings(preset_or_file: str, assignments: Sequence[str] = ()) -> Settings:
    """A preset, or a TOML file that names one and changes it; then each KEY=VALUE in turn."""
    name, changes = _changes(preset_or_file, assignments)
    preset = PRESETS[name]
    try:
        return msgspec.convert(msgspec.to_builtins(preset) | changes, type(preset))
    except msgspec.ValidationError as error:
        known = ", ".join(preset.__struct_fields__)
        raise InputError(f"A setting is not valid: {error}. This preset's settings are: {known}.") from error


def as_preset(preset_or_file: str, assignments: Sequence[str]) -> list[str]:
    """The same settings as words of a command that needs no file."""
    name, changes = _changes(preset_or_file, assignments)
    if not changes:
        return [name]
    return [name, "--set", *(f"{key}={json.dumps(value)}" for key, value in changes.items())]


def _changes(preset_or_file: str, assignments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    changes = {"preset": preset_or_file} if preset_or_file in PRESETS else _read_file(Path(preset_or_file))
    name = str(changes.pop("preset", ""))
    if name not in PRESETS:
        raise InputError(f'{preset_or_file} must have a line preset = "NAME", with one of: {", ".join(PRESETS)}.')
    return name, changes | dict(map(_assignment, assignments))


def _read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"'{path}' is neither a preset nor a file. The presets are: {', '.join(PRESETS)}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not valid TOML in UTF-8: {error}. Correct it.") from error


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, and '{text}' has no '='.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()
