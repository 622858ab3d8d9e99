"""The default model: a finder, a refiner that also takes a click, a 2-D member and the corrector."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import torch

from lungcancerseg_training.budget import Budget
from lungcancerseg_training.calibration import FEWEST_SCANS, fitted, trials, with_calibrations, without_grades
from lungcancerseg_training.card import calibration_section
from lungcancerseg_training.engine import Batch, NetworkTask, warm_up_and_decay
from lungcancerseg_training.job import Trained, TrainingJob, is_known_to
from lungcancerseg_training.methods.corrector.lesions import guess, guessed_lesions
from lungcancerseg_training.methods.corrector.task import corrector_task
from lungcancerseg_training.methods.default_batches import DefaultBatches, PatchSampling
from lungcancerseg_training.methods.default_design import CORRECTOR, default_design
from lungcancerseg_training.methods.losses import lesion_loss
from lungcancerseg_training.methods.muon import Muon
from lungcancerseg_training.methods.pasting import is_tight_cube
from lungcancerseg_training.methods.patches import PatchSource, patch_sources
from lungcancerseg_training.methods.sampling_sites import SamplingSites
from lungcancerseg_training.methods.slimming import slimmed, with_filters
from lungcancerseg_training.methods.verifier import (
    Examples,
    fitted_verifier,
    has_enough_lesions,
    mined,
    reliability_section,
)
from lungcancerseg_training.settings import DefaultSettings
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.architectures import build_network
from LungCancerSegLib.networks.manifest import Manifest, NetworkSpec, Verifier

_FINDER = "finder"
SAMPLING = {
    _FINDER: PatchSampling((160, 160, 160), tumour_share=0.65, pasted_share=0.7, jitter=0.35, faded_share=0.15),
    "refiner": PatchSampling((96, 112, 112), tumour_share=0.8, pasted_share=0.5, jitter=0.25, faded_share=0.15),
    "slicewise": PatchSampling((48, 128, 128), tumour_share=0.8, pasted_share=0.5, jitter=0.25, faded_share=0.15),
}
_GUESSING, _CALIBRATION, _VERIFIER, _WRITING = "guessing", "calibration", "verifier", "writing and scoring"
_BUDGET_SHARES = {
    _FINDER: 0.19,
    "refiner": 0.38,
    "slicewise": 0.06,
    _GUESSING: 0.03,
    CORRECTOR: 0.14,
    _CALIBRATION: 0.08,
    _VERIFIER: 0.06,
    _WRITING: 0.06,
}
_NO_VERIFIER = (
    "It has no verifier, for lack of whole chests with lesions and false alarms, or of time to search them. "
    "So it lists every finding, and a confidence is only the mean probability inside the contour."
)
_CALIBRATED = "The thresholds and the grades were fitted to the validation scans."
_NOT_CALIBRATED = (
    "Its thresholds were not fitted and it gives no grades, for lack of validation tumours or of time to try them."
)
_SMALLEST_FAIR_BATCH = 12
_STEPS_PER_MINED_BATCH = 25
_STEPS_PER_VALIDATION_BATCH = 30


def train_default(settings: DefaultSettings, job: TrainingJob) -> Trained:
    manifest = job.initial.manifest if job.initial else default_design(settings.width)
    chosen = settings.train_members if job.initial and settings.train_members is not None else manifest.members
    outliners = [name for name in SAMPLING if name in chosen]
    # The calibration and the verifier describe the networks, so they are fitted again whenever those change.
    stages = {*chosen, _WRITING}
    stages |= {_GUESSING} if CORRECTOR in chosen else set()
    stages |= {_VERIFIER} if outliners else set()
    stages |= {_CALIBRATION} if outliners and settings.tune else set()
    shares = {name: share for name, share in _BUDGET_SHARES.items() if name in stages}
    budget = Budget(job.limits, shares, job.folder, job.compute.is_first)
    manifest = _with_verifier(manifest, None) if _VERIFIER in stages else manifest
    manifest = without_grades(manifest) if outliners else manifest
    sources = patch_sources([*job.training, *job.validation], job.compute)
    training, validation = sources[: len(job.training)], sources[len(job.training) :]
    networks = {name: job.network(member, name) for name, member in manifest.members.items()}
    if settings.slim_finder:
        if not job.initial or _FINDER not in chosen:
            raise InputError("slim_finder needs a model to start from, and its finder among train_members.")
        slim = with_filters(manifest.members[_FINDER], settings.slim_finder)
        manifest = msgspec.structs.replace(manifest, members=manifest.members | {_FINDER: slim})
    if outliners:
        own, held_out = (
            SamplingSites(part, job.compute, np.random.default_rng(job.seed)) for part in (training, validation)
        )
        for name in outliners:
            task = _task(name, manifest.members[name], networks[name], own, held_out, settings, job)
            if name == _FINDER and settings.slim_finder:
                task = slimmed(task, manifest.members[name], job.compute, job.seed)
                networks[name] = task.network
            with _statistics_kept(networks[name], bool(job.initial) and settings.batch_size < _SMALLEST_FAIR_BATCH):
                job.fit_within(task, budget)
    trained = Trained(manifest, networks)
    if CORRECTOR in stages:
        trained = _with_trained_corrector(trained, _with_true_borders(sources), settings, job, budget)
    unseen = [source for source in validation if not is_known_to(job.initial, source.scan)]
    seen = [source for source in sources if source not in unseen]
    if _CALIBRATION in stages:
        trained = job.compute.by_first(partial(_calibrated, trained, unseen, job, budget)) or trained
    if _VERIFIER in stages:
        trained = job.compute.by_first(partial(_verified, trained, seen, unseen, job, budget)) or trained
    return trained


def _with_true_borders(sources: Sequence[PatchSource]) -> list[PatchSource]:
    """The scans with a tumour. Tight cubes around nodules have generous masks, so they are a last resort."""
    labelled = [source for source in sources if len(source.tumour_mm)]
    return [source for source in labelled if not is_tight_cube(source)] or labelled


def _calibrated(trained: Trained, held_out: Sequence[PatchSource], job: TrainingJob, budget: Budget) -> Trained:
    scans = [source.scan for source in _with_true_borders(held_out)]
    np.random.default_rng(job.seed).shuffle(scans)
    if len(scans) >= FEWEST_SCANS:
        model = trained.as_model(job.folder / "uncalibrated")
        with budget.rest_of_stage(_CALIBRATION) as limits:
            searches, clicks = trials(model, job.compute.backend, scans, job.folder / "trials", limits)
        if len(searches) >= FEWEST_SCANS:
            manifest = with_calibrations(trained.manifest, fitted(searches), fitted(clicks))
            return Trained(manifest, trained.networks, (_CALIBRATED, *calibration_section(searches, clicks)))
    return Trained(trained.manifest, trained.networks, (_NOT_CALIBRATED,))


def _with_verifier(manifest: Manifest, verifier: Verifier | None) -> Manifest:
    return msgspec.structs.replace(manifest, recipe=msgspec.structs.replace(manifest.recipe, verifier=verifier))


def _verified(
    trained: Trained, training: Sequence[PatchSource], held_out: Sequence[PatchSource], job: TrainingJob, budget: Budget
) -> Trained:
    model = trained.as_model(job.folder / "unverified")
    with budget.rest_of_stage(_VERIFIER) as limits:
        examples = Examples(mined(model, training, held_out, job, limits))
    verifier = fitted_verifier(examples)
    card_paragraphs = reliability_section(examples, has_enough_lesions(held_out)) if verifier else [_NO_VERIFIER]
    return Trained(
        _with_verifier(trained.manifest, verifier), trained.networks, (*trained.card_paragraphs, *card_paragraphs)
    )


def _with_trained_corrector(
    trained: Trained, sources: Sequence[PatchSource], settings: DefaultSettings, job: TrainingJob, budget: Budget
) -> Trained:
    """Trains the corrector. A model that has none gains one, from random weights."""
    with budget.rest_of_stage(_GUESSING) as limits:
        job.compute.by_first(partial(guess, trained, sources, job, limits))
    lesions = guessed_lesions(sources, job)
    manifest, networks = trained.manifest, dict(trained.networks)
    if not manifest.corrector:
        members = manifest.members | {CORRECTOR: default_design(settings.width).members[CORRECTOR]}
        manifest = msgspec.structs.replace(manifest, corrector=CORRECTOR, members=members)
        torch.manual_seed(job.seed)
        networks[CORRECTOR] = build_network(members[CORRECTOR])
    job.fit_within(corrector_task(manifest.members[CORRECTOR], networks[CORRECTOR], lesions, settings, job), budget)
    return Trained(manifest, networks)


@contextmanager
def _statistics_kept(network: torch.nn.Module, kept: bool) -> Iterator[None]:
    """Freezes a trained network's batch statistics if `kept`, as small batches would spoil them."""

    def keep(norm: torch.nn.Module, _inputs: object) -> None:
        norm.eval()

    norms = [part for part in network.modules() if isinstance(part, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d)]
    with ExitStack() as hooks:
        if kept:
            for norm in norms:
                hooks.enter_context(norm.register_forward_pre_hook(keep))
        yield


