"""The default model: a finder, a refiner that also takes a click, and a 2-D member."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import torch

from lungcancerseg_training.engine import Batch, NetworkTask, TrainingState
from lungcancerseg_training.job import Trained, TrainingJob
from lungcancerseg_training.methods.anatomy import Anatomy
from lungcancerseg_training.methods.default_batches import DefaultBatches, PatchSampling
from lungcancerseg_training.methods.losses import lesion_loss
from lungcancerseg_training.methods.muon import Muon
from lungcancerseg_training.methods.patches import patch_sources
from lungcancerseg_training.settings import DefaultSettings
from lungcancerseg_training.tuning import tuned
from LungCancerSegLib.networks.manifest import Architecture, Manifest, NetworkSpec
from LungCancerSegLib.networks.model import load_model

_SAMPLING = {
    "finder": PatchSampling((160, 160, 160), tumour_share=0.65, pasted_share=0.7, jitter=0.35),
    "refiner": PatchSampling((96, 112, 112), tumour_share=0.8, pasted_share=0.5, jitter=0.25),
    "slicewise": PatchSampling((48, 128, 128), tumour_share=0.8, pasted_share=0.5, jitter=0.25),
}
_BUDGET_SHARES = {"finder": 0.3, "refiner": 0.6, "slicewise": 0.1}
_WARM_UP_STEPS = 100
_STEPS_PER_MINED_BATCH = 25
_STEPS_PER_VALIDATION_BATCH = 30


def train_default(settings: DefaultSettings, job: TrainingJob) -> Trained:
    manifest = job.initial.manifest if job.initial else _untrained(settings.width)
    names = [name for name in _SAMPLING if name in settings.train_members or not job.initial]
    sources = patch_sources([*job.training, *job.validation], job.compute)
    training, validation = (
        Anatomy(own, job.compute, np.random.default_rng(job.seed))
        for own in (sources[: len(job.training)], sources[len(job.training) :])
    )
    networks = {}
    for name, member in manifest.members.items():
        networks[name] = job.network(member, name)
        if name in names:
            share = _BUDGET_SHARES[name] / sum(_BUDGET_SHARES[other] for other in names)
            job.fit(_task(name, member, networks[name], training, validation, settings, job), share)
    trained = Trained(manifest, networks)
    if not (settings.tune and job.validation and job.compute.is_first):
        return trained
    best = tuned(trained.as_model(job.folder / "untuned"), job.compute.backend, job.validation)
    return Trained(best, networks, ("The thresholds and member weights were chosen on the validation scans.",))


def _untrained(width: float) -> Manifest:
    """The shipped default's design, which is therefore written down only in its manifest."""
    shipped = load_model().manifest
    members = {}
    for name, member in shipped.members.items():
        filters = [max(2, round(count * width)) for count in member.architecture.options["filters"]]
        architecture = Architecture(member.architecture.kind, member.architecture.options | {"filters": filters})
        members[name] = msgspec.structs.replace(member, architecture=architecture)
    return msgspec.structs.replace(shipped, members=members)


def _task(
    name: str,
    member: NetworkSpec,
    network: torch.nn.Module,
    training: Anatomy,
    validation: Anatomy,
    settings: DefaultSettings,
    job: TrainingJob,
) -> NetworkTask:
    z, y, x = (side * settings.patch_scale for side in _SAMPLING[name].size_mm)
    sampling = replace(_SAMPLING[name], size_mm=(z, y, x))
    batches = DefaultBatches(training, member, sampling, settings.batch_size, job.compute)
    held_out = replace(batches, anatomy=validation)

    def validation_batches() -> Iterator[Batch]:
        torch.manual_seed(job.seed)
        rng, count = np.random.default_rng(job.seed), max(1, settings.batches_per_epoch // _STEPS_PER_VALIDATION_BATCH)
        return (held_out.draw(rng) for _ in range(count if validation.tumours else 0))

    def learning_rate(state: TrainingState, done: float) -> float:
        warm_up = min(1.0, max((state.step + 1) / _WARM_UP_STEPS, 10 * done))
        return settings.learning_rate * warm_up * (1 - done)

    return NetworkTask(
        name=name,
        network=network,
        dimensions=member.dimensions,
        make_optimiser=partial(Muon, weight_decay=0.1),
        learning_rate=learning_rate,
        loss=lesion_loss,
        draw=lambda _, rng: batches.draw(rng),
        validation=validation_batches,
        epochs=settings.epochs,
        batches_per_epoch=settings.batches_per_epoch,
        max_gradient_norm=1,
        before_epoch=partial(batches.mine, batches=max(1, settings.batches_per_epoch // _STEPS_PER_MINED_BATCH)),
    )
