"""The corrector's batches and its loss."""

from collections import deque
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.drawing_ahead import DrawingAhead
from lungcancerseg_training.engine import Batch, NetworkTask, warm_up_and_decay
from lungcancerseg_training.job import TrainingJob
from lungcancerseg_training.methods.corrector.episode import Episode
from lungcancerseg_training.methods.corrector.lesions import TrainingLesion
from lungcancerseg_training.methods.default_design import CORRECTOR
from lungcancerseg_training.methods.muon import Muon
from lungcancerseg_training.settings import DefaultSettings
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.guidance import PointMarks
from LungCancerSegLib.networks.inputs import guidance_channels, network_input
from LungCancerSegLib.networks.manifest import NetworkSpec

_OPEN_EPISODES_A_SAMPLE = 12
_STEPS_PER_VALIDATION_BATCH = 30
_WHOLE_CHEST_MM = 150
_WHOLE_CHEST_WEIGHT = 2
_FIXED_SIDE_WEIGHT = 0.3
"""How much the voxels count that the prompt cannot change. They still teach what a tumour looks like."""
_FAR_WEIGHT, _NEAR_WEIGHT = 0.35, 2.5
_SPACE = (1, 2, 3, 4)


def corrector_task(
    member: NetworkSpec,
    network: torch.nn.Module,
    lesions: Sequence[TrainingLesion],
    settings: DefaultSettings,
    job: TrainingJob,
) -> NetworkTask:
    held_out_scans = {scan.folder for scan in job.validation}
    own = [lesion for lesion in lesions if lesion.source.scan.folder not in held_out_scans]
    held_out = [lesion for lesion in lesions if lesion.source.scan.folder in held_out_scans]
    if not own:
        raise InputError("No training tumour is large enough to teach the corrector. Add data, or check --label.")
    batches = CorrectorBatches(own, member, settings.batch_size, job.compute)
    workers = job.compute.workers(settings.workers)

    @cache
    def validation_batches() -> list[Batch]:
        if not held_out:
            return []
        rng, count = np.random.default_rng(job.seed), max(1, settings.batches_per_epoch // _STEPS_PER_VALIDATION_BATCH)
        return [CorrectorBatches(held_out, member, settings.batch_size, job.compute).draw(rng) for _ in range(count)]

    return NetworkTask(
        name=CORRECTOR,
        network=network,
        dimensions=3,
        make_optimiser=Muon,
        learning_rate=partial(warm_up_and_decay, settings.learning_rate),
        loss=correction_loss,
        draw=lambda _, rng: batches.draw(rng),
        after_step=batches.follow,
        validation=validation_batches,
        epochs=settings.epochs,
        batches_per_epoch=settings.batches_per_epoch,
        max_gradient_norm=1,
        layout=None if job.compute.device.type == "mps" else torch.channels_last_3d,
        ahead=batches.ahead(workers) if workers else None,
    )


class CorrectorBatches:
    """The corrector's batches. Many episodes are open at once, and each batch takes a few one prompt further.

    The episodes are simulated on the CPU. Those of a batch wait until the network's answers to it are known.
    """

    def __init__(self, lesions: Sequence[TrainingLesion], member: NetworkSpec, size: int, compute: Compute) -> None:
        self._lesions, self._member, self._size, self._compute = lesions, member, size, compute
        weights = np.array([_WHOLE_CHEST_WEIGHT if each.source.last_mm[0] > _WHOLE_CHEST_MM else 1 for each in lesions])
        self._chances = weights / weights.sum()
        self._open: dict[int, Episode] = {}
        self._waiting: deque[np.ndarray] = deque()

    def draw(self, rng: np.random.Generator) -> Batch:
        return self._on_device(self._prompted(rng))

    def follow(self, logits: torch.Tensor) -> None:
        self._follow(_answers(logits))

    def ahead(self, workers: int) -> DrawingAhead[Batch]:
        """The same batches, from other processes, each of which has its own episodes."""
        return DrawingAhead(workers, self._prompted, self._on_device, _answers, self._follow)

    def _prompted(self, rng: np.random.Generator) -> list[torch.Tensor]:
        free = np.setdiff1d(np.arange(self._size * _OPEN_EPISODES_A_SAMPLE), np.array(self._waiting))
        self._waiting.append(rng.choice(free, self._size, replace=False))
        episodes = [self._episode(place, rng) for place in self._waiting[-1]]
        shape = self._member.tiling.max_size
        inputs = torch.empty((self._size, *shape, len(self._member.channels)), dtype=self._compute.precision)
        inputs = inputs.movedim(-1, 1)
        for sample, episode in zip(inputs, episodes, strict=True):
            episode.prompt(rng)
            channels = network_input(self._member, episode.hu, guidance_channels(episode.guidance))
            sample.copy_(torch.from_numpy(channels))
        tumour = self._compute.on_cpu.tensor([episode.tumour[None] for episode in episodes])
        return [inputs, tumour, self._compute.on_cpu.tensor([_weights(episode)[None] for episode in episodes])]

    def _on_device(self, tensors: Sequence[torch.Tensor]) -> Batch:
        return Batch(
            *(each.to(self._compute.device, non_blocking=self._compute.device.type == "cuda") for each in tensors)
        )

    def _follow(self, answers: np.ndarray) -> None:
        for place, answer in zip(self._waiting.popleft(), answers, strict=True):
            self._open[place].follow(answer)

    def _episode(self, place: int, rng: np.random.Generator) -> Episode:
        while place not in self._open or self._open[place].is_over:
            lesion = self._lesions[rng.choice(len(self._lesions), p=self._chances)]
            self._open[place] = Episode(lesion, self._member, self._compute.on_cpu, rng)
        return self._open[place]


def _answers(logits: torch.Tensor) -> np.ndarray:
    return np.asarray((logits[:, 0] > 0).cpu().numpy())


def _weights(episode: Episode) -> np.ndarray:
    """Each voxel's weight in the loss. Far from the prompt, noise in the labels would drown what it teaches."""
    newest = episode.marks[-1]
    weights = episode.known * (_FAR_WEIGHT + _NEAR_WEIGHT * episode.guidance.nearness())
    if isinstance(newest, PointMarks):
        weights[episode.contour == newest.include] *= _FIXED_SIDE_WEIGHT
    return np.asarray(weights)


def correction_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Cross-entropy and the expected number of wrong voxels, both for the lesion's size, as Dice counts errors."""
    size = batch.tumour.sum(_SPACE) + 0.01 * batch.tumour[0].numel()
    entropy = functional.binary_cross_entropy_with_logits(logits, batch.tumour, batch.known, reduction="none")
    probability = logits.sigmoid()
    wrong = (probability + batch.tumour * (1 - 2 * probability)) * batch.known
    return ((0.5 * entropy + 0.5 * wrong).sum(_SPACE) / size).mean()
