"""What a back end must do."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from LungCancerSegLib.networks.model import Model

Network = Callable[[np.ndarray], np.ndarray]
"""From float32 [batch, channel, *space] to float32 logits [batch, 1, *space]."""


class GpuMemoryError(Exception):
    """Loading or running a network did not fit on the GPU."""


class Backend(Protocol):
    description: str
    """The device and the library, as users are shown them."""
    is_gpu: bool

    def load(self, model: Model, member_name: str) -> Network: ...

    def release(self) -> None:
        """Give back the memory of networks that are no longer referenced. By default that needs no step."""
        return
