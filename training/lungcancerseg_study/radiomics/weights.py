"""Finding a ResNet's pretrained weights, in a folder or on Hugging Face."""

import os
import sys
from pathlib import Path

from LungCancerSegLib.errors import InputError

WEIGHTS_FILE = "model.safetensors"
IMAGENET_WEIGHTS = {depth: f"timm/resnet{depth}.a1_in1k" for depth in (50, 101, 152)}
PAPER_DEPTH = 152


def weights_file(name_or_path: str) -> Path:
    """A file, the one in a folder, or that of a Hugging Face model, which is downloaded only the first time."""
    path = Path(name_or_path)
    if not path.exists():
        return _from_hub(name_or_path)
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{path} holds no {WEIGHTS_FILE}. Give the folder of a ResNet in that format.")
    return file


def _from_hub(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, WEIGHTS_FILE)
        if isinstance(cached, str):
            return Path(cached)
        print(f"Downloading {name} from Hugging Face.", file=sys.stderr)
        return Path(hf_hub_download(name, WEIGHTS_FILE))
    except Exception as error:  # the hub's client raises its own, its HTTP library's and OS errors
        raise InputError(
            f"'{name}' is no folder, and could not be fetched from Hugging Face ({type(error).__name__}). "
            f"Give --weights a folder that holds its {WEIGHTS_FILE}, choose another --depth, or pass --no-deep."
        ) from error
