"""Running a model's members on one back end, and on the CPU when the GPU is full."""

from collections.abc import Callable

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Box
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.backend import Backend, GpuMemoryError, Network
from LungCancerSegLib.networks.devices import cpu_backend
from LungCancerSegLib.networks.inputs import network_input
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.networks.tiling import blend_tiles, plan_tiles


class Runner:
    """Keeps each member loaded from its first use."""

    def __init__(self, model: Model, backend: Backend) -> None:
        self.model = model
        self.backend = self._preferred = backend
        self._networks: dict[str, Network] = {}

    @property
    def fell_back(self) -> bool:
        return self.backend is not self._preferred

    def retry_gpu(self) -> None:
        if self.fell_back:
            self._switch_to(self._preferred)

    def load_all(self) -> None:
        try:
            for name in self.model.manifest.members:
                self._network(name)
        except GpuMemoryError:
            self.release()

    def release(self) -> None:
        self._switch_to(self.backend)

    def logits(
        self, name: str, hu: Volume, click_lps_mm: np.ndarray | None, progress: Callable[[float], None]
    ) -> Volume:
        """`hu` is on the member's grid. `progress` is told the share done before each tile."""
        member = self.model.manifest.members[name]
        tiles = plan_tiles(hu.grid.shape, member.tiling)

        def predict(tile: Box) -> np.ndarray:
            progress(tiles.index(tile) / len(tiles))
            channels = network_input(member, hu.crop(tile), click_lps_mm)
            if member.dimensions == 3:
                return np.asarray(self._run(name, channels[None])[0, 0])
            return self._run(name, np.ascontiguousarray(channels.swapaxes(0, 1)))[:, 0]

        logits = blend_tiles(hu.grid.shape, tiles, predict)
        if np.isnan(logits).any():
            raise InputError(
                f"The network '{name}' gave NaN on {self.backend.description}. Try another device or model."
            )
        return hu.with_array(logits)

    def _run(self, name: str, batch: np.ndarray) -> np.ndarray:
        try:
            return self._network(name)(batch)
        except GpuMemoryError:
            pass  # The traceback holds the GPU's tensors until this block ends.
        self._switch_to(cpu_backend())
        return self._network(name)(batch)

    def _network(self, name: str) -> Network:
        if name not in self._networks:
            self._networks[name] = self.backend.load(self.model, name)
        return self._networks[name]

    def _switch_to(self, backend: Backend) -> None:
        self._networks.clear()
        self.backend.release()
        self.backend = backend
