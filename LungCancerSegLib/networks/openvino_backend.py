"""OpenVINO on the CPU: several times faster than ONNX Runtime on 3-D networks, and in bfloat16 where the CPU has it."""

import os
import sys

import numpy as np

from LungCancerSegLib.networks.backend import Backend, Network
from LungCancerSegLib.networks.manifest import graph_file
from LungCancerSegLib.networks.model import Model

# OpenVINO's optional model converter reports to its maker as soon as it is imported. None makes that import fail.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402


class OpenVinoBackend(Backend):
    description = "CPU (OpenVINO)"
    is_gpu = False

    def __init__(self) -> None:
        self._core = openvino.Core()
        if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith("AVX2"):
            # OpenVINO would still choose bfloat16 by what the processor has, and then find no kernel for it.
            self._core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def load(self, model: Model, member_name: str) -> Network:
        compiled = self._core.compile_model(
            model.folder / graph_file(member_name), "CPU", {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        )
        request = compiled.create_infer_request()
        return lambda batch: np.asarray(request.infer(batch, share_inputs=True)[0])
