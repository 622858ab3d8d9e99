"""torch with MONAI's networks: CUDA in mixed precision, Apple's MPS, or the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from LungCancerSegLib.networks.architectures import load_network
from LungCancerSegLib.networks.backend import GpuMemoryError, Network
from LungCancerSegLib.networks.manifest import weights_file
from LungCancerSegLib.networks.model import Model

# cuDNN, cuBLAS and MPS report a full GPU as a plain RuntimeError.
_FULL_GPU_WORDS = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "unable to find an engine")


class TorchBackend:
    def __init__(self, device: str) -> None:
        """Tries real convolutions and raises if they fail, since a GPU can be listed yet have no kernels."""
        self._device = device
        trial = torch.nn.Sequential(torch.nn.Conv3d(1, 8, 3), torch.nn.ConvTranspose3d(8, 1, 2, 2))
        self._run(trial.to(device), np.ones((1, 1, 8, 8, 8), np.float32))
        names = {"cpu": "CPU (torch)", "mps": "Apple GPU (MPS)"}
        self.description = names.get(device) or f"{torch.cuda.get_device_name()} (CUDA)"
        self.is_gpu = device != "cpu"

    def load(self, model: Model, member_name: str) -> Network:
        member = model.manifest.members[member_name]
        network = load_network(member, model.folder / weights_file(member_name))
        with _reporting_full_gpu():
            network.to(self._device)
            if self._device != "mps":
                layout = torch.channels_last_3d if member.dimensions == 3 else torch.channels_last
                network.to(memory_format=layout)  # type: ignore[call-overload]
        return lambda batch: self._run(network, batch)

    def release(self) -> None:
        if self._device != "cpu":
            getattr(torch, self._device).empty_cache()

    def _run(self, network: torch.nn.Module, batch: np.ndarray) -> np.ndarray:
        mixed = torch.autocast("cuda", torch.float16, enabled=self._device == "cuda")
        with _reporting_full_gpu(), torch.inference_mode(), mixed:
            return np.asarray(network(torch.from_numpy(batch).to(self._device)).float().cpu().numpy())


@contextmanager
def _reporting_full_gpu() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _FULL_GPU_WORDS):
            raise GpuMemoryError(str(error)) from error
        raise
