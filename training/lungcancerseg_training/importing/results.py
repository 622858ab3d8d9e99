"""From a results folder to a model that gives nnU-Net's own masks."""

import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import torch

from lungcancerseg_training import card
from lungcancerseg_training.importing.plans import array_axes, configuration_of, member_of, read_outputs, read_plans
from lungcancerseg_training.model_folder import UNSTATED_LICENCE, require_free, write_model
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.volumes.volume_files import require_existing
from LungCancerSegLib.networks.architectures import build_network
from LungCancerSegLib.networks.manifest import Manifest, NetworkSpec, WholeScan

_CHECKPOINTS = ("checkpoint_final.pth", "checkpoint_best.pth")

_RENAMINGS = (
    (r"^(module\.|_orig_mod\.)+", ""),
    (r"^encoder\.stem\.convs\.", "stem."),
    (r"^encoder\.stages\.(\d+)\.(?:0\.convs|blocks)\.", r"encoder.\1."),
    (r"^decoder\.stages\.(\d+)\.convs\.", r"decoder.\1."),
    (r"^decoder\.transpconvs\.", "up."),
)
_REPEATED = re.compile(r"^decoder\.encoder\.|\.all_modules\.")
_HEAD = re.compile(r"^decoder\.seg_layers\.(\d+)\.")


@dataclass(frozen=True)
class Choices:
    """The import's options. No `folds` means the numbered ones, or else 'all'. For axes, see `array_axes`."""

    folds: Sequence[str] = ()
    checkpoint: str | None = None
    labels: Sequence[str] = ()
    stored_axes: str = "LPS"
    mirroring: bool = True
    lung_margin_mm: float | None = None
    licence: str = UNSTATED_LICENCE


@dataclass(frozen=True)
class Checkpoint:
    """What is used of a checkpoint. `weights` are named as in `networks.nnunet.NnUNet`."""

    configuration: str
    trainer: str
    mirror_axes: tuple[int, ...]
    weights: dict[str, torch.Tensor]


@dataclass
class _ImportedStage:
    members: dict[str, NetworkSpec] = field(default_factory=dict)
    networks: dict[str, torch.nn.Module] = field(default_factory=dict)
    origins: list[str] = field(default_factory=list)
    axes: str = ""
    previous: str | None = None


def import_nnunet(results: Path, output: Path, choices: Choices) -> Manifest:
    require_free(output)
    folder = _results_folder(results)
    last = _read_stage(folder, "fold", choices)
    earlier = _ImportedStage()
    if last.previous:
        earlier = _read_stage(_earlier_folder(folder, last.previous), "earlier_fold", choices)
    manifest = Manifest(
        name=output.resolve().name,
        description=f"Imported from nnU-Net v2, with {len(last.members)} fold(s).",
        licence=choices.licence,
        recipe=WholeScan(tuple(last.members), tuple(earlier.members), last.axes, choices.lung_margin_mm),
        threshold=0.5,
        min_volume_cm3=0,
        members=earlier.members | last.members,
        training_patients=(),
    )
    origin = [
        "\n".join(f"- {card.plain(line)}" for line in (*earlier.origins, *last.origins)),
        "The results folder does not list the training patients, so no case can be reported as held out.",
    ]
    write_model(output, manifest, earlier.networks | last.networks, card.unscored_card(manifest, origin))
    return manifest


def _results_folder(path: Path) -> Path:
    """The folder that holds the folds, or the only such folder under `path`."""
    require_existing(path)
    found = sorted({fold.parent for depth in range(3) for fold in path.glob("*/" * depth + "fold_*") if fold.is_dir()})
    if len(found) == 1:
        return found[0].resolve()
    listing = ", ".join(str(folder) for folder in found) or "the one that holds plans.json and the fold_ folders"
    raise InputError(f"{path} holds {len(found)} nnU-Net v2 models. Give one folder: {listing}.")


def _earlier_folder(folder: Path, configuration: str) -> Path:
    earlier = folder.with_name(f"{folder.name.rpartition('__')[0]}__{configuration}")
    if not earlier.is_dir():
        raise InputError(f"The model is a cascade, and its first stage is missing. Put it in {earlier}.")
    return earlier


