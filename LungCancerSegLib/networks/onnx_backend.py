"""ONNX Runtime on the CPU: the small download that runs everywhere."""

import numpy as np
import onnxruntime

from LungCancerSegLib.networks.backend import Backend, Network
from LungCancerSegLib.networks.manifest import graph_file
from LungCancerSegLib.networks.model import Model

_ERRORS_ONLY = 3

onnxruntime.disable_telemetry_events()
# One pool for all members: a pool for each doubles the memory, and without any a third of the time is page faults.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({}),
)


class OnnxBackend(Backend):
    description = "CPU (ONNX Runtime)"
    is_gpu = False

    def load(self, model: Model, member_name: str) -> Network:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        options.add_session_config_entry("session.use_env_allocators", "1")
        # Otherwise each input shape reserves a block of its own, and idle members' threads hold on to the cores.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(
            model.folder / graph_file(member_name), options, providers=["CPUExecutionProvider"]
        )
        return lambda batch: np.asarray(session.run(None, {session.get_inputs()[0].name: batch})[0])
