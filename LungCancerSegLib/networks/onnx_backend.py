"""ONNX Runtime on the CPU: the small download that runs everywhere."""

import numpy as np
import onnxruntime

from LungCancerSegLib.networks.backend import Network
from LungCancerSegLib.networks.manifest import graph_file
from LungCancerSegLib.networks.model import Model

_ERRORS_ONLY = 3


class OnnxBackend:
    description = "CPU (ONNX Runtime)"

    def __init__(self) -> None:
        onnxruntime.disable_telemetry_events()

    def load(self, model: Model, member_name: str) -> Network:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        # Otherwise each member holds on to its peak memory, and its idle threads to the cores.
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(
            model.folder / graph_file(member_name), options, providers=["CPUExecutionProvider"]
        )
        return lambda batch: np.asarray(session.run(None, {session.get_inputs()[0].name: batch})[0])

    def release(self) -> None:
        """Sessions free their memory when they are dropped."""