def _checkpoint_files(folder: Path, choices: Choices) -> dict[str, Path]:
    present = {}
    for fold in sorted(folder.glob("fold_*")):
        names = [choices.checkpoint] if choices.checkpoint else _CHECKPOINTS
        if file := next((fold / name for name in names if (fold / name).is_file()), None):
            present[fold.name.removeprefix("fold_")] = file
    wanted = choices.folds or [fold for fold in present if fold.isdigit()] or ["all"]
    if missing := [fold for fold in wanted if fold not in present or not (fold.isdigit() or fold == "all")]:
        raise InputError(
            f"{folder} has no {choices.checkpoint or 'checkpoint'} for fold {missing[0]}. "
            f"Choose with --folds among: {', '.join(present) or 'none'}."
        )
    return {fold: present[fold] for fold in wanted}


def _read_stage(folder: Path, prefix: str, choices: Choices) -> _ImportedStage:
    stage = _ImportedStage()
    try:
        plans, outputs = read_plans(folder), read_outputs(folder, choices.labels)
        stage.axes = array_axes(plans, choices.stored_axes)
        for fold, file in _checkpoint_files(folder, choices).items():
            checkpoint, name = read_checkpoint(file), f"{prefix}_{fold}"
            mirror_axes = checkpoint.mirror_axes if choices.mirroring else ()
            stage.members[name] = member_of(plans, checkpoint.configuration, outputs, mirror_axes)
            stage.networks[name] = _network(stage.members[name], checkpoint, file)
            stage.previous = configuration_of(plans, checkpoint.configuration).get("previous_stage")
            dataset = plans.get("dataset_name", "An unnamed dataset")
            stage.origins.append(
                f"{dataset}, {checkpoint.configuration}, fold {fold}: {file.name} of {checkpoint.trainer}"
            )
    except (LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"The plans in {folder} are not those of nnU-Net v2 ({error!r}). Copy them again.") from error
    return stage


def _network(member: NetworkSpec, checkpoint: Checkpoint, file: Path) -> torch.nn.Module:
    network = build_network(member)
    try:
        network.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        raise InputError(
            f"{file} does not fit the network in its plans; perhaps the trainer {checkpoint.trainer} builds its own. "
            "Run it with nnU-Net itself."
        ) from error
    return network


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads a checkpoint without running the code that a pickle can hold."""
    try:
        with torch.serialization.safe_globals(_numpy_numbers()):
            saved = torch.load(path, "cpu", weights_only=True)
        mirror_axes = tuple(map(int, saved.get("inference_allowed_mirroring_axes") or ()))
        configuration, weights = str(saved["init_args"]["configuration"]), _renamed(saved["network_weights"])
        return Checkpoint(configuration, str(saved["trainer_name"]), mirror_axes, weights)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and numbers and could run code. It was not loaded. "
            "Get a checkpoint as nnU-Net v2 writes it."
        ) from error
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path} is truncated or unreadable, or is not an nnU-Net v2 checkpoint. Copy it again."
        ) from error


def _numpy_numbers() -> list:
    """The numpy types that a checkpoint's training log holds, under the module names of numpy 1 and 2."""
    makers = {"scalar": np.float32().__reduce__()[0], "_reconstruct": np.empty(0).__reduce__()[0]}
    named = [(maker, f"numpy.{core}.multiarray.{name}") for name, maker in makers.items() for core in ("core", "_core")]
    return [*named, np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}]


def _renamed(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The weights under our names, without nnU-Net's aliases and the heads of deep supervision."""
    for pattern, replacement in _RENAMINGS:
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    last_head = max((int(match[1]) for key in weights if (match := _HEAD.match(key))), default=0)
    weights = {key.replace(f"decoder.seg_layers.{last_head}.", "output."): tensor for key, tensor in weights.items()}
    return {key: tensor for key, tensor in weights.items() if not (_REPEATED.search(key) or _HEAD.match(key))}