def _task(
    name: str,
    member: NetworkSpec,
    network: torch.nn.Module,
    training: SamplingSites,
    validation: SamplingSites,
    settings: DefaultSettings,
    job: TrainingJob,
) -> NetworkTask:
    z, y, x = (side * settings.patch_scale for side in SAMPLING[name].size_mm)
    sampling = replace(SAMPLING[name], size_mm=(z, y, x))
    batches = DefaultBatches(training, member, sampling, settings.batch_size, job.compute)
    held_out = replace(batches, sites=validation, sampling=replace(sampling, faded_share=0))
    workers = job.compute.workers(settings.workers)

    def validation_batches() -> Iterator[Batch]:
        torch.manual_seed(job.seed)
        rng, count = np.random.default_rng(job.seed), max(1, settings.batches_per_epoch // _STEPS_PER_VALIDATION_BATCH)
        if validation.tumours:
            yield from (held_out.draw(rng) for _ in range(count))

    return NetworkTask(
        name=name,
        network=network,
        dimensions=member.dimensions,
        make_optimiser=Muon,
        learning_rate=partial(warm_up_and_decay, settings.learning_rate),
        loss=lesion_loss,
        draw=lambda _, rng: batches.draw(rng),
        validation=validation_batches,
        epochs=settings.epochs,
        batches_per_epoch=settings.batches_per_epoch,
        max_gradient_norm=1,
        before_epoch=partial(batches.mine, batches=max(1, settings.batches_per_epoch // _STEPS_PER_MINED_BATCH)),
        ahead=batches.ahead(workers) if workers else None,
    )
