"""Reading nnU-Net's checkpoints without running the code that a pickle can hold."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from LungCancerSegLib.errors import InputError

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
class Checkpoint:
    """What is used of a checkpoint. `weights` are named as in `networks.nnunet.NnUNet`."""

    configuration: str
    trainer: str
    mirror_axes: tuple[int, ...]
    weights: dict[str, torch.Tensor]


def read_checkpoint(path: Path) -> Checkpoint:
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
