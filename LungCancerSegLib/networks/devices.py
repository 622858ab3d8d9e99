"""Choosing the back end. Each is imported only when chosen: importing torch takes as long as a whole CPU run."""

import ctypes
import platform
import sys
from importlib.util import find_spec

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.backend import Backend
from LungCancerSegLib.networks.catalogue import DEVICES


def choose_backend(device: str) -> tuple[Backend, list[Caution]]:
    """The back end, and a warning if "auto" had to pass over a GPU."""
    if device not in DEVICES:
        raise InputError(f"'{device}' is not a device. Choose one of: {', '.join(DEVICES)}.")
    if device not in ("auto", "cpu"):
        return _gpu_backend(device), []
    gpu = _installed_gpu() if device == "auto" else None
    try:
        return _gpu_backend(gpu) if gpu else cpu_backend(), []
    except InputError as error:
        return cpu_backend(), [Caution("gpu_passed_over", f"The CPU was used. {error}")]


def cpu_backend() -> Backend:
    if find_spec("openvino"):
        from LungCancerSegLib.networks.openvino_backend import OpenVinoBackend

        return OpenVinoBackend()
    from LungCancerSegLib.networks.onnx_backend import OnnxBackend

    return OnnxBackend()


def _gpu_backend(device: str) -> Backend:
    try:
        from LungCancerSegLib.networks.torch_backend import TorchBackend

        return TorchBackend(device)
    except Exception as error:  # torch raises import, OS, assertion and runtime errors for an unusable GPU
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The {device} device does not work ({cause}). Install the [gpu] extra with a build of torch "
            "for this GPU, or choose the CPU."
        ) from error


def _installed_gpu() -> str | None:
    if not find_spec("torch"):
        return None
    if sys.platform == "darwin":
        return "mps" if platform.machine() == "arm64" else None
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return "cuda"
