"""The training loop that every method shares."""

import math
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from lungcancerseg_training.budget import Limits, Paused
from lungcancerseg_training.compute import Compute
from lungcancerseg_training.drawing_ahead import DrawingAhead, Supply
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError

CHECKPOINT_EVERY_S = 60.0

_WARM_UP_STEPS = 100


@dataclass(frozen=True)
class Batch:
    """Tensors [sample, channel, *space]. `known` weighs each voxel in the loss, and is 0 where truth is unknown."""

    inputs: torch.Tensor
    tumour: torch.Tensor
    known: torch.Tensor


@dataclass
class TrainingState:
    """How far a network is trained. `stale_epochs` have passed since the validation loss was at its best."""

    step: int = 0
    seconds: float = 0.0
    best_loss: float = math.inf
    stale_epochs: int = 0
    plateaus: int = 0


@dataclass(frozen=True)
class NetworkTask:
    """One network to train. `draw` gets the step, and `learning_rate` the share of the schedule that is done.

    With `patience_epochs`, training stops when the validation loss has not improved for so long, and the best weights
    are restored. `before_epoch` gets a function from inputs to logits, and `after_step` the logits of the batch that
    was drawn last. `layout` replaces the device's usual order of a tensor's values in memory. With `ahead`, other
    processes prepare the batches, in place of `draw` and `after_step`.
    """

    name: str
    network: torch.nn.Module
    dimensions: int
    make_optimiser: Callable[[Iterable[torch.nn.Parameter]], torch.optim.Optimizer]
    learning_rate: Callable[[TrainingState, float], float]
    loss: Callable[[torch.Tensor, Batch], torch.Tensor]
    draw: Callable[[int, np.random.Generator], Batch]
    validation: Callable[[], Iterable[Batch]]
    epochs: int
    batches_per_epoch: int
    max_gradient_norm: float | None = None
    plateau_epochs: int | None = None
    patience_epochs: int | None = None
    before_epoch: Callable[[Callable[[torch.Tensor], torch.Tensor], np.random.Generator], None] | None = None
    after_step: Callable[[torch.Tensor], None] | None = None
    layout: torch.memory_format | None = None
    ahead: DrawingAhead[Batch] | None = None


def warm_up_and_decay(peak: float, state: TrainingState, done: float) -> float:
    """A learning rate that rises quickly to the peak, and falls evenly to zero."""
    return peak * min(1.0, max((state.step + 1) / _WARM_UP_STEPS, 10 * done)) * (1 - done)


def checkpoint_file(folder: Path, task: NetworkTask) -> Path:
    return folder / "checkpoints" / f"{task.name}.pt"


def fit(task: NetworkTask, compute: Compute, folder: Path, limits: Limits, seed: int) -> TrainingState:
    """Trains `task.network` in place, from the checkpoint in `folder` if there is one, and leaves it on the CPU."""
    loop = _Loop(task, compute, checkpoint_file(folder, task), limits, seed)
    if not loop.is_done:
        curves = None
        if compute.is_first:
            curves = SummaryWriter(str(folder / "curves" / task.name), purge_step=loop.state.step + 1)
        try:
            # Only here: scoring meets a new shape in each scan, and trying every algorithm on each takes seconds.
            torch.backends.cudnn.benchmark = True
            torch.set_flush_denormal(True)  # they slow a CPU several times
            loop.run(curves)
        except torch.OutOfMemoryError as error:
            raise InputError("The GPU ran out of memory. Lower batch_size or the patch size with --set.") from error
        finally:
            torch.backends.cudnn.benchmark = False
            torch.set_flush_denormal(False)
            if curves:
                curves.close()
    task.network.load_state_dict(loop.best_weights or task.network.state_dict())
    task.network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return loop.state


