"""Preparing the next batches in other processes, while the device trains on this one."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

Drawn = TypeVar("Drawn")

_Request = tuple[int, list[Any]]


@dataclass(frozen=True)
class DrawingAhead(Generic[Drawn]):
    """How a batch is drawn in two parts.

    Each of the `workers` is a fork of this process, and must not touch the GPU. It runs `prepare`, whose result goes
    to `finish` in this process. `news` turns a batch's logits into what its worker must know, and that worker will
    `hear` it, in the order of its batches, but only after it has prepared one more.
    """

    workers: int
    prepare: Callable[[np.random.Generator], Any]
    finish: Callable[[Any], Drawn]
    news: Callable[[torch.Tensor], Any]
    hear: Callable[[Any], None]


class Supply(Generic[Drawn]):
    """The batches from `first_step` on. The workers start at the first draw, and take the steps in turn."""

    def __init__(
        self, ahead: DrawingAhead[Drawn], first_step: int, seeded: Callable[[int], np.random.Generator], pinned: bool
    ) -> None:
        self._ahead = ahead
        self._unheard: list[list[Any]] = [[] for _ in range(ahead.workers)]
        self._drawn = 0
        self._prepared = self._loaded(_Worker(ahead, lambda number: seeded(first_step + number)), pinned)

    def draw(self) -> Drawn:
        self._drawn += 1
        return self._ahead.finish(next(self._prepared))

    def after_step(self, logits: torch.Tensor) -> None:
        self._unheard[(self._drawn - 1) % self._ahead.workers].append(self._ahead.news(logits))

    def close(self) -> None:
        self._prepared.close()

    def _loaded(self, worker: "_Worker", pinned: bool) -> Generator[Any, None, None]:
        yield from DataLoader(
            worker,
            batch_size=None,
            sampler=self._requests(),
            num_workers=self._ahead.workers,
            collate_fn=lambda prepared: prepared,
            pin_memory=pinned,
            multiprocessing_context="fork",
            prefetch_factor=1,
        )

    def _requests(self) -> Iterator[_Request]:
        for number in count():
            worker = number % self._ahead.workers
            news, self._unheard[worker] = self._unheard[worker], []
            yield number, news


class _Worker(Dataset):
    def __init__(self, ahead: DrawingAhead, seeded: Callable[[int], np.random.Generator]) -> None:
        self._ahead, self._seeded = ahead, seeded

    def __getitem__(self, request: _Request) -> Any:
        (number, news), worker = request, get_worker_info()
        assert worker
        assert worker.id == number % worker.num_workers, "the news belongs to another worker"
        for each in news:
            self._ahead.hear(each)
        return self._ahead.prepare(self._seeded(number))
