"""The CPU: OpenVINO where it is installed and works, and otherwise ONNX Runtime."""

import logging
from importlib.util import find_spec

from LungCancerSegLib.networks.backend import Backend, Network
from LungCancerSegLib.networks.model import Model


class CpuBackend:
    """`description` says so if OpenVINO has failed, and every result records it."""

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

    def release(self) -> None:
        """Both free a network's memory when it is dropped."""

    def _give_up_openvino(self, error: Exception) -> None:
        logging.getLogger(__name__).warning("OpenVINO failed, so ONNX Runtime is used: %s", error)
        self._openvino, self.description = None, "CPU (ONNX Runtime, because OpenVINO failed)"