class _Loop:
    def __init__(self, task: NetworkTask, compute: Compute, checkpoint: Path, limits: Limits, seed: int) -> None:
        self.task, self.compute, self.checkpoint, self.limits, self.seed = task, compute, checkpoint, limits, seed
        self.layout = task.layout or compute.layout(task.dimensions)
        task.network.to(compute.device, memory_format=self.layout)  # type: ignore[call-overload]
        self.optimiser = task.make_optimiser(task.network.parameters())
        self.scaler = torch.amp.GradScaler(compute.device.type, enabled=compute.precision == torch.float16)
        self.state = TrainingState()
        self.best_weights: dict[str, torch.Tensor] = {}
        self.losses: list[torch.Tensor] = []
        if checkpoint.is_file():
            self._restore()
        pinned, seeded = compute.device.type == "cuda", partial(self._seeded_for_the_cpu, "ahead")
        self.supply = Supply(task.ahead, self.state.step, seeded, pinned) if task.ahead else None

    @property
    def share_done(self) -> float:
        steps = self.task.epochs * self.task.batches_per_epoch
        return min(1.0, max(self.state.step / steps, self.state.seconds / max(self.limits.budget_s, 1e-9)))

    @property
    def is_done(self) -> bool:
        return self.share_done >= 1 or self.state.stale_epochs >= (self.task.patience_epochs or math.inf)

    def run(self, curves: SummaryWriter | None) -> None:
        task, state = self.task, self.state
        network = DistributedDataParallel(task.network) if self.compute.processes > 1 else task.network
        first_step, saved_at = state.step, monotonic()
        began = saved_at - state.seconds
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        bar = tqdm(
            desc=task.name, total=1.0, initial=self.share_done, bar_format=layout, mininterval=1, disable=not curves
        )
        with closing(bar), closing(self.supply) if self.supply else nullcontext():
            while not self.is_done:
                if task.before_epoch and (state.step == first_step or state.step % task.batches_per_epoch == 0):
                    task.before_epoch(self._infer, self._seeded("epoch"))
                self._step(network)
                now = monotonic()
                state.seconds, pausing = self.compute.from_first((now - began, now > self.limits.pause_at))
                if state.step % task.batches_per_epoch == 0 or self.is_done:
                    bar.set_postfix(self._end_epoch(curves), refresh=False)
                bar.update(self.share_done - bar.n)
                if pausing or self.is_done or now - saved_at > CHECKPOINT_EVERY_S:
                    self._save()
                    saved_at = monotonic()
                if pausing and not self.is_done:
                    raise Paused

    def _seeded(self, purpose: str) -> np.random.Generator:
        """This step's own random numbers, so that a resumed run draws what an unbroken one would."""
        rng = self._seeded_for_the_cpu(purpose, self.state.step)
        if self.compute.device.type != "cpu":
            getattr(torch, self.compute.device.type).manual_seed(torch.initial_seed())
        return rng

    def _seeded_for_the_cpu(self, purpose: str, step: int) -> np.random.Generator:
        name = zlib.crc32(f"{self.task.name} {purpose}".encode())
        rng = np.random.default_rng([self.seed, name, self.compute.rank, step])
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        return rng

    def _step(self, network: torch.nn.Module) -> None:
        if not self.task.network.training:
            network.train()
        for group in self.optimiser.param_groups:
            group["lr"] = self.task.learning_rate(self.state, self.share_done)
        rng = self._seeded("step")
        batch = self.supply.draw() if self.supply else self.task.draw(self.state.step, rng)
        logits = self._logits(network, batch.inputs)
        loss = self.task.loss(logits, batch)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        if self.task.max_gradient_norm:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(network.parameters(), self.task.max_gradient_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        if after_step := self.supply.after_step if self.supply else self.task.after_step:
            after_step(logits.detach())
        self.losses.append(loss.detach())
        self.state.step += 1

    def _logits(self, network: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        with self.compute.autocast():
            return network(inputs.contiguous(memory_format=self.layout)).float()

    def _infer(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            return self._logits(self.task.network.eval(), inputs)

    def _end_epoch(self, curves: SummaryWriter | None) -> dict[str, float]:
        figures = self.compute.from_first(self._validate() if self.compute.is_first else {})
        figures = {"loss": float(torch.stack(self.losses).mean()), **figures}
        self.losses.clear()
        if "validation_loss" in figures:
            self._track_best(figures["validation_loss"])
        if curves:
            for name, value in {**figures, "learning_rate": self.optimiser.param_groups[0]["lr"]}.items():
                curves.add_scalar(name, value, self.state.step)
            curves.flush()
        return {"epoch": math.ceil(self.state.step / self.task.batches_per_epoch), **figures}

    def _validate(self) -> dict[str, float]:
        """The validation loss, and the Dice of all the batches' voxels together."""
        sums = []
        for batch in self.task.validation():
            logits = self._infer(batch.inputs)
            found, true = (logits > 0) * (batch.known > 0), (batch.tumour > 0.5) * (batch.known > 0)
            sums.append(torch.stack([self.task.loss(logits, batch), (found & true).sum(), found.sum() + true.sum()]))
        if not sums:
            return {}
        loss, overlap, total = torch.stack(sums).mean(0).tolist()
        return {"validation_loss": loss, "validation_dice": 2 * overlap / total if total else 0.0}

    def _track_best(self, loss: float) -> None:
        task, state = self.task, self.state
        if loss < state.best_loss:
            state.best_loss, state.stale_epochs = loss, 0
            if task.patience_epochs:
                self.best_weights = {
                    key: value.to("cpu", copy=True) for key, value in task.network.state_dict().items()
                }
        else:
            state.stale_epochs += 1
            if task.plateau_epochs and state.stale_epochs % task.plateau_epochs == 0:
                state.plateaus += 1

    def _save(self) -> None:
        if not all(bool(parameter.isfinite().all()) for parameter in self.task.network.parameters()):
            raise InputError(f"Training '{self.task.name}' diverged. Lower learning_rate with --set, and start anew.")
        if self.compute.is_first:
            parts = {"network": self.task.network, "optimiser": self.optimiser, "scaler": self.scaler}
            saved = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            with staged_file(self.checkpoint) as path:
                torch.save({**saved, "state": asdict(self.state), "best": self.best_weights}, path)

    def _restore(self) -> None:
        saved = torch.load(self.checkpoint, "cpu", weights_only=True)
        self.task.network.load_state_dict(saved["network"])
        self.optimiser.load_state_dict(saved["optimiser"])
        if saved["scaler"]:
            self.scaler.load_state_dict(saved["scaler"])
        self.state, self.best_weights = TrainingState(**saved["state"]), saved["best"]
