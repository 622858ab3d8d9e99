"""Where training runs: the device, its precision, and the other processes that torchrun started."""

import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import distributed

from lungcancerseg_training.budget import Paused
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.backend import Backend
from LungCancerSegLib.networks.devices import choose_backend

Value = TypeVar("Value")

_LONGEST_WAIT = timedelta(hours=24)
"""The first process reads and scores whole cohorts while the others wait."""
_MOST_WORKERS = 12
_CORES_THAT_TRAIN = 2


@dataclass(frozen=True)
class Compute:
    """This process's device and rank. `precision` is that of the convolutions; `backend` runs finished models."""

    device: torch.device
    precision: torch.dtype
    backend: Backend
    rank: int = 0
    processes: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def description(self) -> str:
        threads = torch.get_num_threads()
        cpu = f"{platform.machine()} CPU, {threads} {'threads' if threads > 1 else 'thread'}"
        device = cpu if self.device.type == "cpu" else self.backend.description
        if self.processes > 1:
            device = f"{self.processes} x {device}"
        return f"{device}, {str(self.precision).removeprefix('torch.')}"

    @property
    def on_cpu(self) -> "Compute":
        return replace(self, device=torch.device("cpu"))

    def workers(self, wanted: int | None) -> int:
        """How many processes draw batches ahead: by default, one for each core that a GPU leaves idle."""
        if sys.platform != "linux":  # They are forks, which share the scans.
            return 0
        idle = len(os.sched_getaffinity(0)) // self.processes - _CORES_THAT_TRAIN if self.device.type == "cuda" else 0
        return max(0, min(idle, _MOST_WORKERS)) if wanted is None else wanted

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def layout(self, dimensions: int) -> torch.memory_format:
        if self.device.type == "cuda" and dimensions == 3:
            return torch.channels_last_3d  # on a CPU, its backward pass takes minutes
        return torch.channels_last if dimensions == 2 and self.device.type != "mps" else torch.contiguous_format

    def tensor(self, values: ArrayLike) -> torch.Tensor:
        """The values as float32 on the device, without waiting for the work that is queued there."""
        tensor = torch.from_numpy(np.array(values, np.float32))
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def from_first(self, value: Value) -> Value:
        """The first process's value. Every process waits for it."""
        values = [value]
        if self.processes > 1:
            distributed.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]

    def by_first(self, work: Callable[[], Value]) -> Value | None:
        """Runs `work` in the first process, while the others wait and get None. If it pauses, they all do."""
        try:
            value, pause = work() if self.is_first else None, None
        except Paused as error:
            value, pause = None, error
        if pause := self.from_first(pause):
            raise pause
        return value

    @contextmanager
    def first_goes_first(self) -> Iterator[None]:
        """Runs the block in the first process before the others, which then find the files that it wrote."""
        if not self.is_first:
            self.from_first(None)
        yield
        if self.is_first:
            self.from_first(None)


@contextmanager
def computing_on(choice: str) -> Iterator[Compute]:
    rank, processes, local_rank = (
        int(os.environ.get(*item)) for item in (("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_RANK", 0))
    )
    if choice in ("auto", "cuda") and torch.cuda.is_available():
        if local_rank >= torch.cuda.device_count():
            raise InputError("There are more processes than GPUs. Lower torchrun's --nproc-per-node.")
        torch.cuda.set_device(local_rank)
        choice = "cuda"  # a GPU that fails is an error here: on the CPU the run would take weeks
    choice = "cpu" if choice == "auto" else choice
    backend, _ = choose_backend(choice)
    device = torch.device("cuda", local_rank) if choice == "cuda" else torch.device(choice)
    if processes > 1:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if choice == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield Compute(device, _precision(device), backend, rank, processes)
    finally:
        if processes > 1:
            distributed.destroy_process_group()


def _precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
