"""Choosing the back end. Each is imported only when chosen: importing torch takes as long as a whole CPU run."""

import ctypes
import logging
import sys
from importlib.util import find_spec

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.backend import Backend, Network
from LungCancerSegLib.networks.catalogue import DEVICES
from LungCancerSegLib.networks.model import Model

_CUDA_BUILD = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126"


def choose_backend(device: str) -> tuple[Backend, list[Caution]]:
    """The back end, and a warning if "auto" had to pass over a GPU."""
    if device not in DEVICES:
        raise InputError(f"'{device}' is not a device. Choose one of: {', '.join(DEVICES)}.")
    if device not in ("auto", "cpu"):
        return _gpu_backend(device), []
    gpu = _installed_gpu() if device == "auto" else None
    try:
        return _gpu_backend(gpu) if gpu else CpuBackend(), []
    except InputError as error:
        return CpuBackend(), [Caution("gpu_passed_over", f"The CPU was used. {error}")]


def _gpu_backend(device: str) -> Backend:
    try:
        from LungCancerSegLib.networks.torch_backend import TorchBackend

        return TorchBackend(device)
    except Exception as error:  # torch raises import, OS, assertion and runtime errors for an unusable GPU
        cause = str(error).partition("\n")[0]
        remedy = "Install the [gpu] extra, or choose the CPU."
        if device == "cuda":
            remedy = (
                "In Slicer, press Set up the GPU. Elsewhere, install the [gpu] extra and the build of torch that "
                f"pytorch.org names for this card, for example: {_CUDA_BUILD}"
            )
        raise InputError(f"The {device} device does not work ({cause}). {remedy}") from error


def _installed_gpu() -> str | None:
    """The GPU for "auto", if any. Apple's has never been tested, so it is used only when it is asked for."""
    if not find_spec("torch") or sys.platform == "darwin":
        return None
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return "cuda"


class CpuBackend(Backend):
    """OpenVINO where it is installed and works, and otherwise ONNX Runtime. `description` says which."""

    is_gpu = False

    def __init__(self) -> None:
        self._openvino: Backend | None = None
        self.description = "CPU (ONNX Runtime)"
        if find_spec("openvino"):
            try:
                from LungCancerSegLib.networks.openvino_backend import OpenVinoBackend

                self._openvino = OpenVinoBackend()
                self.description = self._openvino.description
            except Exception as error:  # a broken installation raises import, OS and runtime errors
                self._give_up_openvino(error)

    def load(self, model: Model, member_name: str) -> Network:
        if self._openvino:
            try:
                return self._openvino.load(model, member_name)
            except RuntimeError as error:
                self._give_up_openvino(error)
        from LungCancerSegLib.networks.onnx_backend import OnnxBackend

        return OnnxBackend().load(model, member_name)

    def _give_up_openvino(self, error: Exception) -> None:
        logging.getLogger(__name__).warning("OpenVINO failed, so ONNX Runtime is used: %s", error)
        self._openvino, self.description = None, "CPU (ONNX Runtime, because OpenVINO failed)"
